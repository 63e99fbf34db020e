// A mask's sliding sums with the lanes along the rows. A column of eight output vectors stays in
// registers while the mask passes by, a column at a time, so each unaligned load serves up to seven
// outputs. The pixels lie in a buffer of fixed pitch, which makes every address a constant offset.
// Included once for each target.
#if defined(TILEWISE_CPU_STRIPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_STRIPS_INL
#undef TILEWISE_CPU_STRIPS_INL
#else
#define TILEWISE_CPU_STRIPS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "core/cutting.hpp"
#include "cpu/runtime/blocks.hpp"
#include "cpu/simd/slide-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

constexpr int strip_rows = 8;
constexpr int max_taps = has_32_registers ? 7 : is_portable ? 1 : 5;

// An odd number of cache lines, so that a column's vectors fall into different sets.
template <class Real>
constexpr std::int64_t pitch = 37 * cache_line_bytes / std::int64_t{sizeof(Real)};

// Part of a mask, dense.
template <class Real>
struct Block {
  const Real* weights;
  std::int64_t rows;
  std::int64_t cols;
};

// The source's pixels that the next tile will read.
struct Upcoming {
  const void* data = nullptr;
  std::int64_t offset = 0;  // All in bytes.
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
};

// Adds the terms of `taps` rows of the mask, which are at most Taps.
template <int Taps, int Rows, class Real>
HWY_INLINE void add_mask_rows(Vector<Real> (&sums)[Rows], const Real* pixels, const Real* weights,
                              std::int64_t taps, std::int64_t cols) {
  if constexpr (Taps > 1) {
    if (taps < Taps) return add_mask_rows<Taps - 1>(sums, pixels, weights, taps, cols);
  }
#pragma GCC unroll 1
  for (std::int64_t x = 0; x < cols; ++x) {
    Vector<Real> column[Taps];
#pragma GCC unroll 32
    for (int y = 0; y < Taps; ++y)
      column[y] = hn::Set(hn::ScalableTag<Real>(), weights[y * cols + x]);
    slide<Metric::product, pitch<Real>>(sums, pixels + x, column);
  }
}

// Computes Rows rows and stores those that `out` has. The last vector overlaps the one before it.
template <int Rows, class Real>
HWY_NOINLINE void sum_strip(const Real* pixels, const Block<Real> block, std::int64_t taps,
                            const Sums<Real> out, const Upcoming upcoming) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  constexpr auto element = std::int64_t{sizeof(Real)};
  const std::int64_t last = std::max<std::int64_t>(out.cols - lanes, 0);
  for (std::int64_t next = 0; next < out.cols; next += lanes) {
    const std::int64_t x = std::min(next, last);
    if (next * element % cache_line_bytes == 0) {
      for (int y = 0; y < Rows; ++y) prefetch(out.data, ((y + Rows) * out.stride + next) * element);
    }
    if (upcoming.data != nullptr && next * upcoming.col_stride % cache_line_bytes == 0) {
      for (int y = 0; y < Rows; ++y) {
        prefetch(upcoming.data,
                 upcoming.offset + y * upcoming.row_stride + next * upcoming.col_stride);
      }
    }
    Vector<Real> sums[Rows];
#pragma GCC unroll 32
    for (Vector<Real>& sum : sums) sum = hn::Zero(d);
    for (std::int64_t y = 0; y < block.rows; y += taps) {
      add_mask_rows<max_taps>(sums, pixels + y * pitch<Real> + x, block.weights + y * block.cols,
                              std::min(taps, block.rows - y), block.cols);
    }
#pragma GCC unroll 32
    for (int y = 0; y < Rows; ++y) {
      if (y < out.rows) store_at_most(sums[y], d, out.data + y * out.stride + x, out.cols);
    }
  }
}

// A single row has no vectors below each other to hide the sums' latency, so they lie side by side.
template <class Real>
HWY_NOINLINE void sum_row(const Real* pixels, const Block<Real> block, const Sums<Real> out) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  for (std::int64_t next = 0; next < out.cols; next += strip_rows * lanes) {
    const std::int64_t left = std::min(next, out.cols - strip_rows * lanes);
    Vector<Real> sums[strip_rows];
    for (Vector<Real>& sum : sums) sum = hn::Zero(d);
    for (std::int64_t y = 0; y < block.rows; ++y) {
      for (std::int64_t x = 0; x < block.cols; ++x) {
        const Vector<Real> weight[] = {hn::Set(d, block.weights[y * block.cols + x])};
        slide<Metric::product, lanes>(sums, pixels + y * pitch<Real> + left + x, weight);
      }
    }
    for (int i = 0; i < strip_rows; ++i) hn::StoreU(sums[i], d, out.data + left + i * lanes);
  }
}

// The rows that the strips compute for so many of the result.
constexpr std::int64_t computed_rows(std::int64_t rows) {
  return rows % strip_rows == 1 ? rows : round_up(rows, strip_rows / 2);
}

template <class Real>
void sum_tile(const Real* pixels, const Block<Real>& block, const Sums<Real>& out,
              Upcoming upcoming) {
  const std::int64_t taps = part_length(block.rows, max_taps);
  for (std::int64_t y = 0; y < out.rows; y += strip_rows) {
    const std::int64_t rows = std::min<std::int64_t>(out.rows - y, strip_rows);
    const Sums<Real> strip{out.data + y * out.stride, rows, out.cols, out.stride};
    const Real* from = pixels + y * pitch<Real>;
    if (rows > strip_rows / 2) {
      sum_strip<strip_rows>(from, block, taps, strip, upcoming);
    } else if (rows > 1) {
      sum_strip<strip_rows / 2>(from, block, taps, strip, upcoming);
    } else if (out.cols >= strip_rows * full_lanes<Real>) {
      sum_row(from, block, strip);
    } else {
      sum_strip<1>(from, block, taps, strip, upcoming);
    }
    upcoming.offset += strip_rows * upcoming.row_stride;
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
