// Questions about where a view's elements lie in memory.
#pragma once

#include <cstddef>

#include "tilewise/view.hpp"

namespace tilewise::ops {

// Whether the elements are one run of memory in row-major order.
bool is_dense(const ConstView& view);

// The bytes of a dense array. Throws Error (memory) if the device can plainly not hold that many.
std::size_t dense_bytes(const Dims& shape, DType dtype, Device device);

// These two may say true of a contrived layout that they cannot clear quickly, never falsely false.
bool overlap(const ConstView& a, const ConstView& b);
bool overlaps_itself(const ConstView& view);

// As Worker::scatter, into host memory.
void scatter(const void* from, DType dtype, const View& to);

}  // namespace tilewise::ops
