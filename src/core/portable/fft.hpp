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

// cos(2π step / 128)
constexpr double cosine_of(int step) {
  constexpr double quarter[] = {1.0,
                                0.99879545620517239271,
                                0.99518472667219688624,
                                0.98917650996478097345,
                                0.98078528040323044913,
                                0.97003125319454399260,
                                0.95694033573220886494,
                                0.94154406518302077841,
                                0.92387953251128675613,
                                0.90398929312344333159,
                                0.88192126434835502971,
                                0.85772861000027206990,
                                0.83146961230254523708,
                                0.80320753148064490981,
                                0.77301045336273696081,
                                0.74095112535495909118,
                                0.70710678118654752440,
                                0.67155895484701840063,
                                0.63439328416364549822,
                                0.59569930449243334347,
                                0.55557023301960222474,
                                0.51410274419322172659,
                                0.47139673682599764856,
                                0.42755509343028209432,
                                0.38268343236508977173,
                                0.33688985339222005069,
                                0.29028467725446236764,
                                0.24298017990326388995,
                                0.19509032201612826785,
                                0.14673047445536175166,
                                0.098017140329560601994,
                                0.049067674327418014255,
                                0.0};
  const int folded = (step & 127) > 64 ? 128 - (step & 127) : step & 127;
  return folded > 32 ? -quarter[64 - folded] : quarter[folded];
}

constexpr double sine_of(int step) { return cosine_of(step - 32); }

// a ± b exp(2πi step / 32). Taking the larger of the cosine and the sine out of the product leaves
// six multiply-adds (Linzer and Feig, 1993).
template <class Real, int step, class Value>
TILEWISE_INLINE void butterfly(const Complex<Value>& a, const Complex<Value>& b,
                               Complex<Value>& sum, Complex<Value>& difference) {
  constexpr double cosine = cosine_of(4 * step);
  constexpr double sine = sine_of(4 * step);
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

// Multiplies value k of 2^bits by exp(-sign 2πi k / 2^(bits + 2)). Before a transform forwards, and
// after one back, that moves each frequency by a quarter of their spacing.
template <class Real, int sign, int bits, int k = 1, class Value>
TILEWISE_INLINE void twist(Complex<Value>* values, int stride) {
  if constexpr (k < 1 << bits) {
    constexpr int step = k << (max_butterfly_bits - bits);
    constexpr Complex<Real> root{static_cast<Real>(cosine_of(step)),
                                 static_cast<Real>(sine_of(step))};
    values[k * stride] = values[k * stride].template times<-sign>(root);
    twist<Real, sign, bits, k + 1>(values, stride);
  }
}

}  // namespace tilewise::portable
