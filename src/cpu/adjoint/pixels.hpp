// Reading and writing elements as float64, for the steps that have no use for vectors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/dispatch.hpp"
#include "core/problem.hpp"

namespace tilewise::cpu {

[[gnu::noinline]] inline double element_of(const void* data, DType dtype, std::int64_t offset) {
  return with_element_type(dtype, [&]<class T>(std::type_identity<T>) {
    return static_cast<double>(static_cast<const T*>(data)[offset]);
  });
}

// One item, whose elements have the type T, or any for void.
template <class T>
struct Pixels {
  const void* data;
  DType dtype;
  std::int64_t start;
  std::int64_t row_stride;
  std::int64_t col_stride;

  Pixels() = default;
  Pixels(const Operand& operand, std::int64_t offset)
      : data(operand.data),
        dtype(operand.dtype),
        start(offset),
        row_stride(operand.row_stride),
        col_stride(operand.col_stride) {}

  auto operator[](std::int64_t offset) const {
    if constexpr (std::is_void_v<T>) {
      return dtype == DType::float64   ? static_cast<const double*>(data)[start + offset]
             : dtype == DType::float32 ? static_cast<const float*>(data)[start + offset]
                                       : element_of(data, dtype, start + offset);
    } else {
      return static_cast<const T*>(data)[start + offset];
    }
  }

  double operator()(std::int64_t y, std::int64_t x) const {
    return (*this)[y * row_stride + x * col_stride];
  }
};

inline void store(const Result& result, std::int64_t offset, const double* values,
                  std::int64_t count) {
  with_real_type(result.dtype, [&]<class Real>(std::type_identity<Real>) {
    std::transform(values, values + count, static_cast<Real*>(result.data) + offset,
                   [](double value) { return static_cast<Real>(value); });
  });
}

}  // namespace tilewise::cpu
