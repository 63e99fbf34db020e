// The part of a rectangle that lies inside the image is converted a vector at a time. Columns
// beside the image are then filled one by one, or in runs if they are many, and rows above and
// below it are copied from the rows that they repeat.
#include "cpu/simd/load.hpp"

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "core/dispatch.hpp"
#include "core/portable/boundary.hpp"
#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/load.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

template <class T, class Real>
constexpr bool has_tuned_channels =
    sizeof(Real) == 4 && (std::is_same_v<T, std::uint8_t> || std::is_same_v<T, std::uint16_t> ||
                          (std::is_same_v<T, float> && std::is_same_v<Real, float>));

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

// One of Channels interleaved ones, as in a colour image with the channels last. A vector also
// reads the other channels that follow its last pixel, so a row's last pixel is left out of them.
template <int Channels, class T, class Real>
void convert_channel_rows(const T* from, std::int64_t from_stride, std::int64_t rows,
                          std::int64_t cols, Real* out, std::int64_t out_stride) {
  const hn::ScalableTag<Real> d;
  const hn::Rebind<T, decltype(d)> narrow;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(d));
  for (std::int64_t y = 0; y < rows; ++y, from += from_stride, out += out_stride) {
    for (std::int64_t next = 0; next < cols - 1; next += lanes) {
      const std::int64_t x = std::min(next, cols - 1 - lanes);
      hn::Vec<decltype(narrow)> channels[Channels];
      if constexpr (Channels == 3) {
        hn::LoadInterleaved3(narrow, from + 3 * x, channels[0], channels[1], channels[2]);
      } else {
        hn::LoadInterleaved4(narrow, from + 4 * x, channels[0], channels[1], channels[2],
                             channels[3]);
      }
      T pixels[lanes];
      hn::StoreU(channels[0], narrow, pixels);
      hn::StoreU(load_widened(d, pixels), d, out + x);
    }
    out[cols - 1] = static_cast<Real>(from[Channels * (cols - 1)]);
  }
}

template <class Real>
void convert_dense(const Operand& source, std::int64_t offset, std::int64_t rows, std::int64_t cols,
                   Real* out, std::int64_t out_stride) {
  const auto convert = [&]<class T>(const T* data) HWY_ATTR {
    if constexpr (has_tuned_channels<T, Real>) {
      if (source.col_stride != 1) {
        const auto convert_rows = source.col_stride == 3 ? convert_channel_rows<3, T, Real>
                                                         : convert_channel_rows<4, T, Real>;
        return convert_rows(data + offset, source.row_stride, rows, cols, out, out_stride);
      }
    }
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
  constexpr std::int64_t max_lanes = 16;
  if (source.col_stride == -1 && cols >= max_lanes) {
    Operand forwards = source;
    forwards.col_stride = 1;
    convert(forwards, offset - cols + 1, rows, cols, out, out_stride);
    for (std::int64_t y = 0; y < rows; ++y)
      std::reverse(out + y * out_stride, out + y * out_stride + cols);
    return;
  }
  with_element_type(source.dtype, [&]<class T>(std::type_identity<T>) {
    const bool is_channel = HWY_NAMESPACE::has_tuned_channels<T, Real> && cols > max_lanes &&
                            (source.col_stride == 3 || source.col_stride == 4);
    if (is_channel || (HWY_NAMESPACE::is_tuned<T> && source.col_stride == 1 && cols > 1)) {
      if (source.row_stride == cols * source.col_stride && out_stride == cols)
        cols *= std::exchange(rows, 1);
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

// Fewer columns beside the image are quicker to load one by one than as runs.
constexpr std::int64_t min_run_cols = 16;

// Loads the leading columns of a margin beside the image that form one run: of one value, or of the
// image forwards or backwards. Returns how many they are, or 0 if the image is too narrow for runs.
template <class Real>
std::int64_t load_run(const Operand& source, std::int64_t offset, const Rect& margin,
                      const Extension& extension, Real* out, std::int64_t out_stride) {
  const std::int64_t col = extended_index(margin.left, source.cols, extension.boundary);
  offset += col * source.col_stride;
  if (period_of(source.cols, extension.boundary) == 0) {
    if (col >= 0) convert(source, offset, margin.rows, 1, out, out_stride);
    for (std::int64_t y = 0; y < margin.rows; ++y, out += out_stride) {
      std::fill_n(out, margin.cols, col < 0 ? fill_as<Real>(extension) : Real{*out});
    }
    return margin.cols;
  }
  if (source.cols < min_run_cols) return 0;
  const std::int64_t step = extended_index(margin.left + 1, source.cols, extension.boundary) - col;
  const std::int64_t cols = std::min(margin.cols, step == 1    ? source.cols - col
                                                  : step == -1 ? col + 1
                                                               : 1);
  Operand run = source;
  run.col_stride *= step;
  convert(run, offset, margin.rows, cols, out, out_stride);
  return cols;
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
  const auto load_margin = [&](std::int64_t x, std::int64_t stop) {
    while (stop - x >= std::max(min_run_cols, rect.rows / 4)) {
      const std::int64_t run = load_run(source, offset, {0, rect.left + x, rect.rows, stop - x},
                                        extension, out + x, out_stride);
      if (run == 0) break;
      x += run;
    }
    for (; x < stop; ++x) load_column(x);
  };
  load_margin(0, begin);
  load_margin(end, rect.cols);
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

template <class Real>
bool is_finite(const Operand& source, std::int64_t offset) {
  if (is_integer(source.dtype)) return true;
  constexpr std::int64_t room = 1024;
  Real values[room];
  const Tiling runs = Tiling::runs({source.rows, source.cols}, room);
  int others = 0;
  for (TileCursor cursor(runs, 0); cursor.item() == 0; cursor.advance()) {
    const Rect rect = cursor.rect();
    load(source, offset, rect, {}, values, rect.cols);
    for (std::int64_t i = 0; i < rect.rows * rect.cols; ++i) others |= values[i] * 0 != 0;
  }
  return others == 0;
}

template bool is_finite<float>(const Operand&, std::int64_t);
template bool is_finite<double>(const Operand&, std::int64_t);

}  // namespace tilewise::cpu
#endif
