#include "cpu/fourier/fourier.hpp"

#include <algorithm>
#include <bit>
#include <complex>
#include <map>
#include <numbers>
#include <type_traits>

#include "core/parallel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"

namespace tilewise::cpu {
namespace {

using portable::backwards;
using portable::Complex;
using portable::forwards;

// Blocks of at most these many bytes take all their levels in turn in the first-level cache, and
// belong to one thread.
constexpr std::int64_t cached_bytes = 16 << 10;
constexpr std::int64_t own_bytes = 256 << 10;

constexpr std::int64_t shared_length = 512;  // Of the parts of a larger block, for one thread.
constexpr std::int64_t max_kept_points = 1 << 16;

// exp(2πi step / period), as a coarse root turned by a fine one. The fine ones are kept less 1, so
// that their rounding does not count.
template <class Real>
class Roots {
 public:
  explicit Roots(std::int64_t period)
      : period_(period),
        fine_bits_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(period))) / 2) {
    const auto root = [period](std::int64_t step, Wide less) {
      // Quarter turns come off exactly. On Windows long double rounds to 53 bits, and its sine is
      // far off for larger angles.
      const std::int64_t quarters = (8 * step + period) / (2 * period);
      const std::int64_t rest = 4 * step - quarters * period;
      auto exact = std::polar(Wide{1}, std::numbers::pi_v<Wide> / 2 * rest / period);
      for (std::int64_t turn = 0; turn < quarters; ++turn) exact = {-exact.imag(), exact.real()};
      exact -= less;
      return Complex<double>{static_cast<double>(exact.real()), static_cast<double>(exact.imag())};
    };
    const std::int64_t fine_steps = std::int64_t{1} << fine_bits_;
    for (std::int64_t step = 0; step < fine_steps; ++step) fine_.push_back(root(step, 1));
    for (std::int64_t step = 0; step < period; step += fine_steps) coarse_.push_back(root(step, 0));
  }

  Complex<Real> operator()(std::int64_t step) const {
    step %= period_;
    if (step < 0) step += period_;
    const Complex<double>& coarse = coarse_[step >> fine_bits_];
    const Complex<double> root = coarse + coarse.times(fine_[step & (fine_.size() - 1)]);
    return {static_cast<Real>(root.re), static_cast<Real>(root.im)};
  }

 private:
  using Wide = std::conditional_t<sizeof(Real) == 4, double, long double>;

  std::int64_t period_;
  int fine_bits_;
  std::vector<Complex<double>> coarse_;
  std::vector<Complex<double>> fine_;
};

// Outermost first. A radix over 4 reads more lines than a set of the cache holds, unless its whole
// block fits there.
std::vector<int> radices_of(std::int64_t points, int lanes, std::int64_t point_bytes) {
  std::vector<int> radices;
  std::int64_t block = 1;
  const auto add = [&](std::int64_t radix) {
    if (radix > 1) radices.insert(radices.begin(), static_cast<int>(radix));
    block *= radix;
  };
  radices.push_back(lanes);
  block = lanes;
  add(lanes);
  add(points >> std::countr_zero(static_cast<std::uint64_t>(points)));
  while (block < points) {
    const int bits = std::countr_zero(static_cast<std::uint64_t>(points / block));
    const bool eight_fits = 8 * block * point_bytes <= 2 * cached_bytes;
    add(bits % 2 == 0 ? 4 : bits >= 3 && eight_fits ? 8 : 2);
  }
  return radices;
}

}  // namespace

template <class Real>
Fourier<Real>::Fourier(std::int64_t points) : steps_(butterflies<Real>()), points_(points) {
  const auto lanes = static_cast<int>(lane_count(dtype_of<Real>()));
  const std::int64_t period = 4 * points;
  const Roots<Real> root(period);
  std::vector<std::int64_t> angles{1};  // Of one root of each block's modulus.
  std::int64_t block = points;
  const std::vector<int> radices = radices_of(points, lanes, 2 * sizeof(Real));
  for (const int radix : radices) {
    const std::int64_t stride = block / radix;
    const bool is_last = levels_.size() + 1 == radices.size();
    Level& level = levels_.emplace_back(radix, is_last ? block * lanes : block);
    level.twiddles.resize(angles.size() * (radix - 1));
    parallel_for(std::ssize(angles), 5.0 * radix, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        for (int j = 1; j < radix; ++j)
          level.twiddles[i * (radix - 1) + j - 1] = root(angles[i] * stride * j);
      }
    });
    // How the vectors of a square differ is the same in all squares.
    if (stride > lanes) {
      std::vector<std::int64_t> parts;
      parts.reserve(angles.size() * radix);
      for (const std::int64_t angle : angles) {
        for (int k = 0; k < radix; ++k) parts.push_back(angle - k * (period / block));
      }
      angles = std::move(parts);
    }
    block = stride;
  }
  const int area = lanes * lanes;
  square_.resize(2 * std::size_t(area));
  for (int i = 0; i < area; ++i) {
    const Complex<Real> twiddle = root(-(period / area) * (i / lanes) * (i % lanes));
    square_[i] = twiddle.re;
    square_[area + i] = twiddle.im;
  }
}

template <class Real>
std::shared_ptr<const Fourier<Real>> Fourier<Real>::of(std::int64_t points) {
  thread_local std::map<std::int64_t, std::shared_ptr<const Fourier>> kept;
  if (kept.contains(points)) return kept[points];
  auto made = std::make_shared<const Fourier>(points);
  if (points <= max_kept_points) kept[points] = made;
  return made;
}

template <class Real>
void Fourier<Real>::pass(const Job& job, int sign, std::size_t level, std::int64_t start,
                         std::int64_t blocks, std::int64_t length) const {
  const auto& [radix, block, twiddles] = levels_[level];
  const Real* const from = sign == forwards && level == 0 ? job.line : job.out;
  (sign == forwards ? steps_.forwards : steps_.backwards)[radix](
      {from + start, job.out + start, points_, blocks, &twiddles[start / block * (radix - 1)]},
      block / radix, length);
}

template <class Real>
Real Fourier<Real>::run_cached(const Job& job, std::size_t level, std::int64_t start) const {
  const std::int64_t size = levels_[level].block;
  const std::size_t last = levels_.size() - 1;
  const auto whole_pass = [&](int sign, std::size_t i) {
    pass(job, sign, i, start, size / levels_[i].block, levels_[i].block / levels_[i].radix);
  };
  const auto& [lanes, area, twiddles] = levels_[last];
  const Step<Real> squares{job.spectrum + start, job.out + start, points_, size / area,
                           twiddles.data() + start / area * (lanes - 1)};
  Real peak = 0;
  if (job.line != nullptr) {
    for (std::size_t i = level; i < last; ++i) whole_pass(forwards, i);
    peak = steps_.lanes_forwards(squares, square_.data());
  }
  if (job.mask == nullptr) return peak;
  steps_.lanes_backwards(squares, square_.data(), job.mask + start);
  for (std::size_t i = last; i-- > level;) whole_pass(backwards, i);
  return peak;
}

template <class Real>
Real Fourier<Real>::run_block(const Job& job, std::size_t level, std::int64_t start) const {
  const std::int64_t block = levels_[level].block;
  if (2 * block * std::int64_t{sizeof(Real)} <= cached_bytes) return run_cached(job, level, start);
  const std::int64_t stride = block / levels_[level].radix;
  if (job.line != nullptr) pass(job, forwards, level, start, 1, stride);
  Real peak = 0;
  for (std::int64_t part = 0; part < block; part += stride) {
    peak = std::max(peak, run_block(job, level + 1, start + part));
  }
  if (job.mask != nullptr) pass(job, backwards, level, start, 1, stride);
  return peak;
}

template <class Real>
Real Fourier<Real>::run(const Job& job) const {
  const auto shared_pass = [&](int sign, std::size_t level) {
    const std::int64_t block = levels_[level].block;
    const std::int64_t runs = block / levels_[level].radix / shared_length;
    parallel_for(points_ / block * runs, shared_length, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t count = 0; begin < end; begin += count) {
        count = std::min(end - begin, runs - begin % runs);
        pass(job, sign, level, begin / runs * block + begin % runs * shared_length, 1,
             count * shared_length);
      }
    });
  };
  std::size_t own = 0;
  while (2 * levels_[own].block * std::int64_t{sizeof(Real)} > own_bytes) ++own;
  const std::int64_t block = levels_[own].block;
  for (std::size_t i = 0; i < own && job.line != nullptr; ++i) shared_pass(forwards, i);
  const Scratch<Real> peaks(points_ / block);
  parallel_for(points_ / block, 2.0 * static_cast<double>(block),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t i = begin; i < end; ++i)
                   peaks[i] = run_block(job, own, i * block);
               });
  for (std::size_t i = own; i > 0 && job.mask != nullptr; --i) shared_pass(backwards, i - 1);
  return *std::max_element(peaks.data(), peaks.data() + points_ / block);
}

template class Fourier<float>;
template class Fourier<double>;

}  // namespace tilewise::cpu
