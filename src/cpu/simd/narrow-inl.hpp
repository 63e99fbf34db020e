// Rounding vectors to narrow integers. Included once for each target.
#if defined(TILEWISE_CPU_NARROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_NARROW_INL
#undef TILEWISE_CPU_NARROW_INL
#else
#define TILEWISE_CPU_NARROW_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <type_traits>

#include "cpu/simd/row_ends-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

using Floats = hn::Vec<hn::ScalableTag<float>>;

// Half to even, with 0 for NaN. What is out of the range of T stays so, or comes to its edge.
template <class T>
HWY_INLINE auto rounded_for(Floats values) {
  const hn::ScalableTag<float> d;
  const Floats highest = hn::Set(d, std::numeric_limits<T>::max());
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // Here Min passes its second operand's NaN on, and that converts to the lowest int.
  if constexpr (std::is_unsigned_v<T>) {
    using Ints = hn::Vec<hn::ScalableTag<std::int32_t>>;
#if HWY_TARGET == HWY_AVX2
    return Ints{_mm256_cvtps_epi32(_mm256_min_ps(highest.raw, values.raw))};
#else
    return Ints{_mm512_cvtps_epi32(_mm512_min_ps(highest.raw, values.raw))};
#endif
  }
#endif
  const Floats numbers = hn::IfThenElseZero(hn::Eq(values, values), values);
  return hn::NearestInt(hn::Clamp(numbers, hn::Set(d, std::numeric_limits<T>::min()), highest));
}

// Stores four vectors that follow each other, which x86 packs in fewer steps than one at a time.
template <class T>
HWY_INLINE void store_four(const Floats* values, T* to) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    const auto pair = [&](int i) HWY_ATTR {
      return _mm256_packs_epi32(rounded_for<T>(values[i]).raw, rounded_for<T>(values[i + 1]).raw);
    };
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return _mm256_storeu_si256(
        reinterpret_cast<__m256i*>(to),
        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(pair(0), pair(2)), order));
  }
#elif HWY_TARGET == HWY_AVX3
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    const auto pair = [&](int i) HWY_ATTR {
      return _mm512_packs_epi32(rounded_for<T>(values[i]).raw, rounded_for<T>(values[i + 1]).raw);
    };
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm512_storeu_si512(
        to, _mm512_permutexvar_epi32(order, _mm512_packus_epi16(pair(0), pair(2))));
  }
#endif
  const hn::Rebind<T, hn::ScalableTag<float>> narrow;
  for (int i = 0; i < 4; ++i) {
    hn::StoreU(hn::DemoteTo(narrow, rounded_for<T>(values[i])), narrow, to + i * full_lanes<float>);
  }
}

// The same for two vectors of int16, which saturate.
HWY_INLINE void store_two(const hn::Vec<hn::ScalableTag<std::int16_t>>* values, std::uint8_t* to) {
#if HWY_TARGET == HWY_AVX2
  const __m256i packed = _mm256_packus_epi16(values[0].raw, values[1].raw);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_permute4x64_epi64(packed, 0xD8));
#else
  const hn::Rebind<std::uint8_t, hn::ScalableTag<std::int16_t>> narrow;
  for (int i = 0; i < 2; ++i)
    hn::StoreU(hn::DemoteTo(narrow, values[i]), narrow, to + i * full_lanes<std::int16_t>);
#endif
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
