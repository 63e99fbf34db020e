// Discrete Fourier transforms of up to 32 values that stay in registers. A value is a number on the
// GPU, and on the CPU a vector with one line in each lane.
#pragma once

#include "core/portable/inlining.hpp"

namespace tilewise::portable {

template <class Value>
struct alignas(sizeof(Value) <= 8 ? 2 * sizeof(Value) : alignof(Value)) Complex {
  Value re;
  Value im;

  TILEWISE_INLINE Complex operator+(const Complex& other) const {
    return {re + other.re, im + other.im};
  }
  TILEWISE_INLINE Complex operator-(const Complex& other) const {
    return {re - other.re, im - other.im};
  }

  // With a `sign` of -1, times the conjugate.
  template <int sign = 1, class Factor>
  [[nodiscard]] TILEWISE_INLINE Complex times(const Complex<Factor>& other) const {
    if constexpr (sign > 0) return {re * other.re - im * other.im, im * other.re + re * other.im};
    return {re * other.re + im * other.im, im * other.re - re * other.im};
  }
};

// The sign of the exponent. Neither direction scales.
inline constexpr int forwards = -1;
inline constexpr int backwards = 1;

inline constexpr int max_butterfly_bits = 5;

// cos(2π step / 32)
constexpr double cosine_of(int step) {
  constexpr double quarter[] = {1.0,
                                0.98078528040323044913,
                                0.92387953251128675613,
                                0.83146961230254523708,
                                0.70710678118654752440,
                                0.55557023301960222474,
                                0.38268343236508977173,
                                0.19509032201612826785,
                                0.0};
  const int folded = (step & 31) > 16 ? 32 - (step & 31) : step & 31;
  return folded > 8 ? -quarter[16 - folded] : quarter[folded];
}

// a ± b exp(2πi step / 32). Taking the larger of the cosine and the sine out of the product leaves
// six multiply-adds (Linzer and Feig, 1993).
template <class Real, int step, class Value>
TILEWISE_INLINE void butterfly(const Complex<Value>& a, const Complex<Value>& b,
                               Complex<Value>& sum, Complex<Value>& difference) {
  constexpr double cosine = cosine_of(step);
  constexpr double sine = cosine_of(step - 8);
  constexpr bool is_steep = sine * sine > cosine * cosine;
  constexpr auto scale = static_cast<Real>(is_steep ? sine : cosine);
  constexpr auto slope = static_cast<Real>(is_steep ? -cosine / sine : sine / cosine);
  Complex<Value> turned = b;
  if constexpr (is_steep) turned = {-b.im, b.re};
  if constexpr (slope != 0) turned = {turned.re - slope * turned.im, turned.im + slope * turned.re};
  sum = {a.re + scale * turned.re, a.im + scale * turned.im};
  difference = {a.re - scale * turned.re, a.im - scale * turned.im};
}

template <class Real, int sign, int half, int k = 0, class Value>
TILEWISE_INLINE void join_halves(const Complex<Value>* even, const Complex<Value>* odd,
                                 Complex<Value>* out, int out_stride) {
  butterfly<Real, sign * k * 16 / half>(even[k], odd[k], out[k * out_stride],
                                        out[(k + half) * out_stride]);
  if constexpr (k + 1 < half) join_halves<Real, sign, half, k + 1>(even, odd, out, out_stride);
}

// Transforms 2^bits values, in natural order on both sides. `out` may be `in`.
template <class Real, int sign, int bits, class Value>
TILEWISE_INLINE void transform(const Complex<Value>* in, int in_stride, Complex<Value>* out,
                               int out_stride) {
  static_assert(bits <= max_butterfly_bits);
  if constexpr (bits == 0) {
    *out = *in;
  } else {
    constexpr int half = 1 << (bits - 1);
    Complex<Value> even[half];
    Complex<Value> odd[half];
    transform<Real, sign, bits - 1>(in, 2 * in_stride, even, 1);
    transform<Real, sign, bits - 1>(in + in_stride, 2 * in_stride, odd, 1);
    join_halves<Real, sign, half>(even, odd, out, out_stride);
  }
}

}  // namespace tilewise::portable
