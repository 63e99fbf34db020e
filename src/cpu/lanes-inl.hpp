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
#include "cpu/slide-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// Where each lane's image starts, in elements.
template <class Real>
using LaneOffsets = std::array<std::int64_t, lane_count<Real>>;

// rows x cols vectors, whose rows are `pitch` vectors apart.
template <class Real>
struct LaneImage {
  Real* data;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t pitch = cols;

  [[nodiscard]] Real* at(std::int64_t y, std::int64_t x) const {
    return data + (y * pitch + x) * lane_count<Real>;
  }
};

// Fills `image` with the pixels of `source` from each lane's offset on.
template <class Real>
void interleave(const Operand& source, const LaneOffsets<Real>& offsets,
                const LaneImage<Real>& image);

// Writes each lane of `count` vectors as one run, from that lane's offset on.
template <class Real>
void deinterleave(const Real* vectors, std::int64_t count, Real* out,
                  const LaneOffsets<Real>& offsets);

// Sums the terms of `Metric::product`, `ssd` or `sad` for one row of `outputs` windows.
template <class Real>
class RowOfWindows {
 public:
  using Kernel = void (*)(const Real* pixels, std::int64_t pitch, const LaneImage<Real>& weights,
                          Real* sums, bool add);

  RowOfWindows(Metric term, std::int64_t outputs);

  // The first window starts at `pixels`. The results replace `sums`, or are added to them.
  void sum(const Real* pixels, std::int64_t pitch, const LaneImage<Real>& weights, Real* sums,
           bool add) const {
    std::int64_t start = 0;
    for (std::int64_t part = 0; part < parts_; ++part) {
      const bool wide = part < wide_parts_;
      (wide ? wide_ : narrow_)(pixels + start, pitch, weights, sums + start, add);
      start += (narrow_outputs_ + (wide ? 1 : 0)) * lane_count<Real>;
    }
  }

 private:
  // The row is cut into parts that fit the registers. The first few are one output wider.
  std::int64_t parts_;
  std::int64_t wide_parts_;
  std::int64_t narrow_outputs_;
  Kernel narrow_;
  Kernel wide_;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
