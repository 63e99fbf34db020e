// A lane has a column of pixels. A few rows of the image are moved along their length, and then
// each vector of columns walks down them with its sums in registers.
#include "cpu/deform/cell_sums.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/cutting.hpp"
#include "core/interrupt.hpp"
#include "cpu/runtime/target.hpp"

// The shared formulas take vectors outside any target's code, but are always inlined into it.
#pragma GCC diagnostic ignored "-Wpsabi"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/deform/cell_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using deform::Knots;
using deform::Landing;
using deform::RawSums;
using deform::Vector;

constexpr int run = sum_tile_pixels;  // Columns at a time.
constexpr int band_rows = 8;          // Rows at a time.
constexpr hn::ScalableTag<float> d;
constexpr int lanes = full_lanes<float>;
constexpr int side = block_lanes<float>;

// The compiler's own vectors, whose operators are not tied to a target as Highway's are.
using Lanes [[gnu::vector_size(lanes * sizeof(float))]] = float;
using Texel = deform::Texel<Lanes>;

HWY_INLINE Lanes load(const float* from) {
  Lanes values;
  std::memcpy(&values, from, sizeof(Lanes));
  return values;
}

HWY_INLINE void store(const Lanes& values, float* to) { std::memcpy(to, &values, sizeof(Lanes)); }

HWY_INLINE hn::Vec<decltype(d)> to_highway(const Lanes& values) {
  return hn::LoadU(d, reinterpret_cast<const float*>(&values));
}

HWY_INLINE Lanes from_highway(const hn::Vec<decltype(d)>& values) {
  return load(reinterpret_cast<const float*>(&values));
}

// A cell's RawSums, in whole vectors.
struct Totals {
  HWY_ALIGN float terms[round_up(int{RawSums::count}, lanes)];
};

// Some rows of cells within a run of columns.
class Columns {
 public:
  Columns(const deform::SumCells& step, std::int64_t item, int first, int count)
      : step_(step),
        item_(item),
        reference_(step.reference(item)),
        image_(step.image(item)),
        pitch_(step.splines.size.x),
        first_(first),
        count_(count) {
    for_each_cell([&](int cell, int begin, int end) {
      for (int x = begin; x < end; ++x) {
        const Knots knots = across(cell, first + x - cell * step.cell.x);
        for (int k = 0; k < 3; ++k) across_[k][x] = knots.weights[k];
      }
    });
  }

  // `visit` gets each cell, and its columns within the run.
  template <class Visit>
  void for_each_cell(const Visit& visit) const {
    for (int begin = 0, cell = first_ / step_.cell.x; begin < count_; ++cell) {
      const int end = std::min((cell + 1) * step_.cell.x - first_, count_);
      visit(cell, begin, end);
      begin = end;
    }
  }

  // Rows of cells must come in order. After each band, `collect` takes the columns' sums.
  template <class Collect>
  void sum(int y, const Collect& collect) {
    spread_cells(y);
    const auto [begin, end] = step_.rows(y);
    for (int top = begin; top < end; top += band_rows) {
      const int rows = std::min(band_rows, end - top);
      for (int row = top; row < top + rows; ++row) {
        land(row, step_.knots(y, row - y * step_.cell.y, step_.cell.y, step_.cells.rows,
                              step_.is_rival(item_)));
        fetch_ahead(row);
        for (int x = 0; x < count_; x += lanes) store(sampled(x), &moved_[row - top][x]);
      }
      for (int x = 0; x < count_; x += lanes) sum_band(top, rows, x);
      collect();
    }
  }

  // Of the columns [begin, end).
  void add_up(int begin, int end, Totals& totals) const {
    for (int term = 0; term < RawSums::count; term += lanes) {
      Lanes total = load(totals.terms + term);
      for (int x = begin; x < end; ++x) total += load(sums_[x].terms + term);
      store(total, totals.terms + term);
    }
  }

 private:
  [[nodiscard]] Knots across(int cell, int offset) const {
    return step_.knots(cell, offset, step_.cell.x, step_.cells.cols, step_.is_rival(item_));
  }

  // Gives each column its pivots and its predictor, most of which is that of the row before. A
  // cell's last vector runs over into the next cell, which then takes its own columns back.
  void spread_cells(int y) {
    const int top = step_.knots(y, 0, step_.cell.y, step_.cells.rows, false).first;
    for_each_cell([&](int cell, int begin, int end) HWY_ATTR {
      const Vector pivots = step_.pivots(item_, y, cell);
      for (int x = begin; x < end; x += lanes) {
        store(Lanes{} + pivots.x, &pivots_[0][x]);
        store(Lanes{} + pivots.y, &pivots_[1][x]);
        const Lanes weights[] = {load(&across_[0][x]), {}, load(&across_[2][x])};
        for (int row = std::max(top, known_rows_); row < top + 3; ++row) {
          const Vector* line =
              step_.predictor + step_.cells.index(item_, row, across(cell, 0).first);
          const auto shift = deform::mixed(weights, [&](int k) HWY_ATTR {
            return portable::Xy<Lanes>{Lanes{} + line[k].x, Lanes{} + line[k].y};
          });
          store(shift.x, &shifts_[row % 3][0][x]);
          store(shift.y, &shifts_[row % 3][1][x]);
        }
      }
    });
    known_rows_ = top + 3;
  }

  // A plain loop, which the compiler turns into vectors.
  void land(int y, const Knots& knots) {
    const int margin = step_.margin;
    const int first = first_;
    const int count = (count_ + lanes - 1) & -lanes;
    const float down[] = {knots.weights[0], knots.weights[1], knots.weights[2]};
#pragma GCC unroll 2
    for (int axis = 0; axis < 2; ++axis) {
      const int extent = axis == 0 ? step_.splines.size.x : step_.splines.size.y;
      const float* lines[3];
      for (int k = 0; k < 3; ++k) lines[k] = shifts_[(knots.first + k) % 3][axis];
      int* HWY_RESTRICT corners = corners_[axis];
      float* HWY_RESTRICT fractions = fractions_[axis];
      for (int x = 0; x < count; ++x) {
        const float shift = deform::mixed(down, [&](int k) { return lines[k][x]; });
        const Landing landing = Landing::of(axis == 0 ? first + x : y, shift, extent, margin);
        corners[x] = landing.first;
        fractions[x] = landing.fraction;
      }
    }
  }

  // A run's rows are too short for the processor to foresee.
  void fetch_ahead(int y) const {
    constexpr int ahead = 4;
    constexpr int line = 16;
    const auto row = [&](int index) {
      return std::min(index + ahead, step_.splines.size.y - 1) * pitch_;
    };
    for (int x = 0; x < count_; x += line) {
      hwy::Prefetch(reference_ + row(y) + first_ + x);
      hwy::Prefetch(image_ + row(corners_[1][x]) + corners_[0][x]);
    }
    hwy::Prefetch(reference_ + row(y) + first_ + count_);
    hwy::Prefetch(image_ + row(corners_[1][count_ - 1]) + corners_[0][count_ - 1] + 3);
  }

  // The lanes that move by the same whole pixels land side by side, and need no gathering. In a
  // smooth field a vector has one or two such groups.
  [[nodiscard]] Lanes sampled(int x) const {
    const hn::RebindToSigned<decltype(d)> whole;
    Lanes weights[2][4];
    for (int axis = 0; axis < 2; ++axis)
      portable::spline_weights<Lanes, float>(load(&fractions_[axis][x]), weights[axis]);
    const auto beside = [&](int lane) HWY_ATTR {
      const float* taps = image_ + corners_[1][x + lane] * pitch_ + corners_[0][x + lane] - lane;
      Lanes value{};
      for (int row = 0; row < 4; ++row, taps += pitch_) {
        value +=
            weights[1][row] * (weights[0][0] * load(taps) + weights[0][1] * load(taps + 1) +
                               weights[0][2] * load(taps + 2) + weights[0][3] * load(taps + 3));
      }
      return to_highway(value);
    };
    const auto lefts = hn::Sub(hn::Load(whole, &corners_[0][x]), hn::Iota(whole, 0));
    const auto tops = hn::Load(whole, &corners_[1][x]);
    const auto group_of = [&](int lane) HWY_ATTR {
      return hn::RebindMask(d, hn::And(hn::Eq(lefts, hn::Set(whole, corners_[0][x + lane] - lane)),
                                       hn::Eq(tops, hn::Set(whole, corners_[1][x + lane]))));
    };
    auto values = beside(0);
    // A lane that left the image has NaN for weights, whichever taps it meets.
    auto done = hn::Or(group_of(0), hn::IsNaN(to_highway(weights[0][0] + weights[1][0])));
    while (!hn::AllTrue(d, done)) {
      const auto lane = static_cast<int>(hn::FindFirstTrue(d, hn::Not(done)));
      values = hn::IfThenElse(group_of(lane), beside(lane), values);
      done = hn::Or(done, group_of(lane));
    }
    return from_highway(values);
  }

  void sum_band(int top, int rows, int x) {
    const float* pixels = reference_ + (top - 1) * pitch_ + first_ + x;
    const auto next_row = [&]() HWY_ATTR {
      const auto row = Texel::Row::of(load(pixels - 1), load(pixels), load(pixels + 1));
      pixels += pitch_;
      return row;
    };
    Lanes sums[std::size(Totals{}.terms)] = {};
    Texel::Row above = next_row();
    Texel::Row own = next_row();
    for (int row = 0; row < rows; ++row) {
      const Texel::Row below = next_row();
      const Texel texel = Texel::of(above, own, below);
      const Lanes moved = load(&moved_[row][x]);
      const auto is_missing = hn::IsNaN(to_highway(texel.value + moved));
      RawSums::add_pixel(
          texel, moved, {load(&pivots_[0][x]), load(&pivots_[1][x])},
          [&](Lanes& value)
              HWY_ATTR { value = from_highway(hn::IfThenZeroElse(is_missing, to_highway(value))); },
          sums);
      above = own;
      own = below;
    }
    std::int64_t offsets[lanes];
    for (int lane = 0; lane < lanes; ++lane) offsets[lane] = lane * std::ssize(sums);
#pragma GCC unroll 16
    for (int term = 0; term < RawSums::count; term += side) {
      hn::Vec<decltype(d)> block[side];
      for (int k = 0; k < side; ++k) block[k] = to_highway(sums[term + k]);
      transpose_blocks(d, block);
      for (int k = 0; k < side; ++k) store_blocks(block[k], d, sums_[x + k].terms + term, offsets);
    }
  }

  const deform::SumCells& step_;
  std::int64_t item_;
  const float* reference_;
  const float* image_;
  std::int64_t pitch_;
  int first_;
  int count_;
  int known_rows_ = 0;
  HWY_ALIGN float across_[3][run + lanes] = {};
  HWY_ALIGN float shifts_[3][2][run + lanes] = {};  // Along three rows of cells, in x and y.
  HWY_ALIGN float pivots_[2][run + lanes] = {};
  HWY_ALIGN int corners_[2][run];
  HWY_ALIGN float fractions_[2][run];
  HWY_ALIGN float moved_[band_rows][run];
  Totals sums_[run];
};

}  // namespace

[[gnu::flatten]] void run_sum_cells(const deform::SumCells& step, std::int64_t item,
                                    const Rect& cells) {
  const auto [left, top] = xy_of({cells.top, cells.left});
  const auto [cols, rows] = xy_of({cells.rows, cells.cols});
  const int begin = step.cols(left).begin;
  const int end = step.cols(left + cols - 1).end;
  Totals totals[sum_tile_rows][run / deform::least_cell];
  for (int y = 0; y < rows; ++y) std::fill_n(totals[y], cols, Totals{});
  for (int first = begin; first < end; first += run) {
    Columns columns(step, item, first, std::min(run, end - first));
    for (int y = 0; y < rows; ++y) {
      if (step.cell.y > run) stop_if_interrupted();
      columns.sum(top + y, [&, left = left]() HWY_ATTR {
        columns.for_each_cell([&](int cell, int from, int to)
                                  HWY_ATTR { columns.add_up(from, to, totals[y][cell - left]); });
      });
    }
  }
  for (int y = 0; y < rows; ++y) {
    for (int x = 0; x < cols; ++x) {
      step.sums[step.cells.index(item, top + y, left + x)] =
          RawSums::centred([&](int term) { return totals[y][x].terms[term]; });
    }
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_sum_cells);

void sum_cells(const deform::SumCells& step, std::int64_t item, const Rect& cells) {
  TILEWISE_DISPATCH(run_sum_cells)(step, item, cells);
}

}  // namespace tilewise::cpu
#endif
