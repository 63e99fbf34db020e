// Sliding sums over images that lie side by side in the lanes. Up to a dozen neighbouring outputs
// stay in registers while the weights pass by, three of a row at a time.
#include <array>
#include <cstdint>
#include <utility>

#include "cpu/sliding.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/lanes_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// With three weights and a pixel these fill 16 registers. The portable target is built small.
constexpr int max_outputs = is_portable ? 4 : 12;

template <Metric Term, int Taps, int Outputs, class Real>
HWY_INLINE void add_taps(Vector<Real> (&sums)[Outputs], const Real* pixels, const Real* weights) {
  Vector<Real> taps[Taps];
  for (int tap = 0; tap < Taps; ++tap) {
    taps[tap] = hn::Load(hn::ScalableTag<Real>(), weights + tap * full_lanes<Real>);
  }
  slide<Term, full_lanes<Real>>(sums, pixels, taps);
}

template <class Real, Metric Term, int Outputs>
void sum_windows(const Real* pixels, std::int64_t pitch, const LaneImage<Real>& weights, Real* out,
                 bool add) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  Vector<Real> sums[Outputs];
#pragma GCC unroll 32
  for (Vector<Real>& sum : sums) sum = hn::Zero(d);

  for (std::int64_t y = 0; y < weights.rows; ++y) {
    const Real* pixel = pixels + y * pitch * lanes;
    const Real* weight = weights.at(y, 0);
    std::int64_t left = weights.cols;
    // The other terms take two or three instructions, so their loads need no sharing.
    if constexpr (Term == Metric::product) {
      for (; left >= 3; left -= 3, pixel += 3 * lanes, weight += 3 * lanes) {
        add_taps<Term, 3>(sums, pixel, weight);
      }
    }
#pragma GCC unroll 1
    for (; left > 0; --left, pixel += lanes, weight += lanes)
      add_taps<Term, 1>(sums, pixel, weight);
  }

  if (add) {
#pragma GCC unroll 32
    for (int x = 0; x < Outputs; ++x) sums[x] = hn::Add(sums[x], hn::Load(d, out + x * lanes));
  }
#pragma GCC unroll 32
  for (int x = 0; x < Outputs; ++x) hn::Store(sums[x], d, out + x * lanes);
}

template <class Real, Metric Term, int... Index>
constexpr auto kernels_by_width(std::integer_sequence<int, Index...> /*widths less one*/) {
  return std::array{&sum_windows<Real, Term, Index + 1>...};
}

template <class Real>
typename RowOfWindows<Real>::Kernel kernel_for(Metric term, std::int64_t outputs) {
  constexpr std::make_integer_sequence<int, max_outputs> widths;
  static constexpr auto product = kernels_by_width<Real, Metric::product>(widths);
  static constexpr auto ssd = kernels_by_width<Real, Metric::ssd>(widths);
  static constexpr auto sad = kernels_by_width<Real, Metric::sad>(widths);
  if (term == Metric::ssd) return ssd[outputs - 1];
  return term == Metric::sad ? sad[outputs - 1] : product[outputs - 1];
}

}  // namespace

template <class Real>
RowOfWindows<Real>::RowOfWindows(Metric term, std::int64_t outputs)
    : parts_(divide_up(outputs, max_outputs)),
      wide_parts_(outputs % parts_),
      narrow_outputs_(outputs / parts_),
      narrow_(kernel_for<Real>(term, narrow_outputs_)),
      wide_(kernel_for<Real>(term, divide_up(outputs, parts_))) {}

template class RowOfWindows<float>;
template class RowOfWindows<double>;

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
