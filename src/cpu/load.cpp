// The part of a rectangle that lies inside the image is converted a vector at a time. Columns
// beside the image are then filled one by one, and rows above and below it are copied from
// the rows that they repeat.
#include "cpu/load.hpp"

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "core/boundary.hpp"
#include "core/dispatch.hpp"
#include "cpu/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/load.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// Uses the widest vectors that fit in a row. The last of a row overlaps the one before it.
template <std::size_t Lanes, class T, class Real>
void convert_dense_rows(const T* from, std::int64_t from_stride, std::int64_t rows,
                        std::int64_t cols, Real* out, std::int64_t out_stride) {
  constexpr auto lanes = static_cast<std::int64_t>(Lanes);
  if constexpr (lanes > 1) {
    if (cols < lanes) {
      convert_dense_rows<Lanes / 2>(from, from_stride, rows, cols, out, out_stride);
      return;
    }
  }
  const hn::CappedTag<Real, Lanes> d;
  const std::int64_t last = cols - lanes;
  for (std::int64_t y = 0; y < rows; ++y, from += from_stride, out += out_stride) {
    for (std::int64_t x = 0; x < last; x += lanes) {
      hn::StoreU(load_widened(d, from + x), d, out + x);
    }
    hn::StoreU(load_widened(d, from + last), d, out + last);
  }
}

template <class Real>
void convert_dense(const Operand& source, std::int64_t offset, std::int64_t rows, std::int64_t cols,
                   Real* out, std::int64_t out_stride) {
  const auto convert = [&]<class T>(const T* data) HWY_ATTR {
    convert_dense_rows<hn::MaxLanes(hn::ScalableTag<Real>())>(data + offset, source.row_stride,
                                                              rows, cols, out, out_stride);
  };
  switch (source.dtype) {
    case DType::uint8:
      return convert(static_cast<const std::uint8_t*>(source.data));
    case DType::uint16:
      return convert(static_cast<const std::uint16_t*>(source.data));
    case DType::int16:
      return convert(static_cast<const std::int16_t*>(source.data));
    case DType::int32:
      return convert(static_cast<const std::int32_t*>(source.data));
    default:
      if constexpr (std::is_floating_point_v<Real>) {
        if (source.dtype == DType::float32) return convert(static_cast<const float*>(source.data));
        convert(static_cast<const double*>(source.data));
      }
  }
}

}  // namespace

void convert_dense_float(const Operand& source, std::int64_t offset, std::int64_t rows,
                         std::int64_t cols, float* out, std::int64_t out_stride) {
  convert_dense(source, offset, rows, cols, out, out_stride);
}

void convert_dense_double(const Operand& source, std::int64_t offset, std::int64_t rows,
                          std::int64_t cols, double* out, std::int64_t out_stride) {
  convert_dense(source, offset, rows, cols, out, out_stride);
}

void convert_dense_int32(const Operand& source, std::int64_t offset, std::int64_t rows,
                         std::int64_t cols, std::int32_t* out, std::int64_t out_stride) {
  convert_dense(source, offset, rows, cols, out, out_stride);
}

void convert_dense_int64(const Operand& source, std::int64_t offset, std::int64_t rows,
                         std::int64_t cols, std::int64_t* out, std::int64_t out_stride) {
  convert_dense(source, offset, rows, cols, out, out_stride);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {
namespace {

HWY_EXPORT(convert_dense_float);
HWY_EXPORT(convert_dense_double);
HWY_EXPORT(convert_dense_int32);
HWY_EXPORT(convert_dense_int64);

// Converts rows x cols pixels inside the image, from the one at `offset` on.
template <class Real>
void convert(const Operand& source, std::int64_t offset, std::int64_t rows, std::int64_t cols,
             Real* out, std::int64_t out_stride) {
  with_element_type(source.dtype, [&]<class T>(std::type_identity<T>) {
    if (HWY_NAMESPACE::is_tuned<T> && source.col_stride == 1 && cols > 1) {
      if (source.row_stride == cols && out_stride == cols) cols *= std::exchange(rows, 1);
      if constexpr (std::is_same_v<Real, float>) {
        TILEWISE_DISPATCH(convert_dense_float)(source, offset, rows, cols, out, out_stride);
      } else if constexpr (std::is_same_v<Real, double>) {
        TILEWISE_DISPATCH(convert_dense_double)(source, offset, rows, cols, out, out_stride);
      } else if constexpr (std::is_same_v<Real, std::int32_t>) {
        TILEWISE_DISPATCH(convert_dense_int32)(source, offset, rows, cols, out, out_stride);
      } else {
        TILEWISE_DISPATCH(convert_dense_int64)(source, offset, rows, cols, out, out_stride);
      }
      return;
    }
    const T* from = static_cast<const T*>(source.data) + offset;
    for (std::int64_t y = 0; y < rows; ++y) {
      for (std::int64_t x = 0; x < cols; ++x) {
        out[y * out_stride + x] =
            static_cast<Real>(from[y * source.row_stride + x * source.col_stride]);
      }
    }
  });
}

// Loads a rectangle whose rows are all the image's own.
template <class Real>
void load_own_rows(const Operand& source, std::int64_t offset, const Rect& rect,
                   const Extension& extension, Real* out, std::int64_t out_stride) {
  offset += rect.top * source.row_stride;
  const std::int64_t begin = std::clamp<std::int64_t>(-rect.left, 0, rect.cols);
  const std::int64_t end = std::clamp(source.cols - rect.left, begin, rect.cols);
  if (begin < end) {
    convert(source, offset + (rect.left + begin) * source.col_stride, rect.rows, end - begin,
            out + begin, out_stride);
  }
  const auto load_column = [&](std::int64_t x) {
    const std::int64_t col = extended_index(rect.left + x, source.cols, extension.boundary);
    const std::int64_t loaded = col - rect.left;
    if (col < 0) {
      const auto fill = fill_as<Real>(extension);
      for (std::int64_t y = 0; y < rect.rows; ++y) out[y * out_stride + x] = fill;
    } else if (loaded >= begin && loaded < end) {
#pragma GCC unroll 4
      for (std::int64_t y = 0; y < rect.rows; ++y) {
        out[y * out_stride + x] = out[y * out_stride + loaded];
      }
    } else {
      convert(source, offset + col * source.col_stride, rect.rows, 1, out + x, out_stride);
    }
  };
  for (std::int64_t x = 0; x < begin; ++x) load_column(x);
  for (std::int64_t x = end; x < rect.cols; ++x) load_column(x);
}

template <class Real>
void load(const Operand& source, std::int64_t offset, const Rect& rect, const Extension& extension,
          Real* out, std::int64_t out_stride) {
  const std::int64_t begin = std::clamp<std::int64_t>(-rect.top, 0, rect.rows);
  const std::int64_t end = std::clamp(source.rows - rect.top, begin, rect.rows);
  if (begin < end) {
    load_own_rows(source, offset, {rect.top + begin, rect.left, end - begin, rect.cols}, extension,
                  out + begin * out_stride, out_stride);
  }
  const auto load_row = [&](std::int64_t y) {
    const std::int64_t row = extended_index(rect.top + y, source.rows, extension.boundary);
    const std::int64_t loaded = row - rect.top;
    Real* to = out + y * out_stride;
    if (row < 0) {
      std::fill_n(to, rect.cols, fill_as<Real>(extension));
    } else if (loaded >= begin && loaded < end) {
      std::copy_n(out + loaded * out_stride, rect.cols, to);
    } else {
      load_own_rows(source, offset, {row, rect.left, 1, rect.cols}, extension, to, out_stride);
    }
  };
  for (std::int64_t y = 0; y < begin; ++y) load_row(y);
  for (std::int64_t y = end; y < rect.rows; ++y) load_row(y);
}

}  // namespace

void load_rect(const Operand& source, std::int64_t offset, const Rect& rect,
               const Extension& extension, float* out, std::int64_t out_stride) {
  load(source, offset, rect, extension, out, out_stride);
}

void load_rect(const Operand& source, std::int64_t offset, const Rect& rect,
               const Extension& extension, double* out, std::int64_t out_stride) {
  load(source, offset, rect, extension, out, out_stride);
}

void load_rect(const Operand& source, std::int64_t offset, const Rect& rect,
               const Extension& extension, std::int32_t* out, std::int64_t out_stride) {
  load(source, offset, rect, extension, out, out_stride);
}

void load_rect(const Operand& source, std::int64_t offset, const Rect& rect,
               const Extension& extension, std::int64_t* out, std::int64_t out_stride) {
  load(source, offset, rect, extension, out, out_stride);
}

}  // namespace tilewise::cpu
#endif
