// From the type that a kernel computes in to that of its result.
#pragma once

#include "cuda/device/elements.cuh"

namespace tilewise::device {

// A float that then rounds to a narrower type as the double itself would: if it is inexact, its
// last bit is set.
TILEWISE_DEVICE float sticky(double value) {
  const auto near = static_cast<float>(value);
  const unsigned bits = bits_of(near);
  if (near == value || near != near || bits % 2 == 1) return near;
  return float_from_bits(fabs(near) > fabs(value) ? bits - 1 : bits + 1);
}
TILEWISE_DEVICE float sticky(float value) { return value; }

// Half to even. Integers saturate, and NaN becomes 0.
template <class To, class Real>
TILEWISE_DEVICE To rounded(Real value) {
  if constexpr (is_same<To, Real> || is_real<To>) {
    return static_cast<To>(value);
  } else if constexpr (is_same<To, Boolean>) {
    return {value != 0 && value == value};
  } else if constexpr (is_same<To, Float16>) {
    return {half_from_float(sticky(value))};
  } else if constexpr (is_same<To, BFloat16>) {
    return {bfloat_from_float(sticky(value))};
  } else {
    constexpr bool is_signed = static_cast<To>(-1) < 0;
    constexpr auto highest = static_cast<To>(~0ULL >> (64 - 8 * sizeof(To) + is_signed));
    constexpr auto lowest = static_cast<Real>(is_signed ? -highest - 1 : 0);
    if (is_signed && value != value) return 0;
    const Real near = fmax(value, lowest);  // It drops a NaN.
    if constexpr (is_same<Real, float>) {
      // Floats around 1.5 * 2^23 are spaced by 1, and the adders are quicker than a conversion.
      return static_cast<To>(bits_of(fmin(near, Real{highest}) + 0x1.8p23F));
    } else {
      return near >= static_cast<Real>(highest) ? highest : static_cast<To>(rint(near));
    }
  }
}

// `width` neighbours, as they lie in memory.
template <class To, int width, class Real>
TILEWISE_DEVICE Pack<To, width> rounded_pack(const Real* values) {
  To each[width];
  TILEWISE_UNROLL
  for (int i = 0; i < width; ++i) each[i] = rounded<To>(values[i]);
  return gather_pack<width>(each);
}

// Stores registers to a row that is aligned to `width` elements.
template <int width, class To, class Real, int count>
TILEWISE_DEVICE void store_rounded(To* row, const Real (&values)[count]) {
  constexpr int in_packs = count / width * width;
  TILEWISE_UNROLL
  for (int col = 0; col < in_packs; col += width) {
    store_pack(row + col, rounded_pack<To, width>(values + col));
  }
  TILEWISE_UNROLL
  for (int col = in_packs; col < count; ++col) row[col] = rounded<To>(values[col]);
}

}  // namespace tilewise::device
