#pragma once

#include "core/errors.hpp"
#include "core/system/libraries.hpp"

namespace tilewise::cuda {

// Points `function` at a symbol of an open library.
template <class Function>
void resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(os::find_symbol(library, name));
  if (function == nullptr) {
    fail(Error::Kind::device, "NVIDIA's libraries lack the function {}; reinstall them", name);
  }
}

}  // namespace tilewise::cuda
