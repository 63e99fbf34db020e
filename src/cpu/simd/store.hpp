// Writing float or double as a result of any type, so that kernels exist for these only.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace tilewise::cpu {

// A rectangle of a result's elements.
struct Place {
  void* data;
  DType dtype;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 1;

  static Place in(const Result& result, std::int64_t offset, std::int64_t row_stride = 0,
                  std::int64_t col_stride = 1) {
    return {static_cast<char*>(result.data) + offset * size_of(result.dtype), result.dtype,
            row_stride, col_stride};
  }
};

// Rounds rows that are `stride` apart. Integers take the nearest even one and saturate, and NaN
// becomes 0. Those of 64 bits are never rounded to.
void store_rect(const float* from, std::int64_t stride, Size size, const Place& to);
void store_rect(const double* from, std::int64_t stride, Size size, const Place& to);

// Copies elements of the place's own type, which are `step` apart, to its first row.
void spread(const void* from, std::int64_t step, std::int64_t count, const Place& to);

}  // namespace tilewise::cpu
