// The steps of a Fourier transform, in the chosen SIMD target. fourier.hpp puts them together.
#pragma once

#include <array>
#include <cstdint>

#include "core/portable/fft.hpp"

namespace tilewise::cpu {

// Complex values whose imaginary parts lie `points` after their real ones. `to` may be `from`.
template <class Real>
struct Step {
  const Real* from;
  Real* to;
  std::int64_t points;
  std::int64_t blocks;
  const portable::Complex<Real>* twiddles;  // For each block, one less than the radix.
};

template <class Real>
struct Butterflies {
  static constexpr int max_radix = 16;

  // A block has as many parts as the radix, of `stride` values each. Twiddles the first `length` of
  // each part and transforms across the parts, or undoes that.
  using AcrossVectors = void (*)(const Step<Real>& step, std::int64_t stride, std::int64_t length);

  std::array<AcrossVectors, max_radix + 1> forwards{};  // By radix.
  std::array<AcrossVectors, max_radix + 1> backwards{};

  // The same where a block is a square of lanes², and its parts are the lanes of each vector. It
  // lies transposed in between, and `square` has twiddles for each lane. The way there gives the
  // largest real or imaginary part. The way back first multiplies with the conjugate of `mask`.
  Real (*lanes_forwards)(const Step<Real>& step, const Real* square) = nullptr;
  void (*lanes_backwards)(const Step<Real>& step, const Real* square, const Real* mask) = nullptr;
};

template <class Real>
const Butterflies<Real>& butterflies();

}  // namespace tilewise::cpu
