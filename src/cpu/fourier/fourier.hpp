// Correlation of two real lines by Fourier transforms of half their length.
//
// A line of 2N values is a polynomial modulo x^2N + 1. Its first half plus i times its second is
// the same polynomial modulo x^N - i, which loses nothing, so a line is transformed as it lies.
// Each level splits blocks modulo x^n - r into parts modulo the factors of that, with the same
// twiddles throughout a block. The spectrum stays in the order that this leaves.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/fourier/butterflies.hpp"

namespace tilewise::cpu {

// N is this times 1, 3, 5 or 7, times a power of two.
constexpr std::int64_t min_points = 256;

// Lines are aligned as Scratch is, and an output may be the first input. Threads share a long line,
// and change no bit.
template <class Real>
class Fourier {
 public:
  explicit Fourier(std::int64_t points);

  // The same, but each thread keeps the small ones that it has made.
  static std::shared_ptr<const Fourier> of(std::int64_t points);

  // Gives the largest real or imaginary part of the line's spectrum, as `correlate` does.
  Real transform(const Real* line, Real* spectrum) const {
    return run({line, spectrum, nullptr, spectrum});
  }

  // sums[k] = N Σ mask[j] line[k + j], where the line repeats with its sign changed.
  Real correlate(const Real* line, const Real* mask_spectrum, Real* sums) const {
    return run({line, sums, mask_spectrum, sums});
  }

  // The same bits, from the line's spectrum.
  void correlate_spectra(const Real* spectrum, const Real* mask_spectrum, Real* sums) const {
    run({nullptr, spectrum, mask_spectrum, sums});
  }

 private:
  struct Job {
    const Real* line;  // If there is one, it is transformed into `out`.
    const Real* spectrum;
    const Real* mask;  // If there is one, the product is transformed back into `out`.
    Real* out;
  };

  struct Level {
    int radix;
    std::int64_t block;
    std::vector<portable::Complex<Real>> twiddles;
  };

  Real run(const Job& job) const;
  Real run_block(const Job& job, std::size_t level, std::int64_t start) const;
  Real run_cached(const Job& job, std::size_t level, std::int64_t start) const;
  void pass(const Job& job, int sign, std::size_t level, std::int64_t start, std::int64_t blocks,
            std::int64_t length) const;

  const Butterflies<Real>& steps_;
  std::int64_t points_;
  std::vector<Level> levels_;  // The last goes across the lanes.
  std::vector<Real> square_;
};

}  // namespace tilewise::cpu
