// Writing float or double as a result of any type, so that kernels exist for these only.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace tilewise::cpu {

// Rounds `size.rows` rows that are `stride` apart to those that start `offset` elements into the
// result's data, and are `result_stride` apart. Integers take the nearest even one and saturate,
// and NaN becomes 0. Those of 64 bits take the bits of a double as they are.
void store_rect(const float* from, std::int64_t stride, Size size, const Result& result,
                std::int64_t offset, std::int64_t result_stride);
void store_rect(const double* from, std::int64_t stride, Size size, const Result& result,
                std::int64_t offset, std::int64_t result_stride);

}  // namespace tilewise::cpu
