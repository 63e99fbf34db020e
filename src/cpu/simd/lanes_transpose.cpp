// Moving images into the lanes of vectors and back.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include "core/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/lanes_transpose.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.hpp"
#include "cpu/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// The pixels to move, as lines along which the source's elements are `step` apart.
struct Walk {
  std::int64_t lines;
  std::int64_t length;
  std::int64_t line_stride;
  std::int64_t step;
  std::int64_t out_line_stride;
  std::int64_t out_step;
  std::int64_t start = 0;
  std::int64_t out_start = 0;
};

// Follows the source's memory forwards in the longest lines, be it transposed or flipped.
template <class Real>
Walk plan_walk(const Operand& source, const LaneImage<Real>& image) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  Walk walk{image.rows,        image.cols,          source.row_stride,
            source.col_stride, image.pitch * lanes, lanes};
  if (std::abs(walk.step) != 1 && std::abs(walk.line_stride) == 1) {
    std::swap(walk.lines, walk.length);
    std::swap(walk.line_stride, walk.step);
    std::swap(walk.out_line_stride, walk.out_step);
  }
  if (walk.line_stride == walk.length * walk.step &&
      walk.out_line_stride == walk.length * walk.out_step) {
    walk.length *= std::exchange(walk.lines, 1);
  }
  if (walk.step < 0) {
    walk.start = (walk.length - 1) * walk.step;
    walk.out_start = (walk.length - 1) * walk.out_step;
    walk.step = -walk.step;
    walk.out_step = -walk.out_step;
  }
  return walk;
}

// The last block of a line overlaps the one before it.
template <class T, class Real>
void interleave_blocks(const T* from, const LaneOffsets<Real> offsets, const Walk walk,
                       const Real* pivots, Real* out) {
  const hn::ScalableTag<Real> d;
  const auto pivot = hn::LoadU(d, pivots);
  constexpr int side = block_lanes<Real>;
  for (std::int64_t line = 0; line < walk.lines; ++line) {
    for (std::int64_t next = 0; next < walk.length; next += side) {
      const std::int64_t x = std::min(next, walk.length - side);
      Vector<Real> v[side];
      for (int i = 0; i < side; ++i) {
        v[i] = load_blocks(d, from + line * walk.line_stride + x, &offsets[i]);
      }
      transpose_blocks(d, v);
      for (int i = 0; i < side; ++i) {
        hn::Store(hn::Sub(v[i], pivot), d,
                  out + line * walk.out_line_stride + (x + i) * walk.out_step);
      }
    }
  }
}

// For odd types and strides, and lines shorter than a block.
template <class T, class Real>
HWY_NOINLINE void interleave_singly(const T* from, const Walk& walk, Real pivot, Real* out) {
  for (std::int64_t line = 0; line < walk.lines; ++line) {
    for (std::int64_t x = 0; x < walk.length; ++x) {
      // Volatile, since a vectorised scatter gains nothing and is slow to compile.
      volatile Real& to = out[line * walk.out_line_stride + x * walk.out_step];
      to = static_cast<Real>(from[line * walk.line_stride + x * walk.step]) - pivot;
    }
  }
}

template <class Real>
struct Interleaver {
  const void* data;
  const LaneOffsets<Real>& offsets;
  Walk walk;
  const LaneValues<Real>& pivot;
  Real* out;

  template <class T>
  void operator()(std::type_identity<T> /*element*/) const {
    const T* from = static_cast<const T*>(data) + walk.start;
    if constexpr (is_tuned<T>) {
      if (walk.step == 1 && walk.length >= block_lanes<Real>) {
        interleave_blocks(from, offsets, walk, pivot.data(), out + walk.out_start);
        return;
      }
    }
    for (std::int64_t lane = 0; lane < full_lanes<Real>; ++lane) {
      interleave_singly(from + offsets[lane], walk, pivot[lane], out + walk.out_start + lane);
    }
  }
};

}  // namespace

template <class Real>
void interleave(const Operand& source, const LaneOffsets<Real>& offsets,
                const LaneImage<Real>& image, const LaneValues<Real>& pivot) {
  with_element_type(source.dtype, Interleaver<Real>{source.data, offsets, plan_walk(source, image),
                                                    pivot, image.data});
}

template <class Real>
void deinterleave(const Real* vectors, std::int64_t count, Real* out,
                  const LaneOffsets<Real>& offsets) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  constexpr int side = block_lanes<Real>;
  if (count < side) {
    for (std::int64_t i = 0; i < count * lanes; ++i)
      out[offsets[i % lanes] + i / lanes] = vectors[i];
    return;
  }
  const LaneOffsets<Real> to = offsets;  // Vector stores may alias anything but a local copy.
  for (std::int64_t next = 0; next < count; next += side) {
    const std::int64_t x = std::min(next, count - side);
    Vector<Real> v[side];
    for (int i = 0; i < side; ++i) v[i] = hn::Load(d, vectors + (x + i) * lanes);
    transpose_blocks(d, v);
    for (int i = 0; i < side; ++i) store_blocks(v[i], d, out + x, &to[i]);
  }
}

template void interleave(const Operand&, const LaneOffsets<float>&, const LaneImage<float>&,
                         const LaneValues<float>&);
template void interleave(const Operand&, const LaneOffsets<double>&, const LaneImage<double>&,
                         const LaneValues<double>&);
template void deinterleave(const float*, std::int64_t, float*, const LaneOffsets<float>&);
template void deinterleave(const double*, std::int64_t, double*, const LaneOffsets<double>&);

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
