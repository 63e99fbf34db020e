// When the result of a transform may stand.
//
// A transform spreads its rounding errors over a whole tile, while each output is promised a bound
// in its own terms. So every output has a support, a number to which its allowed error is
// proportional, and every tile a threshold, from an estimate of its largest error. An output whose
// support is under the threshold is in doubt, and is computed again more precisely.
//
// The support of a sum of products is Σ |terms|, of which there are three lower bounds, each dearer
// than the one before: the sum's own size, what the tile's dim pixels can leave of the mask, and a
// few of the terms themselves.
#pragma once

#include "core/portable/arithmetic.hpp"
#include "core/portable/codes.hpp"
#include "core/portable/scores.hpp"

namespace tilewise::portable {

template <class Real>
inline constexpr double round_off = sizeof(Real) == 4 ? 0x1p-24 : 0x1p-53;

inline constexpr double unlimited = 0x1.fffffffffffffp1023;

template <class Real>
inline constexpr auto greatest = static_cast<Real>(sizeof(Real) == 4 ? 0x1.fffffep127 : unlimited);

struct Range {
  int begin = 0;
  int end = 0;

  [[nodiscard]] constexpr int size() const { return end - begin; }
  [[nodiscard]] constexpr bool has(int index) const {
    return static_cast<unsigned>(index - begin) < static_cast<unsigned>(size());
  }
};

// The weights along one axis that meet pixels and not zero padding, for a window that starts at
// pixel `start`.
constexpr Range weights_inside(Long start, int weights, int pixels) {
  const Long begin = smaller(larger(-start, Long{0}), Long{weights});
  return {static_cast<int>(begin),
          static_cast<int>(larger(smaller(pixels - start, Long{weights}), begin))};
}

// Two ranges of weights, of which every window along an axis meets at least one in full.
struct Rims {
  Range first;
  Range last;

  static constexpr Rims of(int padding, int outputs, int weights, int pixels) {
    const Range first = weights_inside(-padding, weights, pixels);
    const Range last = weights_inside(Long{outputs} - 1 - padding, weights, pixels);
    if (weights <= pixels) return {first, last};
    // No window is whole, but each has what those on either side of it share.
    const Range middle = weights_inside(Long{outputs} / 2 - padding, weights, pixels);
    return {{first.begin, larger(middle.end, first.begin)},
            {smaller(middle.begin, last.end), last.end}};
  }
};

// The weights that are transformed: a mask as it is, or a template with mean 0 and norm 1.
struct MaskMeasures {
  double pivot = 0;  // Its sum with `offset` is the template's mean.
  double offset = 0;
  double scale = 1;
  double root_spread = 0;  // Of the template.
  double norm = 0;         // √Σ weight²
  double least = 0;        // Of the |weights| that are not 0.
  double cap = 0;

  // The least Σ min(|weight|, cap) that meets pixels, where zero padding [1][.] cuts a window's
  // rows and [.][1] its columns.
  double capped[2][2] = {};

  [[nodiscard]] double weight_of(double value) const { return (value - pivot - offset) * scale; }
};

// `team.sum` and `team.least` reduce over threads, and `for_each(body)` calls `body(i, j, value)`
// for this thread's share of the mask. Their calls never depend on the values.
template <class Real = double, class Team, class ForEach>
MaskMeasures measure_mask(const Team& team, const ForEach& for_each, const Rims& down,
                          const Rims& across) {
  Real sizes = 0;
  double squares = 0;
  Real least = greatest<Real>;
  for_each([&](int, int, Real value) {
    sizes += fabs(value);
    squares += double{value} * value;
    least = value == 0 ? least : min(least, fabs(value));
  });
  squares = team.sum(squares);
  sizes = team.sum(sizes);
  MaskMeasures mask{.norm = sqrt(squares), .least = team.least(least)};
  // About the median of normal weights, and of the large ones in a peaked mask.
  const auto cap = static_cast<Real>(squares > 0 ? 0.65 * squares / sizes : 0);
  mask.cap = cap;

  Real parts[3][3] = {};
  for_each([&](int i, int j, Real value) {
    const Real capped = min(fabs(value), cap);
    const Real in_cols[] = {capped, across.first.has(j) ? capped : 0,
                            across.last.has(j) ? capped : 0};
    for (int part = 0; part < 3; ++part) {
      parts[0][part] += in_cols[part];
      if (down.first.has(i)) parts[1][part] += in_cols[part];
      if (down.last.has(i)) parts[2][part] += in_cols[part];
    }
  });
  const auto sum = [&](int rows, int cols) { return team.sum(parts[rows][cols]); };
  mask.capped[0][0] = sum(0, 0);
  mask.capped[0][1] = min(sum(0, 1), sum(0, 2));
  mask.capped[1][0] = min(sum(1, 0), sum(2, 0));
  mask.capped[1][1] = min(min(sum(1, 1), sum(1, 2)), min(sum(2, 1), sum(2, 2)));
  return mask;
}

struct Totals {
  double sum = 0;
  double squares = 0;

  Totals operator+(const Totals& other) const { return {sum + other.sum, squares + other.squares}; }
};

// The same for a template of `count` pixels, of which `first` is one. `totals_about(pivot)` sums
// the pixels less a pivot.
template <class TotalsAbout>
MaskMeasures measure_template(const TotalsAbout& totals_about, double first, double count) {
  MaskMeasures mask{.pivot = first + totals_about(first).sum / count, .norm = 1};
  const Totals rest = totals_about(mask.pivot);
  mask.offset = rest.sum / count;
  mask.root_spread = sqrt(max(rest.squares - count * mask.offset * mask.offset, 0.0));
  if (!isfinite(mask.offset)) mask.root_spread = nan("");
  mask.scale = mask.root_spread > 0 ? 1 / mask.root_spread : 0;
  return mask;
}

template <class Team, class ForEach>
MaskMeasures measure_template(const Team& team, const ForEach& for_each, double first,
                              double count) {
  const auto totals_about = [&](double pivot) {
    CarefulSum sum;
    CarefulSum squares;
    for_each([&](int, int, double value) {
      sum.add(value - pivot);
      squares.add(square_of(value - pivot));
    });
    return Totals{team.sum(sum.total()), team.sum(squares.total())};
  };
  return measure_template(totals_about, first, count);
}

// What is known of a tile, or of a part of one. Pixels that are not finite go in as 0, and for the
// centred metrics all less a pivot.
template <class Real>
struct TileMeasures {
  static constexpr Real none = greatest<Real>;

  Real squares = 0;         // Σ pixel²
  Real least_pixel = none;  // Of the |pixels| that are not 0; or 0 if that is not known.
  Real level = none;        // Under which a pixel is dim.
  Real dimness = 0;         // The most Σ (1 - |pixel| / level) over one window's dim pixels.
  Real largest_sum = 0;     // Of all |outputs| of the transform, those that wrap round included.
  Real least_support = none;

  void join(const TileMeasures& other) {
    squares += other.squares;
    least_pixel = smaller(least_pixel, other.least_pixel);
    level = smaller(level, other.level);
    dimness += other.dimness;
    largest_sum = larger(largest_sum, other.largest_sum);
    least_support = smaller(least_support, other.least_support);
  }
};

// What a problem promises, and how it is transformed.
struct Promise {
  int metric = metrics::product;
  int is_whole = 0;      // Whether the results are rounded to whole numbers.
  double tolerance = 0;  // The allowed error, for each unit of support.
  double points = 0;     // Of a tile.
  double growth = 0;     // Of the error with the number of butterflies, from 1 at 2^12 points.

  template <class Result>
  static Promise of(int metric, bool is_whole, Long terms, int tile_bits) {
    // Of the roundings that a sum is allowed, 24 are left for errors that follow its own size.
    double tolerance = static_cast<double>(smaller(terms, 256) + 8 - 24) * round_off<Result>;
    if (is_centred(metric)) {
      tolerance = sizeof(Result) == 4 ? 0.9e-4 : 0.5e-11;
    } else if (is_whole) {
      tolerance /= 2;  // Rounding to a whole number at most doubles an error.
    }
    return {metric, is_whole ? 1 : 0, max(tolerance, 0.0), scalbn(1.0, tile_bits),
            sqrt(larger(tile_bits, 8) / 12.0)};
  }

  // The largest error of a tile's sums, in roundings. Its three parts are errors that spread like
  // noise; those that gather at one frequency, which the mask's `gain` (the largest real or
  // imaginary part of its spectrum) may favour; and those that the last butterflies copy from a
  // large sum to a few others. The worst error in 26,000 tiles of a search over noise, offsets,
  // photographs, stars, lines, steps and waves was 0.74 of this.
  [[nodiscard]] double roundings(double rms, double norm, double gain, double largest_sum) const {
    return growth * (rms * (8 * norm + 7 * gain) + 6 * largest_sum);
  }

  // NaN where `Real` may have overflowed or lost digits.
  template <class Real>
  [[nodiscard]] double error_of(const TileMeasures<Real>& tile, double norm, double gain) const {
    if (tile.squares == 0 && tile.largest_sum == 0 && norm < unlimited) return 0;
    const auto is_safe = [](double size) {
      constexpr double most = sizeof(Real) == 4 ? 0x1p44 : 0x1p480;
      return size > 1 / most && size < most;
    };
    const double rms = sqrt(tile.squares / (2 * points));
    const bool is_zero = gain == 0 && norm == 0 && rms < unlimited;
    if (!is_zero && !(is_safe(rms) && is_safe(norm))) return nan("");
    double count = roundings(rms, norm, gain, tile.largest_sum);
    if (metric != metrics::product) count += 2 * sqrt(double{tile.squares});  // From centring.
    return count * round_off<Real>;
  }

  // The level for pixels of rms 1 at which a tile passes, unless its dim pixels could take away
  // half of the capped weights.
  template <class Real>
  [[nodiscard]] double level_for(const MaskMeasures& mask, double gain, double capped) const {
    return 2 * roundings(1, mask.norm, gain, max(5 * mask.norm, gain)) * round_off<Real> /
           (tolerance * capped);
  }
};

// A support of `TileMeasures::none` says that the transform has no part in the value.
template <class Real>
struct Supported {
  Real value;
  Real support;
};

struct Verdict {
  double error = 0;
  double threshold = 0;  // NaN puts every output in doubt.
  bool passes = false;
  bool passes_inside = false;  // For the windows that no zero padding cuts.

  // Whether any one term would be support enough. A sum in doubt may then stand, and be taken for 0
  // if it is within the error of that.
  bool has_no_small_terms = false;

  template <class Real>
  static Verdict of(const Promise& promise, double error, const TileMeasures<Real>& tile,
                    const MaskMeasures& mask, double capped) {
    Verdict verdict{error, error / promise.tolerance};
    double support = tile.least_support;
    if (promise.metric == metrics::product) {
      if (promise.is_whole != 0 && error < 0.5) return {error, 0, true};
      // |weight · pixel| ≥ level · (min(|weight|, cap) - cap · the pixel's dimness)
      const auto left_of = [&](double weights) {
        return tile.level < tile.none ? tile.level * (weights - mask.cap * tile.dimness) : 0;
      };
      if (left_of(capped) > support) support = left_of(capped);
      verdict.passes_inside = left_of(mask.capped[0][0]) >= verdict.threshold;
      verdict.has_no_small_terms = tile.least_pixel * mask.least >= 2 * verdict.threshold;
    }
    verdict.passes = support >= verdict.threshold;
    return verdict;
  }

  template <class Real>
  [[nodiscard]] bool doubts(const Supported<Real>& output) const {
    return !(output.support >= static_cast<Real>(threshold)) &&
           output.support != TileMeasures<Real>::none;
  }
};

struct ExactDivision {
  template <class Real>
  static Real quotient(Real a, Real b) {
    return a / b;
  }
};

// A score, from the sum of a window's products with the weights. `window` is √Σ (pixel - mean)²,
// where for `ssd` the mean is the template's.
template <int metric, class Result, class Division = ExactDivision, class Real>
Supported<Real> score_of(Real sum, Real window, Real pattern, bool skips_flat, Real tolerance) {
  constexpr Real certain = TileMeasures<Real>::none;
  if constexpr (metric == metrics::zncc) {
    const auto is_measurable = [](Real root) {
      return root > static_cast<Real>(sqrt(least_spread<Result>)) &&
             root < static_cast<Real>(sqrt(greatest_spread<Result>));
    };
    const Real score = clamped_correlation(Division::quotient(sum, window));
    const Real of_flat = !skips_flat && is_measurable(pattern) ? 0 : static_cast<Real>(nan(""));
    const Real otherwise = window == 0 ? of_flat : static_cast<Real>(nan(""));
    const bool is_measured = is_measurable(window) && is_measurable(pattern);
    return {is_measured ? score : otherwise, is_measured ? window : certain};
  } else {
    const Real squares = window * window + pattern * pattern;
    const Real score = squares - 2 * pattern * sum;
    // The two sums of squares have up to 40 roundings of their own.
    const Real support =
        metric == metrics::zssd
            ? squares
            : score - static_cast<Real>(40 * round_off<Result>) / tolerance * squares;
    const bool is_certain = !(pattern > 0 && window >= 0);
    return {score < 0 ? 0 : score, is_certain ? certain : support * (Real{0.5} / pattern)};
  }
}

// Looks at the terms of a sum in doubt, from the mask's middle on, until they support it or too
// many are spent. A sum of few terms is simply computed. Gives whether `sum` may stand.
template <class Real, class Term>
bool probe(Real& sum, Real threshold, const Range& rows, const Range& cols, const Xy<int>& middle,
           int most_terms, const Term& term) {
  constexpr int at_once = 4;  // Their loads overlap.
  const Long terms = Long{rows.size()} * cols.size();
  const int count = static_cast<int>(smaller(terms, Long{most_terms}));
  int i = smaller(larger(middle.y, rows.begin), rows.end - 1);
  int j = smaller(larger(middle.x - at_once / 2, cols.begin), cols.end - 1);
  Real support = 0;
  Real direct = 0;
  for (int done = 0; done < count; done += at_once) {
    for (int k = 0; k < at_once; ++k) {
      const Real value = done + k < count ? term(i, j) : 0;
      support += fabs(value);
      direct += value;
      if (++j < cols.end) continue;
      j = cols.begin;
      if (++i == rows.end) i = rows.begin;
    }
    if (support >= threshold) return true;
    const bool is_hopeless = done >= at_once && 4 * support * count < threshold * done;
    if (is_hopeless && count < terms) return false;
  }
  if (terms > smaller(most_terms, 256)) return false;
  sum = direct;
  return true;
}

// No type is wider than float64, so there a tile in doubt is transformed three more times. Both
// sides are split into a coarse part, of whole steps, and the fine rest. The coarse parts' sums are
// whole steps too, so rounding makes them exact; the other two are a million times smaller, and so
// are their errors.
namespace splits {
inline constexpr int none = 0, coarse_both = 1, fine_pixels = 2, fine_weights = 3;
}

struct Split {
  int split = splits::none;
  double weight_step = 1;
  double pixel_step = 1;

  // `error` is that of the tile's first transform.
  static Split of(int split, const MaskMeasures& mask, double error) {
    if (split == splits::none || !(mask.norm > 0 && mask.norm < unlimited)) return {split};
    const double weight_step = scalbn(1.0, ilogb(mask.norm) - 20);
    const double least = error / weight_step;
    return {split, weight_step, least > 0 && least < unlimited ? scalbn(1.0, ilogb(least) + 4) : 1};
  }

  static double coarse(double value, double step) { return rint(value * (1 / step)) * step; }

  [[nodiscard]] double pixel(double value) const {
    if (split == splits::none) return value;
    return split == splits::fine_pixels ? value - coarse(value, pixel_step)
                                        : coarse(value, pixel_step);
  }

  [[nodiscard]] double weight(double value) const {
    if (split == splits::none || split == splits::fine_pixels) return value;
    return split == splits::fine_weights ? value - coarse(value, weight_step)
                                         : coarse(value, weight_step);
  }

  // No less than the norm of those weights.
  [[nodiscard]] double norm(const MaskMeasures& mask, double terms) const {
    return split == splits::fine_weights ? weight_step * sqrt(terms) : mask.norm;
  }

  // An output and the bound of its error, given those of this transform and of the ones before.
  template <class Earlier>
  [[nodiscard]] double total(double sum, const Earlier& earlier) const {
    if (split == splits::none) return sum;
    return split == splits::coarse_both ? coarse(sum, pixel_step * weight_step) : sum + earlier();
  }

  [[nodiscard]] double total_error(double error, double earlier) const {
    if (split == splits::none) return error;
    if (split != splits::coarse_both) return error + earlier;
    return error < pixel_step * weight_step / 2 ? 0 : nan("");
  }
};

}  // namespace tilewise::portable
