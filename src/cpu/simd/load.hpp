// Reading pixels of any type and strides as float or double, so that kernels exist for these only.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/problem.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {

// Writes `rect` of the extended plane that starts `offset` elements into `source` to rows that are
// `out_stride` apart, and nothing between them. A call costs some 20 ns, so take short rows
// together.
void load_rect(const Operand& source, std::int64_t offset, const Rect& rect,
               const Extension& extension, float* out, std::int64_t out_stride);
void load_rect(const Operand& source, std::int64_t offset, const Rect& rect,
               const Extension& extension, double* out, std::int64_t out_stride);
// These are for integer sources only, which wrap to fit int32.
void load_rect(const Operand& source, std::int64_t offset, const Rect& rect,
               const Extension& extension, std::int32_t* out, std::int64_t out_stride);
void load_rect(const Operand& source, std::int64_t offset, const Rect& rect,
               const Extension& extension, std::int64_t* out, std::int64_t out_stride);

// Whether all of the plane at `offset` is finite as a Real.
template <class Real>
bool is_finite(const Operand& source, std::int64_t offset);

template <class T>
T fill_as(const Extension& extension) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::int64_t>(extension.fill));
  } else {
    return static_cast<T>(extension.fill);
  }
}

// Whether a kernel can read the rows of `source` in place.
template <class Real>
bool has_rows_of(const Operand& source) {
  return source.dtype == dtype_of<Real>() && source.col_stride == 1;
}

}  // namespace tilewise::cpu
