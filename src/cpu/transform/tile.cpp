#include "cpu/transform/tile.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/choice.hpp"
#include "cpu/transform/patches.hpp"

namespace tilewise::cpu {
namespace {

using portable::Split;
using portable::Verdict;
namespace splits = portable::splits;

constexpr std::int64_t max_samples = 32;
constexpr double short_sum_cycles = 200;

constexpr double doubted_round_cost = 1.3;  // Over that of one which passes.

// What a second round costs, and what is left of the error, over those of the first.
template <class Out>
constexpr double second_round_cost = sizeof(Out) == 4 ? 2.2 : 3.5;
template <class Out>
constexpr double second_round_error = sizeof(Out) == 4 ? 0x1p-29 : 0x1p-18;

// Errors gather at a frequency only as far as the pixels do, so a flat spectrum takes little of a
// mask's gain. `peak` is the largest part of the pixels' spectrum.
double gain_on(double gain, double norm, double peak, double squares) {
  return std::min(gain, norm * peak / std::sqrt(squares));
}

// Points that fill a rectangle evenly, however many are taken (Roberts' R2 sequence).
Size sample_of(const Rect& rect, std::uint32_t index) {
  const auto along = [index](std::int64_t side, std::uint32_t step) {
    return side * std::uint32_t{index * step + 0x80000000} >> 32;
  };
  return {along(rect.rows, 0xC13FA9A9), along(rect.cols, 0x91E10DA5)};
}

}  // namespace

template <class Out, class Real>
Tile<Out, Real>::Tile(const Round<Real>& round, bool is_of_bank)
    : round_(round),
      problem_(round.problem),
      length_(2 * round.plan.points),
      keeps_spectrum_(is_of_bank && round.splits.size() == 1),
      pixels_(round.problem, round.plan),
      sums_(length_, 1),
      spare_(is_of_bank || round.splits.size() > 1 ? length_ : 0, 2),
      variances_(problem_.metric == Metric::product ? 0 : round.plan.outputs.tile_pixels() + slack),
      means_(problem_.metric == Metric::ssd
                 ? (round.plan.outputs.tile_pixels() + slack) * (sizeof(Out) / 4)
                 : 0) {}

template <class Out, class Real>
Windows<Real> Tile<Out, Real>::windows() const {
  const auto [rows, cols] = round_.plan.outputs.tile;
  if (problem_.metric != Metric::ssd) return {{variances_.data(), rows, cols}, {}, {}};
  return {{variances_.data(), rows, cols},
          {means_.data(), rows, cols},
          {sizeof(Out) == 8 ? &means_[rows * cols + slack] : nullptr, rows, cols}};
}

template <class Out, class Real>
void Tile<Out, Real>::load(std::int64_t item, const Rect& outputs) {
  pixels_.load(item, outputs);
  largest_pixel_.reset();
  was_transformed_ = false;
}

// The error is guessed on the low side, so that no transform is skipped which would have stood.
template <class Out, class Real>
auto Tile<Out, Real>::foresee(const Mask<Out, Real>& mask) -> Forecast {
  const portable::MaskMeasures& measures = mask.measures;
  const bool is_product = problem_.metric == Metric::product;
  if (!largest_pixel_)
    largest_pixel_ = is_product ? largest_of(pixels_.plane().data, pixels_.area()) : 0;
  const auto [sum, squares] = pixels_.totals();
  const Measures tile{.squares = static_cast<Real>(squares),
                      .largest_sum = static_cast<Real>(*largest_pixel_ * measures.cap)};
  const double gain = gain_on(mask.gains[0], measures.norm, std::abs(sum) / 2, squares);
  Forecast forecast{round_.promise.error_of(tile, measures.norm, gain)};
  const double threshold = Verdict::of(round_.promise, forecast.error, tile, measures, 0).threshold;

  const auto needed = [&](double support) {
    if (is_product) return support;
    if (problem_.metric == Metric::zncc) return support * support;
    return measures.root_spread * (2 * support - measures.root_spread);
  };
  const double* const mean = problem_.metric == Metric::ssd ? &measures.pivot : nullptr;
  // Even if all their terms are needed, they take a small part of the tile's time.
  const auto samples = std::clamp<std::int64_t>(
      std::llround(round_.plan.tile_cycles /
                   static_cast<double>(4000 + 4 * problem_.masks.pixels())),
      4, max_samples);
  // Direct sums come in patches, which also hold outputs that are in no doubt.
  const double share = 3.0 / static_cast<double>(samples);
  for (std::uint32_t i = 0; i < samples; ++i) {
    const Size output = sample_of(pixels_.outputs(), i);
    const double found = is_product ? pixels_.support_at(output, mask.weights, threshold)
                                    : pixels_.spread_at(output, mean, needed(threshold));
    if (found == 0 || found >= needed(threshold)) continue;
    forecast.doubted = std::min(forecast.doubted + share, 1.0);
    if (found < needed(threshold * second_round_error<Out>))
      forecast.doubted_twice = std::min(forecast.doubted_twice + share, 1.0);
  }
  return forecast;
}

template <class Out, class Real>
const Real* Tile<Out, Real>::line_of(const Split& split) {
  const Out* const pixels = pixels_.plane().data;
  if constexpr (std::is_same_v<Out, Real>) {
    squares_ = pixels_.totals().squares;
    if (problem_.metric == Metric::product && split.split == splits::none) return pixels;
  }
  Real* const line = split.split == splits::none ? sums_.data() : spare_.data();
  squares_ = join_parts(
      {1, pixels_.area()},
      [&](const Rect& part) {
        conversions<Out, Real>().prepare(pixels + part.left, part.cols, pixels_.pivot(), split,
                                         line + part.left);
        return conversions<Real, Real>().total(line + part.left, part.cols, 0).squares;
      },
      std::plus());
  std::fill(line + pixels_.area(), line + length_, 0);
  return line;
}

// Leaves the sums, and gives their error.
template <class Out, class Real>
double Tile<Out, Real>::transform(const Mask<Out, Real>& mask, double first_error) {
  const Fourier<Real>& fourier = *round_.fourier;
  if (!std::exchange(was_transformed_, true)) {
    if (problem_.metric != Metric::product) measure_windows(pixels_.plane(), window(), windows());
    if (keeps_spectrum_) peak_ = fourier.transform(line_of({}), spare_.data());
  }
  double error = 0;
  for (std::size_t k = 0; k < round_.splits.size(); ++k) {
    const Split split = Split::of(round_.splits[k], mask.measures, first_error);
    Real* const sums = split.split == splits::none ? sums_.data() : spare_.data();
    if (keeps_spectrum_) {
      fourier.correlate_spectra(spare_.data(), mask.spectra, sums);
    } else {
      peak_ = fourier.correlate(line_of(split), mask.spectra + k * length_, sums);
    }
    const Measures tile{.squares = static_cast<Real>(squares_),
                        .largest_sum = largest_of(sums, length_)};
    const double norm = split.norm(mask.measures, static_cast<double>(problem_.masks.pixels()));
    const double gain = gain_on(mask.gains[k], norm, peak_, squares_);
    error = split.total_error(round_.promise.error_of(tile, norm, gain), error);
    if (split.split == splits::none) break;
    for_each_part({1, length_}, [&](const Rect& part, std::int64_t) {
      conversions<Out, Real>().add_split(split, sums + part.left, part.cols, &sums_[part.left]);
    });
  }
  return error;
}

template <class Out, class Real>
bool Tile<Out, Real>::deliver_sums(const Mask<Out, Real>& mask, double error,
                                   const Plane<Out>& out) {
  const portable::Promise& promise = round_.promise;
  const Plane<const Real> sums{sums_.data(), out.rows, out.cols, round_.plan.tile.cols};
  const auto deliver = [&](double zero) {
    return join_parts(
        out.size(),
        [&](const Rect& part) {
          return conversions<Out, Real>().deliver(sums.part(part), promise.is_whole != 0,
                                                  static_cast<Real>(zero), out.part(part));
        },
        smaller<Real, Real>);
  };
  const double capped = pixels_.capped(mask.measures);
  const auto judge = [&](const Measures& tile) {
    return Verdict::of(promise, error, tile, mask.measures, capped);
  };
  const Verdict verdict = judge({.least_support = deliver(0)});
  if (verdict.passes) return false;

  // Each further measure costs a pass, so it waits until it is needed.
  const double level = 2 * verdict.threshold / capped;
  const Rect core = pixels_.core();
  const bool is_core_safe =
      core.rows * core.cols > 0 &&
      level * level * static_cast<double>(pixels_.area()) < pixels_.totals().squares &&
      judge({.level = static_cast<Out>(level),
             .dimness = static_cast<Real>(pixels_.most_dimness(level)),
             .least_support = 0})
          .passes;
  if (is_core_safe && core == Rect{0, 0, out.rows, out.cols}) return false;
  if (judge({.least_pixel = pixels_.least_lit()}).has_no_small_terms) {
    deliver(error);
    return false;
  }

  mark_beyond(sums, verdict.threshold, std::numeric_limits<Real>::max(), doubts_);
  if (is_core_safe) doubts_.remove(core);
  if (pixels_.spoilt() != nullptr) doubts_.remove(*pixels_.spoilt());
  mark_beyond(pixels_.plane(), 0, 0, lit_);
  lit_.spread(window(), out.size());
  doubts_.keep_only(lit_);
  lit_.invert();
  lit_.fill<Out>(out, 0);
  pixels_.probe(mask.weights, verdict.threshold, doubts_);
  if (static_cast<double>(doubts_.count()) * short_sum_cycles < round_.plan.tile_cycles) {
    pixels_.settle_short_sums(mask.weights, verdict.threshold, doubts_, out);
  }
  return doubts_.count() > 0;
}

template <class Out, class Real>
bool Tile<Out, Real>::deliver_scores(const Mask<Out, Real>& mask, double error,
                                     const Plane<Out>& out) {
  if (std::isnan(error)) {
    doubt_all();  // The variances may be out of range as well.
    return true;
  }
  const Plane<Real> sums{sums_.data(), out.rows, out.cols, round_.plan.tile.cols};
  const Scoring<Real> scoring{windows(),
                              mask.measures,
                              round_.promise,
                              Verdict::of(round_.promise, error, Measures{}, mask.measures, 0),
                              static_cast<double>(problem_.masks.pixels()),
                              problem_.skips_flat};
  const auto score = [&](const Rect& part) {
    return conversions<Out, Real>().score(scoring, part, sums, out);
  };
  if (!join_parts(out.size(), score, std::logical_or())) return false;
  mark_beyond<Real>({sums.data, sums.rows, sums.cols, sums.pitch}, 0, 0, doubts_);
  if (pixels_.spoilt() != nullptr) doubts_.remove(*pixels_.spoilt());
  return true;
}

template <class Out, class Real>
void Tile<Out, Real>::doubt_all() {
  doubts_.reset({pixels_.outputs().rows, pixels_.outputs().cols});
  doubts_.invert();
  if (pixels_.spoilt() != nullptr) doubts_.remove(*pixels_.spoilt());
}

template <class Out, class Real>
std::optional<double> Tile<Out, Real>::solve(const Mask<Out, Real>& mask, Out* result,
                                             double first_error) {
  constexpr Out not_a_number = std::numeric_limits<Out>::quiet_NaN();
  const Plane<Out> out =
      Plane<Out>{result, problem_.result.rows, problem_.result.cols}.part(pixels_.outputs());
  if (!mask.is_finite) {
    for (std::int64_t y = 0; y < out.rows; ++y) std::fill_n(out.row(y), out.cols, not_a_number);
    return std::nullopt;
  }

  // The cycles of each way on from here. Splits cannot mend a scale that is out of range.
  const Forecast forecast = round_.is_first ? foresee(mask) : Forecast{};
  const double all_direct = cycles_to_patch(problem_, out.size());
  const bool is_last = round_.is_last || (sizeof(Out) == 8 && std::isnan(forecast.error));
  const double second = is_last ? never
                                : second_round_cost<Out> * round_.plan.tile_cycles +
                                      forecast.doubted_twice * all_direct;
  const double first = doubted_round_cost * round_.plan.tile_cycles +
                       std::min(forecast.doubted * all_direct, second);

  bool has_doubts = true;
  if (forecast.doubted == 0 || first < std::min(second, all_direct)) {
    const double error = transform(mask, first_error);
    has_doubts = problem_.metric == Metric::product ? deliver_sums(mask, error, out)
                                                    : deliver_scores(mask, error, out);
    if (has_doubts && second < cycles_to_patch(problem_, doubts_)) return error;
  } else {
    if (second < all_direct) return 3 * forecast.error;
    doubt_all();
  }
  if (has_doubts) sum_patches(pixels_.alone(mask.offset), doubts_, out);
  if (pixels_.spoilt() != nullptr) pixels_.spoilt()->fill(out, not_a_number);
  return std::nullopt;
}

template class Tile<float, float>;
template class Tile<float, double>;
template class Tile<double, double>;

}  // namespace tilewise::cpu
