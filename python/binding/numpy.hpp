// NumPy arrays in both directions, through the buffer protocol.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "tilewise/tilewise.hpp"

namespace tilewise::python {

// Once, before the others.
void import_numpy(nanobind::module_& module);

// The view of a plain NumPy array, unless the library cannot use it in place. It stays valid while
// the array lives, because NumPy never moves an array to which there is another reference.
std::optional<View> numpy_view(nanobind::handle array, bool writable);

// Shares the memory of a dense array that the library has allocated on the host.
nanobind::object to_numpy(const Array& array);

// None for bfloat16, unless ml_dtypes has been imported.
nanobind::object numpy_type(DType dtype);

}  // namespace tilewise::python
