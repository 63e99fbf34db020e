// Sliding sums over images that lie side by side in the lanes. Up to a dozen neighbouring outputs
// stay in registers while the weights pass by, three of a row at a time.
#include <array>
#include <cstdint>
#include <utility>

#include "cpu/runtime/blocks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/lanes_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// With three weights and a pixel these fill 16 registers. The portable target is built small.
constexpr int max_outputs = is_portable ? 4 : 12;

// Two rows share the weights' loads, and have enough independent sums to hide their latency.
constexpr int max_paired_outputs = has_32_registers ? max_outputs : max_outputs / 2;

template <Metric Term, int Taps, int Rows, int Outputs, class Real>
HWY_INLINE void add_taps(Vector<Real> (&sums)[Rows][Outputs], const Real* pixels,
                         std::int64_t row_stride, const Real* weights) {
  Vector<Real> taps[Taps];
  for (int tap = 0; tap < Taps; ++tap) {
    taps[tap] = hn::Load(hn::ScalableTag<Real>(), weights + tap * full_lanes<Real>);
  }
#pragma GCC unroll 2
  for (int y = 0; y < Rows; ++y)
    slide<Term, full_lanes<Real>>(sums[y], pixels + y * row_stride, taps);
}

template <class Real, Metric Term, int Rows, int Outputs>
void sum_windows(const Real* pixels, std::int64_t pitch, const LaneImage<Real>& weights, Real* out,
                 bool add, [[maybe_unused]] NextGroup* next) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  const std::int64_t row_stride = pitch * lanes;
  Vector<Real> sums[Rows][Outputs];
  const auto sum = [&](int i) HWY_ATTR -> Vector<Real>& { return sums[i / Outputs][i % Outputs]; };
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Outputs; ++i) sum(i) = hn::Zero(d);

  for (std::int64_t y = 0; y < weights.rows; ++y) {
    if constexpr (Rows == 2) {
      for (Prefetcher& operand : *next) operand.step();
    }
    const Real* pixel = pixels + y * row_stride;
    const Real* weight = weights.at(y, 0);
    std::int64_t left = weights.cols;
    // The other terms take two or three instructions, so their loads need no sharing.
    if constexpr (Term == Metric::product) {
      for (; left >= 3; left -= 3, pixel += 3 * lanes, weight += 3 * lanes) {
        add_taps<Term, 3>(sums, pixel, row_stride, weight);
      }
    }
#pragma GCC unroll 1
    for (; left > 0; --left, pixel += lanes, weight += lanes)
      add_taps<Term, 1>(sums, pixel, row_stride, weight);
  }

  const std::int64_t out_pitch = pitch - weights.cols + 1;
  const auto place = [&](int i) { return out + (i / Outputs * out_pitch + i % Outputs) * lanes; };
  if (add) {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Outputs; ++i) sum(i) = hn::Add(sum(i), hn::Load(d, place(i)));
  }
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Outputs; ++i) hn::Store(sum(i), d, place(i));
}

template <class Real, Metric Term, int Rows, int... Index>
auto kernel_of_width(std::int64_t outputs,
                     std::integer_sequence<int, Index...> /*widths less one*/) {
  static constexpr std::array kernels{&sum_windows<Real, Term, Rows, Index + 1>...};
  return kernels[outputs - 1];
}

template <class Real>
typename RowOfWindows<Real>::Kernel kernel_for(Metric term, std::int64_t outputs) {
  constexpr std::make_integer_sequence<int, max_outputs> widths;
  if (term == Metric::ssd) return kernel_of_width<Real, Metric::ssd, 1>(outputs, widths);
  if (term == Metric::sad) return kernel_of_width<Real, Metric::sad, 1>(outputs, widths);
  return kernel_of_width<Real, Metric::product, 1>(outputs, widths);
}

}  // namespace

template <class Real>
RowOfWindows<Real>::RowOfWindows(Metric term, std::int64_t outputs)
    : parts_(divide_up(outputs, max_outputs)),
      wide_parts_(outputs % parts_),
      narrow_outputs_(outputs / parts_) {
  const std::int64_t wide_outputs = divide_up(outputs, parts_);
  single_ = {kernel_for<Real>(term, narrow_outputs_), kernel_for<Real>(term, wide_outputs)};
  if (term != Metric::product || wide_outputs > max_paired_outputs) return;
  constexpr std::make_integer_sequence<int, max_paired_outputs> widths;
  pair_ = {kernel_of_width<Real, Metric::product, 2>(narrow_outputs_, widths),
           kernel_of_width<Real, Metric::product, 2>(wide_outputs, widths)};
}

template class RowOfWindows<float>;
template class RowOfWindows<double>;

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
