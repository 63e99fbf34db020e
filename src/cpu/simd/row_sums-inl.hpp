// Weighted sums of shifted rows, which go from the registers to a result of any type. Included once
// for each target.
#if defined(TILEWISE_CPU_ROW_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_ROW_SUMS_INL
#undef TILEWISE_CPU_ROW_SUMS_INL
#else
#define TILEWISE_CPU_ROW_SUMS_INL
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cpu/simd/narrow-inl.hpp"
#include "cpu/simd/slide-inl.hpp"
#include "cpu/simd/store.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

inline constexpr int summed_vectors = 8;

// Rows are read in whole runs of this many elements.
template <class T>
inline constexpr std::int64_t summed_run = summed_vectors * full_lanes<T>;

// An odd number of cache lines, so that the rows of a buffer fall into different sets.
template <class T>
constexpr std::int64_t pitch_for(std::int64_t elements) {
  constexpr std::int64_t line = 64 / sizeof(T);
  return (divide_up(elements + summed_run<T>, line) | 1) * line;
}

// out[x] = Σ weights[i] pixels[offsets[i] + x] / divisor, over at least one term. T is float or
// double, or int16 if no sum overflows even with half the divisor added.
template <class T>
struct RowTerms {
  const T* pixels;
  const std::int64_t* offsets;
  const T* weights;
  std::int64_t count;
  std::int64_t divisor = 1;
};

// Rounds half to even, and gives 0 for what is negative. A product takes the place of the division
// (Granlund and Montgomery, 1994).
template <class V>
HWY_INLINE void divide_sums(V (&sums)[summed_vectors], std::int64_t divisor,
                            std::int16_t /*type*/) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const auto set = [&](std::int64_t value)
                       HWY_ATTR { return hn::Set(du, static_cast<std::uint16_t>(value)); };
  const auto shift = static_cast<int>(std::bit_width(static_cast<unsigned>(divisor - 1))) - 1;
  const auto magic = set(divide_up(1U << (16 + shift), static_cast<unsigned>(divisor)));
  for (V& sum : sums) {
    const auto raised = hn::Add(hn::BitCast(du, hn::Max(sum, hn::Zero(d))), set(divisor / 2));
    auto quotient = hn::ShiftRightSame(hn::MulHigh(raised, magic), shift);
    if (divisor % 2 == 0) {
      const auto is_tie = hn::Eq(hn::Mul(quotient, set(divisor)), raised);
      quotient = hn::AndNot(hn::IfThenElseZero(is_tie, set(1)), quotient);
    }
    sum = hn::BitCast(d, quotient);
  }
}

template <class V, class Real>
HWY_INLINE void divide_sums(V (&sums)[summed_vectors], std::int64_t divisor, Real /*type*/) {
  for (V& sum : sums) sum = hn::Div(sum, hn::Set(hn::DFromV<V>(), static_cast<Real>(divisor)));
}

// To is T, or uint8. Nothing is written beyond `count` elements, unless the row `is_padded`.
template <class T, class To>
HWY_NOINLINE void sum_rows(const RowTerms<T> terms, std::int64_t count, To* out, bool is_padded) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = full_lanes<T>;
  HWY_ALIGN To rest[summed_run<T>];
  for (std::int64_t x = 0; x < count; x += summed_run<T>) {
    Vector<T> sums[summed_vectors];
    const T* from = terms.pixels + terms.offsets[0] + x;
    Vector<T> weight = hn::Set(d, terms.weights[0]);
    for (int k = 0; k < summed_vectors; ++k)
      sums[k] = hn::Mul(weight, hn::LoadU(d, from + k * lanes));
#pragma GCC unroll 1
    for (std::int64_t i = 1; i < terms.count; ++i) {
      from = terms.pixels + terms.offsets[i] + x;
      weight = hn::Set(d, terms.weights[i]);
      for (int k = 0; k < summed_vectors; ++k) {
        if constexpr (std::is_integral_v<T>) {
          sums[k] = hn::Add(hn::Mul(weight, hn::LoadU(d, from + k * lanes)), sums[k]);
        } else {
          sums[k] = hn::MulAdd(weight, hn::LoadU(d, from + k * lanes), sums[k]);
        }
      }
    }
    if (terms.divisor != 1) divide_sums(sums, terms.divisor, T{});

    const bool fits = is_padded || x + summed_run<T> <= count;
    To* to = fits ? out + x : rest;
    if constexpr (std::is_same_v<To, T>) {
      for (int k = 0; k < summed_vectors; ++k) hn::StoreU(sums[k], d, to + k * lanes);
    } else if constexpr (std::is_integral_v<T>) {
      const hn::Rebind<To, decltype(d)> narrow;
      for (int k = 0; k < summed_vectors; ++k)
        hn::StoreU(hn::DemoteTo(narrow, sums[k]), narrow, to + k * lanes);
    } else {
      store_four(sums, to);
      store_four(sums + 4, to + 4 * lanes);
    }
    if (!fits) std::memcpy(out + x, rest, (count - x) * sizeof(To));
  }
}

// The same to a row of the result. `buffer` is a padded row, for the types that need one.
template <class T>
HWY_INLINE void sum_rows_to(const RowTerms<T>& terms, std::int64_t count, const Place& to,
                            T* buffer) {
  if (to.dtype == dtype_of<T>()) return sum_rows(terms, count, static_cast<T*>(to.data), false);
  if constexpr (sizeof(T) < 8) {
    if (to.dtype == DType::uint8)
      return sum_rows(terms, count, static_cast<std::uint8_t*>(to.data), false);
  }
  if constexpr (std::is_floating_point_v<T>) {
    sum_rows(terms, count, buffer, true);
    store_rect(buffer, count, {1, count}, to);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
