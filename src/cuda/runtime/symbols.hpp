#pragma once

#include <dlfcn.h>

#include "core/errors.hpp"

namespace tilewise::cuda {

// Points `function` at a symbol of a library from dlopen.
template <class Function>
void resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) {
    fail(Error::Kind::device, "NVIDIA's libraries lack the function {}; reinstall them", name);
  }
}

}  // namespace tilewise::cuda
