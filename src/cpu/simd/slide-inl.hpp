// The innermost loop of every sliding sum. Included once for each target.
#if defined(TILEWISE_CPU_SLIDE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_SLIDE_INL
#undef TILEWISE_CPU_SLIDE_INL
#else
#define TILEWISE_CPU_SLIDE_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "cpu/simd/row_ends-inl.hpp"
#include "tilewise/options.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

template <class Real>
using Vector = hn::Vec<hn::ScalableTag<Real>>;

constexpr bool is_portable = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;
constexpr bool has_32_registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

// Where a tile's sums go.
template <class Real>
struct Sums {
  Real* data;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t stride;
};

template <Metric Term, class V>
HWY_INLINE V add_term(V sum, V pixel, V weight) {
  if constexpr (Term == Metric::ssd) {
    const V difference = hn::Sub(pixel, weight);
    return hn::MulAdd(difference, difference, sum);
  } else if constexpr (Term == Metric::sad) {
    return hn::Add(sum, hn::Abs(hn::Sub(pixel, weight)));
  } else {
    return hn::MulAdd(pixel, weight, sum);
  }
}

// sums[o] += Σ term(vector at pixels + (o + k) * Step, weights[k]). Each vector is loaded once and
// serves every sum that covers it.
template <Metric Term, std::int64_t Step, int Outputs, int Taps, class Real>
HWY_INLINE void slide(Vector<Real> (&sums)[Outputs], const Real* pixels,
                      const Vector<Real> (&weights)[Taps]) {
  // Hides that successive calls overlap, or g++ carries pixels between them and spills the sums.
  asm("" : "+r"(pixels));
#pragma GCC unroll 32
  for (int position = 0; position < Outputs + Taps - 1; ++position) {
    Vector<Real> pixel = hn::LoadU(hn::ScalableTag<Real>(), pixels + position * Step);
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // Otherwise g++ reads the vector again in each multiplication.
    if constexpr (Taps > 1) asm("" : "+v"(pixel.raw));
#endif
#pragma GCC unroll 32
    for (int tap = 0; tap < Taps; ++tap) {
      const int output = position - tap;
      if (output >= 0 && output < Outputs) {
        sums[output] = add_term<Term>(sums[output], pixel, weights[tap]);
      }
    }
  }
}

// Adds with Kahan's compensation: `excess` is what rounding has added to `total` so far.
template <class Real>
HWY_INLINE void add_compensated(const Real* terms, std::int64_t count, Real* total, Real* excess) {
  const hn::ScalableTag<Real> d;
  for (std::int64_t i = 0; i < count; i += full_lanes<Real>) {
    const auto before = hn::Load(d, total + i);
    const auto term = hn::Sub(hn::Load(d, terms + i), hn::Load(d, excess + i));
    const auto after = hn::Add(before, term);
    const auto error = hn::Sub(hn::Sub(after, before), term);
    hn::Store(hn::IfThenElseZero(hn::IsFinite(error), error), d, excess + i);
    hn::Store(after, d, total + i);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
