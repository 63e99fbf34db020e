#include "cpu/transform/scans.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>
#include <type_traits>

#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/transform/scans.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/slide-inl.hpp"
#include "cpu/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using Word = Marks::Word;

template <class Real>
constexpr Real huge = portable::TileMeasures<Real>::none;

// The first `count` lanes from `from`, and `other` in the rest.
template <class T, class V>
HWY_INLINE V load_or(const T* from, std::int64_t count, V other) {
  using Real = hn::TFromV<V>;
  const hn::ScalableTag<Real> d;
  const auto values = load_widened(d, from);
  if (HWY_LIKELY(count >= full_lanes<Real>)) return values;
  return hn::IfThenElse(hn::FirstN(d, static_cast<std::size_t>(count)), values, other);
}

// Calls `body(chain, vector)` for a run of values. Chains take turns, to hide an addition's
// latency.
constexpr int chains = 4;

template <class T, class Real, class Body>
HWY_INLINE void for_each_vector(const T* values, std::int64_t count, Real neutral,
                                const Body& body) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  std::int64_t i = 0;
  for (; i + chains * lanes <= count; i += chains * lanes) {
#pragma GCC unroll 4
    for (int chain = 0; chain < chains; ++chain)
      body(chain, load_widened(d, values + i + chain * lanes));
  }
  for (; i < count; i += lanes) body(0, load_or(values + i, count - i, hn::Set(d, neutral)));
}

template <class Real>
HWY_INLINE Real sum_of(const Vector<Real> (&v)[chains]) {
  return hn::GetLane(
      hn::SumOfLanes(hn::ScalableTag<Real>(), hn::Add(hn::Add(v[0], v[1]), hn::Add(v[2], v[3]))));
}

template <class D, class Mask>
HWY_INLINE Word bits_of(D d, Mask mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(d, mask, bytes);
  return lanes_of<D> > 8 ? bytes[0] | Word{bytes[1]} << 8 : bytes[0];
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

template <class Real>
Real largest(const Real* values, std::int64_t count) {
  const hn::ScalableTag<Real> d;
  Vector<Real> most[chains];
  for (auto& chain : most) chain = hn::Zero(d);
  for_each_vector(values, count, Real{0}, [&](int chain, auto value) HWY_ATTR {
    most[chain] = hn::Max(most[chain], hn::Abs(value));
  });
  return hn::GetLane(
      hn::MaxOfLanes(d, hn::Max(hn::Max(most[0], most[1]), hn::Max(most[2], most[3]))));
}

template <class Real>
Real least_lit(const Real* values, std::int64_t count) {
  const hn::ScalableTag<Real> d;
  auto least = hn::Set(d, huge<Real>);
  for_each_vector(values, count, Real{0}, [&](int /*chain*/, auto value) HWY_ATTR {
    least = hn::Min(
        least, hn::IfThenElse(hn::Eq(value, hn::Zero(d)), hn::Set(d, huge<Real>), hn::Abs(value)));
  });
  return hn::GetLane(hn::MinOfLanes(d, least));
}

template <class Real>
void mark(const Plane<const Real>& values, Real least, Real most, const Plane<Word>& marks) {
  const hn::ScalableTag<Real> d;
  for (std::int64_t y = 0; y < values.rows; ++y) {
    for (std::int64_t left = 0; left < values.cols; left += Marks::word_bits) {
      const std::int64_t count = std::min<std::int64_t>(values.cols - left, Marks::word_bits);
      Word within = 0;
      for (std::int64_t x = 0; x < count; x += full_lanes<Real>) {
        const auto size = hn::Abs(hn::LoadU(d, values.row(y) + left + x));
        within |=
            bits_of(d, hn::And(hn::Ge(size, hn::Set(d, least)), hn::Le(size, hn::Set(d, most))))
            << x;
      }
      marks.row(y)[left / Marks::word_bits] = ~within & Marks::bits(0, count);
    }
  }
}

template <class Real>
void dimness(const Plane<const Real>& pixels, Real level, Size cell, const Plane<float>& sums) {
  const hn::ScalableTag<Real> d;
  const auto bright = hn::Set(d, level);
  const double share = 1.0 / level;
  constexpr std::int64_t band_rows =
      8;  // More would evict each other before their lines are used up.
  for (std::int64_t top = 0, rows = 0; top < pixels.rows; top += rows) {
    rows = std::min({band_rows, cell.rows - top % cell.rows, pixels.rows - top});
    const bool is_first = top % cell.rows == 0;
    float* out = sums.row(top / cell.rows);
    for (std::int64_t left = 0; left < pixels.cols; left += cell.cols, ++out) {
      auto sum = hn::Zero(d);
      for (std::int64_t x = left; x < std::min(left + cell.cols, pixels.cols);
           x += full_lanes<Real>) {
        auto column = hn::Zero(d);
        const Real* pixel = pixels.row(top) + x;
#pragma GCC unroll 8
        for (std::int64_t y = 0; y < rows; ++y, pixel += pixels.pitch) {
          column = hn::Add(column, hn::Sub(bright, hn::Min(hn::Abs(hn::LoadU(d, pixel)), bright)));
        }
        const auto inside = static_cast<std::size_t>(std::min(pixels.cols - x, full_lanes<Real>));
        sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(d, inside), column));
      }
      *out =
          (is_first ? 0 : *out) + static_cast<float>(hn::GetLane(hn::SumOfLanes(d, sum)) * share);
    }
  }
}

template <class Real>
Real support(const Plane<const Real>& pixels, const Plane<const Real>& weights, Real enough) {
  const hn::ScalableTag<Real> d;
  Real sum = 0;
  for (std::int64_t done = 0, y = weights.rows / 2; done < weights.rows && !(sum >= enough);
       ++done) {
    auto row = hn::Zero(d);
    for (std::int64_t x = 0; x < weights.cols; x += full_lanes<Real>) {
      row = hn::Add(row,
                    hn::Abs(hn::Mul(load_or(pixels.row(y) + x, weights.cols - x, hn::Zero(d)),
                                    load_or(weights.row(y) + x, weights.cols - x, hn::Zero(d)))));
    }
    sum += hn::GetLane(hn::SumOfLanes(d, row));
    if (++y == weights.rows) y = 0;
  }
  return sum;
}

// At most `count` of the weights in `range`, as near to the middle of all as they can be.
HWY_INLINE portable::Range near_middle(const portable::Range& range, int weights, int count) {
  count = std::min(count, range.size());
  const int begin = std::clamp((weights - count) / 2, range.begin, range.end - count);
  return {begin, begin + count};
}

constexpr int at_once = 8;  // Terms between two looks at their sum.

// The weights to probe with: a square if those that meet pixels leave room for one.
struct Sample {
  portable::Range rows;
  portable::Range cols;

  template <class Real>
  static Sample of(const Probe<Real>& probe, const portable::Range& rows,
                   const portable::Range& cols) {
    const auto most = static_cast<int>(probe.most_terms);
    const int side =
        std::min(round_up(static_cast<int>(std::sqrt(most)) - at_once / 2, at_once), cols.size());
    const portable::Range down =
        near_middle(rows, static_cast<int>(probe.weights.rows), most / std::max(side, 1));
    return {down, near_middle(cols, static_cast<int>(probe.weights.cols),
                              most / std::max(down.size(), 1))};
  }
};

// Gives the `doubts` that stay, for some vectors of windows from `pixels` on.
template <int vectors, class Real>
HWY_INLINE Word probe_vectors(const Probe<Real>& probe, const Real* pixels, const Sample& sample,
                              Word doubts) {
  const hn::ScalableTag<Real> d;
  constexpr int lanes = full_lanes<Real>;
  const auto [rows, cols] = sample;
  Vector<Real> supports[vectors];
  for (auto& support : supports) support = hn::Zero(d);
  const auto look = [&]() HWY_ATTR {
    for (int k = 0; k < vectors; ++k)
      doubts &= ~(bits_of(d, hn::Ge(supports[k], hn::Set(d, probe.threshold))) << k * lanes);
    return doubts;
  };
  for (int done = 0, unseen = 0, i = rows.begin + rows.size() / 2; done < rows.size(); ++done) {
    const Real* const row = pixels + i * probe.pixels.pitch;
    const Real* const weights = probe.weights.row(i);
    for (int j = cols.begin; j < cols.end; ++j) {
      const auto weight = hn::Abs(hn::Set(d, weights[j]));
      for (int k = 0; k < vectors; ++k)
        supports[k] = hn::MulAdd(hn::Abs(hn::LoadU(d, row + j + k * lanes)), weight, supports[k]);
      if (++unseen % at_once == 0 && look() == 0) return 0;
    }
    if (++i == rows.end) i = rows.begin;
  }
  return look();
}

// Calls `change(x, bits)` for each run of `count` marks that has one set, and keeps what it gives.
template <int count, class Change>
HWY_INLINE void change_runs(Word& word, std::int64_t x, const Change& change) {
  for (int bit = 0; bit < Marks::word_bits && word >> bit != 0; bit += count) {
    const Word before = word >> bit & Marks::bits(0, count);
    if (before != 0) word ^= (before ^ change(x + bit, before)) << bit;
  }
}

// Many vectors go at a time. Beside zero padding few weights suit them all, so what that leaves
// goes a vector at a time.
template <class Real>
void probe(const Probe<Real>& probe, const Rect& outputs, const Plane<Word>& doubts) {
  constexpr int lanes = full_lanes<Real>;
  constexpr int vectors = std::min(8, Marks::word_bits / lanes);
  const auto width = static_cast<int>(probe.weights.cols);
  const auto cols_met = [&](std::int64_t x) {
    return portable::weights_inside(x - probe.inside.left, width,
                                    static_cast<int>(probe.inside.cols));
  };
  // The weights that meet pixels in all of these windows, or else one that does in the first.
  const auto common_cols = [&](std::int64_t x, Word bits) {
    const portable::Range first = cols_met(x + std::countr_zero(bits));
    const int end = cols_met(x + std::bit_width(bits) - 1).end;
    return portable::Range{first.begin, std::max(end, std::min(first.begin + 1, first.end))};
  };
  const std::int64_t first_wide = probe.inside.left - width + std::min(width, at_once);
  const std::int64_t end_wide =
      probe.inside.left + probe.inside.cols - std::min(width, at_once) + 1;
  std::int64_t failures_left = 64 + outputs.rows * doubts.cols / 4;
  for (std::int64_t y = outputs.top; y < outputs.top + outputs.rows; ++y) {
    const portable::Range rows =
        portable::weights_inside(y - probe.inside.top, static_cast<int>(probe.weights.rows),
                                 static_cast<int>(probe.inside.rows));
    const Sample usual = Sample::of(probe, rows, {0, width});
    const auto is_usual = [&](const portable::Range& cols) {
      return cols.begin <= usual.cols.begin && cols.end >= usual.cols.end;
    };
    const auto together = [&](std::int64_t x, Word bits) HWY_ATTR {
      const Word wide = bits & Marks::bits(first_wide - x, end_wide - x);
      if (wide == 0) return bits;
      const portable::Range cols = common_cols(x, wide);
      return (bits ^ wide) |
             probe_vectors<vectors>(probe, probe.pixels.row(y) + x,
                                    is_usual(cols) ? usual : Sample::of(probe, rows, cols), wide);
    };
    const auto singly = [&](std::int64_t x, Word bits) HWY_ATTR {
      return probe_vectors<1>(probe, probe.pixels.row(y) + x,
                              Sample::of(probe, rows, common_cols(x, bits)), bits);
    };
    for (std::int64_t i = 0, x = outputs.left; i < doubts.cols; ++i, x += Marks::word_bits) {
      Word& word = doubts.row(y - outputs.top)[i];
      change_runs<vectors * lanes>(word, x, together);
      if (probe.inside.cols < probe.pixels.cols) change_runs<lanes>(word, x, singly);
      if (word != 0 && --failures_left == 0) return;
    }
  }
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
  const auto none = hn::Set(d, huge<Real>);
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

template <class Real>
constexpr Scans<Real> scans_of{largest, least_lit, mark, dimness, support, probe};

template <class Out, class Real>
constexpr Conversions<Out, Real> conversions_of{prepare, weigh, total, add_split, deliver, score};

}  // namespace

const std::tuple<Scans<float>, Scans<double>, Conversions<float, float>, Conversions<float, double>,
                 Conversions<double, double>>&
all_scans() {
  static constexpr std::tuple tables{scans_of<float>, scans_of<double>,
                                     conversions_of<float, float>, conversions_of<float, double>,
                                     conversions_of<double, double>};
  return tables;
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(all_scans);

template <class Real>
const Scans<Real>& scans() {
  return std::get<Scans<Real>>(TILEWISE_DISPATCH(all_scans)());
}

template <class Out, class Real>
const Conversions<Out, Real>& conversions() {
  return std::get<Conversions<Out, Real>>(TILEWISE_DISPATCH(all_scans)());
}

template const Scans<float>& scans();
template const Scans<double>& scans();
template const Conversions<float, float>& conversions();
template const Conversions<float, double>& conversions();
template const Conversions<double, double>& conversions();

}  // namespace tilewise::cpu
#endif
