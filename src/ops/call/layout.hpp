// Dense arrays: whether a view is one, and how large one is.
#pragma once

#include <cstddef>

#include "tilewise/view.hpp"

namespace tilewise::ops {

// Whether the elements are one run of memory in row-major order.
bool is_dense(const ConstView& view);

// The bytes of a dense array. Throws Error (memory) if the device can plainly not hold that many.
std::size_t dense_bytes(const Dims& shape, DType dtype, Device device);

}  // namespace tilewise::ops
