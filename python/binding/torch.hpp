// A short way to a plain PyTorch tensor's memory, through DLPack's table of C functions. Reading a
// tensor's attributes from Python instead takes nearly half as long as launching a kernel.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "tilewise/tilewise.hpp"

namespace tilewise::python {

// Called by `framework`, PyTorch's module in `tilewise._frameworks`, when it is first imported.
void read_tensors_directly(nanobind::handle tensor_type, nanobind::handle framework);

nanobind::handle torch_framework();

// Empty for anything else than a tensor that needs no check or conversion.
std::optional<View> plain_tensor_view(nanobind::handle object, bool writable);

}  // namespace tilewise::python
