// Small images side by side: every pixel is a vector, and each lane belongs to another image. So
// no lane idles however short the rows are, and every load is aligned. Included once for each
// target.
#if defined(TILEWISE_CPU_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_LANES_INL
#undef TILEWISE_CPU_LANES_INL
#else
#define TILEWISE_CPU_LANES_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>

#include "core/problem.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/simd/slide-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// Where each lane's image starts, in elements.
template <class Real>
using LaneOffsets = std::array<std::int64_t, full_lanes<Real>>;

template <class Real>
using LaneValues = std::array<Real, full_lanes<Real>>;

// rows x cols vectors, whose rows are `pitch` vectors apart.
template <class Real>
struct LaneImage {
  Real* data;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t pitch = cols;

  [[nodiscard]] Real* at(std::int64_t y, std::int64_t x) const {
    return data + (y * pitch + x) * full_lanes<Real>;
  }
};

// Fills `image` with the pixels of `source` from each lane's offset on, less that lane of `pivot`.
template <class Real>
void interleave(const Operand& source, const LaneOffsets<Real>& offsets,
                const LaneImage<Real>& image, const LaneValues<Real>& pivot = {});

// Fetches the images of the group after the one at `offsets`, guessing that the batch goes on
// evenly.
template <class Real>
Prefetcher next_group_of(const Operand& source, const LaneOffsets<Real>& offsets,
                         std::int64_t steps) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  const std::int64_t span = (source.rows - 1) * source.row_stride + source.cols;
  const std::int64_t stride = offsets[1 % lanes] - offsets[0];
  const bool compact = source.col_stride == 1 && span > 0 && span <= 2 * source.pixels();
  if (!compact || stride == 0) return {};
  const std::int64_t size = size_of(source.dtype);
  return {source.data,
          {(offsets[0] + lanes * stride) * size, span * size, stride * size, lanes},
          steps};
}

// Writes each lane of `count` vectors as one run, from that lane's offset on.
template <class Real>
void deinterleave(const Real* vectors, std::int64_t count, Real* out,
                  const LaneOffsets<Real>& offsets);

// What to fetch of the next group's two operands.
using NextGroup = std::array<Prefetcher, 2>;

// Sums the terms of `Metric::product`, `ssd` or `sad` for rows of `outputs` windows. The first
// window starts at `pixels`, whose rows are `pitch` vectors apart.
template <class Real>
class RowOfWindows {
 public:
  using Kernel = void (*)(const Real* pixels, std::int64_t pitch, const LaneImage<Real>& weights,
                          Real* sums, bool add, NextGroup* next);

  RowOfWindows(Metric term, std::int64_t outputs);

  [[nodiscard]] std::int64_t parts() const { return parts_; }
  [[nodiscard]] bool takes_pairs() const { return pair_.wide != nullptr; }

  // The results replace `sums`, or are added to them. `fetch` is called before each of the parts.
  template <class Fetch>
  void sum(const Real* pixels, std::int64_t pitch, const LaneImage<Real>& weights, Real* sums,
           bool add, const Fetch& fetch) const {
    for_each_part(single_, [&](Kernel kernel, std::int64_t start) {
      fetch();
      kernel(pixels + start, pitch, weights, sums + start, add, nullptr);
    });
  }

  // The same for two rows, of dense `sums` and of `pixels` with no spare columns. Each part takes
  // too long to fetch only before it, so `next` takes a step for each of its rows of weights.
  void sum_pair(const Real* pixels, std::int64_t pitch, const LaneImage<Real>& weights, Real* sums,
                bool add, NextGroup& next) const {
    for_each_part(pair_, [&](Kernel kernel, std::int64_t start) {
      kernel(pixels + start, pitch, weights, sums + start, add, &next);
    });
  }

 private:
  struct Kernels {
    Kernel narrow = nullptr;
    Kernel wide = nullptr;
  };

  template <class Body>
  void for_each_part(const Kernels& kernels, const Body& body) const {
    std::int64_t start = 0;
    for (std::int64_t part = 0; part < parts_; ++part) {
      const bool wide = part < wide_parts_;
      body(wide ? kernels.wide : kernels.narrow, start);
      start += (narrow_outputs_ + (wide ? 1 : 0)) * full_lanes<Real>;
    }
  }

  // The row is cut into parts that fit the registers. The first few are one output wider.
  std::int64_t parts_;
  std::int64_t wide_parts_;
  std::int64_t narrow_outputs_;
  Kernels single_;
  Kernels pair_;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
