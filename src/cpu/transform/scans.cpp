// Measures of the pixels and the sums, which tell what is in doubt.
#include "cpu/transform/scans.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <tuple>

#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/transform/scans.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/transform/scans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using Word = Marks::Word;

template <class D, class Mask>
HWY_INLINE Word bits_of(D d, Mask mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(d, mask, bytes);
  return lanes_of<D> > 8 ? bytes[0] | Word{bytes[1]} << 8 : bytes[0];
}

template <class Real>
Real least_lit(const Real* values, std::int64_t count) {
  const hn::ScalableTag<Real> d;
  auto least = hn::Set(d, portable::greatest<Real>);
  for_each_vector(values, count, Real{0}, [&](int /*chain*/, auto value) HWY_ATTR {
    least = hn::Min(least, hn::IfThenElse(hn::Eq(value, hn::Zero(d)),
                                          hn::Set(d, portable::greatest<Real>), hn::Abs(value)));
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
  // More rows would evict each other before their lines are used up.
  constexpr std::int64_t band_rows = 8;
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
  // Failures are dear, and many mean another round anyway. Those in the padding's corners are
  // neither.
  constexpr int full_failure = 16;
  std::int64_t failures_left = 4 * full_failure + outputs.rows * doubts.cols / 2;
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
      if (word == 0) continue;
      const bool is_cut = !is_usual(common_cols(x, word));
      change_runs<vectors * lanes>(word, x, together);
      if (is_cut) change_runs<lanes>(word, x, singly);
      if (word == 0) continue;
      failures_left -= is_cut ? 1 : full_failure;
      if (failures_left <= 0) return;
    }
  }
}

template <class Real>
constexpr Scans<Real> scans_of{largest, least_lit, mark, dimness, support, probe};

}  // namespace

const std::tuple<Scans<float>, Scans<double>>& all_scans() {
  static constexpr std::tuple tables{scans_of<float>, scans_of<double>};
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

template const Scans<float>& scans();
template const Scans<double>& scans();

}  // namespace tilewise::cpu
#endif
