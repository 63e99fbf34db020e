// Into a transform's line and out of it.
#include <cmath>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "cpu/runtime/target.hpp"
#include "cpu/transform/scans.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/transform/conversions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/transform/scans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

template <class Real>
HWY_INLINE Real sum_of(const Vector<Real> (&v)[chains]) {
  return hn::GetLane(
      hn::SumOfLanes(hn::ScalableTag<Real>(), hn::Add(hn::Add(v[0], v[1]), hn::Add(v[2], v[3]))));
}

template <class Out, class Real>
Totals total(const Out* values, std::int64_t count, Real pivot) {
  const hn::ScalableTag<Real> d;
  Vector<Real> sums[chains];
  Vector<Real> squares[chains];
  for (int chain = 0; chain < chains; ++chain) sums[chain] = squares[chain] = hn::Zero(d);
  for_each_vector(values, count, pivot, [&](int chain, auto value) HWY_ATTR {
    value = hn::Sub(value, hn::Set(d, pivot));
    sums[chain] = hn::Add(sums[chain], value);
    squares[chain] = hn::MulAdd(value, value, squares[chain]);
  });
  return {sum_of<Real>(sums), sum_of<Real>(squares)};
}

template <class Out, class Real>
void prepare(const Out* pixels, std::int64_t count, Real pivot, const portable::Split& split,
             Real* line) {
  if (split.split == portable::splits::none) {
    for (std::int64_t i = 0; i < count; ++i) line[i] = pixels[i] - pivot;
  } else if constexpr (std::is_same_v<Out, double>) {
    const portable::Split own = split;
    for (std::int64_t i = 0; i < count; ++i) line[i] = own.pixel(pixels[i]);
  }
}

template <class Out, class Real>
void weigh(const Plane<const Out>& values, const portable::MaskMeasures& mask,
           const portable::Split& split, double scale, const Plane<Real>& line) {
  const auto write = [values, mask, scale, line](const portable::Split own) HWY_ATTR {
    for (std::int64_t y = 0; y < values.rows; ++y) {
      for (std::int64_t x = 0; x < values.cols; ++x) {
        line.row(y)[x] = static_cast<Real>(own.weight(mask.weight_of(values.row(y)[x])) * scale);
      }
    }
  };
  sizeof(Out) == 4 ? write({}) : write(split);
}

template <class Real>
void add_split(const portable::Split& split, const Real* sums, std::int64_t count, Real* totals) {
  const portable::Split own = split;
  for (std::int64_t i = 0; i < count; ++i)
    totals[i] = static_cast<Real>(own.total(sums[i], [&] { return totals[i]; }));
}

template <class Out, class Real>
Real deliver(const Plane<const Real>& sums, bool is_whole, Real zero, const Plane<Out>& out) {
  const hn::ScalableTag<Real> d;
  const hn::Rebind<Out, decltype(d)> narrow;
  const auto none = hn::Set(d, portable::greatest<Real>);
  auto least = none;
  constexpr std::int64_t rows_ahead = 3;
  for (std::int64_t y = 0, rows = out.rows, cols = out.cols; y < rows; ++y) {
    const Real* const from = sums.row(y);
    Out* const to = out.row(y);
    const std::int64_t ahead = rows > 1 ? rows_ahead * out.pitch : 0;
    for (std::int64_t x = 0; x < cols; x += full_lanes<Real>) {
      prefetch(to, (ahead + x) * std::int64_t{sizeof(Out)});
      auto sum = load_or(from + x, cols - x, none);
      const auto size = hn::Abs(sum);
      least = hn::Min(least, size);
      sum = hn::IfThenZeroElse(hn::Le(size, hn::Set(d, zero)), is_whole ? hn::Round(sum) : sum);
      if constexpr (std::is_same_v<Out, Real>) {
        store_at_most(sum, d, to + x, cols - x);
      } else {
        store_at_most(hn::DemoteTo(narrow, sum), narrow, to + x, cols - x);
      }
    }
  }
  return hn::GetLane(hn::MinOfLanes(d, least));
}

// The compiler vectorises this loop, given this file's options in cpu.cmake.
template <int metric, bool is_whole, class Out, class Real>
HWY_FLATTEN bool score_by(const Scoring<Real>& scoring, const Rect& part, const Plane<Real>& sums,
                          const Plane<Out>& out) {
  // A wider type's moments are right to 2^-10 of the roundings that are set aside for them.
  constexpr double spare = sizeof(Real) > sizeof(Out) ? 0x1p10 : 1;
  const auto tolerance = static_cast<Real>(scoring.promise.tolerance * spare);
  const portable::MaskMeasures measures = scoring.pattern;
  const auto pattern = static_cast<Real>(measures.root_spread);
  const auto root_terms = static_cast<Real>(std::sqrt(scoring.terms));
  const portable::Verdict verdict = scoring.verdict;
  const bool skips_flat = scoring.skips_flat;
  Real any = 0;
  for (std::int64_t y = part.top, cols = part.cols; y < part.top + part.rows; ++y) {
    const Real* HWY_RESTRICT const variances = scoring.windows.variances.row(y) + part.left;
    const Plane<double> means = scoring.windows.means;
    const Plane<double> rests = scoring.windows.mean_rests;
    Real* HWY_RESTRICT const products = sums.row(y) + part.left;
    Out* HWY_RESTRICT const scores = out.row(y) + part.left;
    const std::int64_t left = part.left;
#pragma GCC ivdep
    for (std::int64_t x = 0; x < cols; ++x) {
      Real variance = variances[x];
      if constexpr (metric == metrics::ssd) {
        const double rest = sizeof(Out) == 8 ? rests.row(y)[left + x] : 0;
        const auto apart =
            static_cast<Real>(means.row(y)[left + x] - measures.pivot + (rest - measures.offset));
        variance += apart * apart;
      }
      const auto score = portable::score_of<metric, Out>(
          products[x], std::sqrt(variance) * root_terms, pattern, skips_flat, tolerance);
      scores[x] = static_cast<Out>(is_whole ? std::rint(score.value) : score.value);
      products[x] = verdict.doubts(score) ? 1 : 0;
    }
    if (any == 0) any = largest(products, cols);
  }
  return any != 0;
}

template <class Out, class Real>
bool score(const Scoring<Real>& scoring, const Rect& part, const Plane<Real>& sums,
           const Plane<Out>& out) {
  const portable::Promise& promise = scoring.promise;
  const auto by_metric = promise.metric == metrics::zncc ? score_by<metrics::zncc, false, Out, Real>
                         : promise.metric == metrics::zssd
                             ? score_by<metrics::zssd, false, Out, Real>
                         : promise.is_whole != 0 ? score_by<metrics::ssd, true, Out, Real>
                                                 : score_by<metrics::ssd, false, Out, Real>;
  return by_metric(scoring, part, sums, out);
}

template <class Out, class Real>
constexpr Conversions<Out, Real> conversions_of{prepare, weigh, total, add_split, deliver, score};

}  // namespace

const std::tuple<Conversions<float, float>, Conversions<float, double>,
                 Conversions<double, double>>&
all_conversions() {
  static constexpr std::tuple tables{conversions_of<float, float>, conversions_of<float, double>,
                                     conversions_of<double, double>};
  return tables;
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(all_conversions);

template <class Out, class Real>
const Conversions<Out, Real>& conversions() {
  return std::get<Conversions<Out, Real>>(TILEWISE_DISPATCH(all_conversions)());
}

template const Conversions<float, float>& conversions();
template const Conversions<float, double>& conversions();
template const Conversions<double, double>& conversions();

}  // namespace tilewise::cpu
#endif
