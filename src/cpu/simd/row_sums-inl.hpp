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

#include "cpu/runtime/blocks.hpp"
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

// Divides sums. For int16 a product takes the place of the division (Granlund and Montgomery,
// 1994).
class Divisor {
 public:
  explicit Divisor(std::int64_t value = 1)
      : value_(value),
        shift_(static_cast<int>(std::bit_width(static_cast<unsigned>(value - 1))) - 1),
        magic_(divide_up(std::int64_t{1} << (16 + shift_), value)) {}

  // Integers are rounded half to even, and what is negative gives 0.
  template <class V, int Vectors>
  HWY_INLINE void divide(V (&sums)[Vectors]) const {
    const hn::DFromV<V> d;
    using T = hn::TFromV<V>;
    if (value_ == 1) return;
#pragma GCC unroll 8
    for (V& sum : sums) {
      if constexpr (std::is_floating_point_v<T>) {
        sum = hn::Div(sum, hn::Set(d, static_cast<T>(value_)));
      } else {
        const hn::RebindToUnsigned<decltype(d)> du;
        const auto set = [&](std::int64_t value)
                             HWY_ATTR { return hn::Set(du, static_cast<std::uint16_t>(value)); };
        const auto raised = hn::Add(hn::BitCast(du, hn::Max(sum, hn::Zero(d))), set(value_ / 2));
        auto quotient = hn::ShiftRightSame(hn::MulHigh(raised, set(magic_)), shift_);
        if (value_ % 2 == 0) {
          const auto is_tie = hn::Eq(hn::Mul(quotient, set(value_)), raised);
          quotient = hn::AndNot(hn::IfThenElseZero(is_tie, set(1)), quotient);
        }
        sum = hn::BitCast(d, quotient);
      }
    }
  }

 private:
  std::int64_t value_;
  int shift_;
  std::int64_t magic_;
};

// out[x] = Σ weights[i] pixels[offsets[i] + x] / divisor, over at least one term. T is float or
// double, or int16 if no sum overflows even with half the divisor added.
template <class T>
struct RowTerms {
  const T* pixels;
  const std::int64_t* offsets;
  const T* weights;
  std::int64_t count;
  Divisor divisor = Divisor();
};

template <int Vectors, class T, class To>
HWY_INLINE void sum_vectors(const RowTerms<T>& terms, std::int64_t x, To* to) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = full_lanes<T>;
  Vector<T> sums[Vectors];
  const T* from = terms.pixels + terms.offsets[0] + x;
  for (int k = 0; k < Vectors; ++k)
    sums[k] = hn::Mul(hn::Set(d, terms.weights[0]), hn::LoadU(d, from + k * lanes));
#pragma GCC unroll 1
  for (std::int64_t i = 1; i < terms.count; ++i) {
    from = terms.pixels + terms.offsets[i] + x;
    const Vector<T> weight = hn::Set(d, terms.weights[i]);
    if constexpr (std::is_floating_point_v<T>) {
      for (int k = 0; k < Vectors; ++k)
        sums[k] = hn::MulAdd(weight, hn::LoadU(d, from + k * lanes), sums[k]);
    } else if (terms.weights[i] == 1) {
      for (int k = 0; k < Vectors; ++k) sums[k] = hn::Add(hn::LoadU(d, from + k * lanes), sums[k]);
    } else {
      for (int k = 0; k < Vectors; ++k)
        sums[k] = hn::Add(hn::Mul(weight, hn::LoadU(d, from + k * lanes)), sums[k]);
    }
  }
  terms.divisor.divide(sums);
  if constexpr (std::is_same_v<To, T>) {
    for (int k = 0; k < Vectors; ++k) hn::StoreU(sums[k], d, to + k * lanes);
  } else if constexpr (std::is_integral_v<T>) {
    for (int k = 0; k < Vectors; k += 2) store_two(sums + k, to + k * lanes);
  } else {
    for (int k = 0; k < Vectors; k += 4) store_four(sums + k, to + k * lanes);
  }
}

// To is T, or uint8. Nothing is written beyond `count` elements, unless the row `is_padded`. Any
// other is a result's, and those that come `ahead` bytes on are fetched.
template <class T, class To>
HWY_NOINLINE void sum_rows(const RowTerms<T>& given, std::int64_t count, To* out, bool is_padded,
                           std::int64_t ahead = 0) {
  constexpr std::int64_t run = summed_run<T>;
  const RowTerms<T> terms = given;  // Which the compiler knows that no store changes.
  HWY_ALIGN To rest[run];
  for (std::int64_t x = 0; x < count; x += run) {
    for (std::int64_t byte = 0; !is_padded && byte < run * std::int64_t{sizeof(To)};
         byte += cache_line_bytes) {
      prefetch(out + x, ahead + byte);
    }
    const std::int64_t left = count - x;
    const bool fits = is_padded || left >= run || left == run / 2;
    if (left > run / 2) {
      sum_vectors<summed_vectors>(terms, x, fits ? out + x : rest);
    } else {
      sum_vectors<summed_vectors / 2>(terms, x, fits ? out + x : rest);
    }
    if (!fits) std::memcpy(out + x, rest, left * sizeof(To));
  }
}

// The same to a row of the result. `buffer` is a padded row, for the types that need one.
template <class T>
HWY_INLINE void sum_rows_to(const RowTerms<T>& terms, std::int64_t count, const Place& to,
                            T* buffer) {
  if (to.dtype == dtype_of<T>())
    return sum_rows(terms, count, static_cast<T*>(to.data), false,
                    3 * to.row_stride * std::int64_t{sizeof(T)});
  if constexpr (sizeof(T) < 8) {
    if (to.dtype == DType::uint8)
      return sum_rows(terms, count, static_cast<std::uint8_t*>(to.data), false, 3 * to.row_stride);
  }
  if constexpr (std::is_floating_point_v<T>) {
    sum_rows(terms, count, buffer, true);
    store_rect(buffer, count, {1, count}, to);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
