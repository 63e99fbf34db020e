// These are plain loops over the portable mathematics, in short stages whose arrays the compiler
// can tell apart, and so turns into vectors.
#include "cpu/deform/rows.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/interrupt.hpp"
#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/deform/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using deform::Knots;
using deform::Landing;
using deform::RawSums;
using deform::Texel;
using deform::Vector;
using deform::Window;

constexpr int run = sum_tile_pixels;  // Pixels at a time.

template <int power>
void sum_windows_as(const float* HWY_RESTRICT values, std::int64_t stride,
                    const float (&given)[Window::reach + 1], float* HWY_RESTRICT result,
                    int count) {
  float taps[Window::reach + 1];
  std::ranges::copy(given, taps);
  for (int x = 0; x < count; ++x)
    result[x] = deform::windowed<power>(taps, [&](int d) { return values[x + d * stride]; });
}

template <class Real>
void reveal_row_as(const deform::Reveal& step, std::int64_t index, int y) {
  const int cols = step.cells.cols;
  const auto one_by_one = [&](int x) { deform::apply<Real>(step, index, y, x); };
  if (y == 0 || y == step.cells.rows - 1) {
    for (int x = 0; x < cols; ++x) one_by_one(x);
    return;
  }
  const deform::Gauge& gauge = step.sources.gauges[index];
  const auto noise = static_cast<Real>(gauge.noise);
  const auto mean = static_cast<Real>(gauge.mean);
  const auto gain = static_cast<Real>(gauge.gain);
  const std::int64_t pitch = step.sources.frames(index).pixels.row_stride;
  for (int first = 1; first < cols - 1; first += run) {
    const int count = std::min(run, cols - 1 - first);
    const Real* pixels = step.sources.row<Real>(index, y) + first;
    float scene[run];
    int is_odd[run];
    int odd_ones = 0;
    for (int x = 0; x < count; ++x) {
      const auto at = [&](int down, int across) { return pixels[down * pitch + x + across]; };
      scene[x] = portable::scaled_pixel(pixels[x], mean, gain);
      is_odd[x] = deform::Relief<Real>::of(at).is_ordinary(noise) ? 0 : 1;
      odd_ones += is_odd[x];
    }
    std::copy_n(scene, count, step.scenes + step.cells.index(index, y, first));
    for (int x = 0; odd_ones > 0; odd_ones -= is_odd[x++]) {
      if (is_odd[x] != 0) one_by_one(first + x);
    }
  }
  one_by_one(0);
  one_by_one(cols - 1);
}

// Some rows of cells within a run of columns. Each column has its own sums.
class Columns {
 public:
  Columns(const deform::SumCells& step, std::int64_t item, int first, int count)
      : step_(step), item_(item), first_(first), count_(count) {
    for (int x = 0; x < count; ++x) {
      const int cell = (first + x) / step.cell.x;
      const Knots knots = step.knots(cell, first + x - cell * step.cell.x, step.cell.x,
                                     step.cells.cols, step.is_rival(item));
      lefts_[x] = knots.first;
      std::ranges::copy(knots.weights, across_[x]);
    }
  }

  // Rows of cells come in order, so most of their predictor is that of the row before.
  void sum(int y) {
    const int top = step_.knots(y, 0, step_.cell.y, step_.cells.rows, false).first;
    for (int row = std::max(top, known_rows_); row < top + 3; ++row) {
      const Vector* line = step_.predictor + step_.cells.index(item_, row, 0);
      for (int x = 0; x < count_; ++x) {
        const Vector shift = deform::mixed(across_[x], [&](int k) { return line[lefts_[x] + k]; });
        shifts_[row % 3][0][x] = shift.x;
        shifts_[row % 3][1][x] = shift.y;
      }
    }
    known_rows_ = top + 3;
    for (int x = 0, cell = first_ / step_.cell.x; x < count_; ++cell) {
      const Vector pivots = step_.pivots(item_, y, cell);
      for (const int end = std::min((cell + 1) * step_.cell.x - first_, count_); x < end; ++x) {
        pivots_[0][x] = pivots.x;
        pivots_[1][x] = pivots.y;
      }
    }
    std::fill_n(sums_[0], sizeof(sums_) / sizeof(float), 0.0F);
    const auto [begin, end] = step_.rows(y);
    for (int row = begin; row < end; ++row) {
      land(row, step_.knots(y, row - y * step_.cell.y, step_.cell.y, step_.cells.rows,
                            step_.is_rival(item_)));
      fetch_ahead(row);
      sample();
      add(row);
    }
  }

  // Of the columns [begin, end).
  void add_up(int begin, int end, float (&totals)[RawSums::count]) const {
    const hn::CappedTag<float, 4> d;
    constexpr int lanes = hn::MaxLanes(d);
    for (; begin + lanes <= end; begin += lanes) {
      for (int term = 0; term < RawSums::count; ++term)
        totals[term] += hn::GetLane(hn::SumOfLanes(d, hn::LoadU(d, &sums_[term][begin])));
    }
    for (; begin < end; ++begin) {
      for (int term = 0; term < RawSums::count; ++term) totals[term] += sums_[term][begin];
    }
  }

 private:
  void land(int y, const Knots& knots) {
    const int margin = step_.margin;
    const int count = count_;
    const float down[] = {knots.weights[0], knots.weights[1], knots.weights[2]};
    for (int axis = 0; axis < 2; ++axis) {
      const int side = axis == 0 ? step_.splines.size.x : step_.splines.size.y;
      const int first = axis == 0 ? first_ : y;
      const int along = axis == 0 ? ~0 : 0;
      const float* lines[3];
      for (int k = 0; k < 3; ++k) lines[k] = shifts_[(knots.first + k) % 3][axis];
      float fractions[run];
      for (int x = 0; x < count; ++x)
        fractions[x] = deform::mixed(down, [&](int k) { return lines[k][x]; });
      for (int x = 0; x < count; ++x) {
        const auto [corner, fraction] =
            Landing::of(first + (x & along), fractions[x], side, margin);
        corners_[axis][x] = corner;
        fractions[x] = fraction;
      }
      for (int x = 0; x < count; ++x) {
        float weights[4];
        portable::spline_weights(fractions[x], weights);
        for (int k = 0; k < 4; ++k) weights_[axis][k][x] = weights[k];
      }
    }
  }

  // A run's rows are too short for the processor to foresee.
  void fetch_ahead(int y) const {
    constexpr int ahead = 6;
    constexpr int line = 16;
    const portable::Xy<int> size = step_.splines.size;
    const auto row = [&](int index) {
      return std::int64_t{std::min(index + ahead, size.y - 1)} * size.x;
    };
    for (int x = 0; x < count_; x += line) {
      hwy::Prefetch(step_.reference(item_) + row(y) + first_ + x);
      hwy::Prefetch(step_.image(item_) + row(corners_[1][x]) + corners_[0][x]);
    }
    hwy::Prefetch(step_.reference(item_) + row(y) + first_ + count_);
    hwy::Prefetch(step_.image(item_) + row(corners_[1][count_ - 1]) + corners_[0][count_ - 1] + 3);
  }

  // Where the field is smooth, most vectors of pixels land side by side, and need no gathering.
  void sample() {
    const hn::ScalableTag<float> d;
    const hn::RebindToSigned<decltype(d)> whole;
    constexpr int lanes = hn::MaxLanes(d);
    const std::int64_t pitch = step_.splines.size.x;
    const float* const image = step_.image(item_);
    for (int x = 0; x < count_; x += lanes) {
      const auto are_at = [&](int axis, auto places) HWY_ATTR {
        return hn::AllTrue(whole, hn::Eq(hn::Load(whole, &corners_[axis][x]), places));
      };
      if (x + lanes > count_ || !are_at(0, hn::Iota(whole, corners_[0][x])) ||
          !are_at(1, hn::Set(whole, corners_[1][x]))) {
        for (int i = x; i < std::min(x + lanes, count_); ++i)
          moved_[i] = sample_one(image + corners_[1][i] * pitch + corners_[0][i], i);
        continue;
      }
      const float* taps = image + corners_[1][x] * pitch + corners_[0][x];
      auto value = hn::Zero(d);
      for (int row = 0; row < 4; ++row, taps += pitch) {
        auto line = hn::Mul(hn::Load(d, &weights_[0][0][x]), hn::LoadU(d, taps));
        for (int k = 1; k < 4; ++k)
          line = hn::MulAdd(hn::Load(d, &weights_[0][k][x]), hn::LoadU(d, taps + k), line);
        value = hn::MulAdd(hn::Load(d, &weights_[1][row][x]), line, value);
      }
      hn::Store(value, d, &moved_[x]);
    }
  }

  // A row's four taps are one short vector.
  [[nodiscard]] float sample_one(const float* taps, int x) const {
    const hn::CappedTag<float, 4> d;
    float columns[4];
    for (std::size_t i = 0; i < 4; i += hn::Lanes(d)) {
      auto sum = hn::Zero(d);
      for (std::int64_t k = 0; k < 4; ++k)
        sum = hn::MulAdd(hn::Set(d, weights_[1][k][x]),
                         hn::LoadU(d, taps + k * step_.splines.size.x + i), sum);
      hn::StoreU(sum, d, columns + i);
    }
    return (weights_[0][0][x] * columns[0] + weights_[0][1][x] * columns[1]) +
           (weights_[0][2][x] * columns[2] + weights_[0][3][x] * columns[3]);
  }

  void add(int y) {
    const std::int64_t pitch = step_.splines.size.x;
    const float* pixels = step_.reference(item_) + y * pitch + first_;
    const int count = count_;
    for (int x = 0; x < count; ++x) {
      const auto row = [&](const float* at) { return Texel::Row::of(at[x - 1], at[x], at[x + 1]); };
      RawSums::add_pixel(Texel::of(row(pixels - pitch), row(pixels), row(pixels + pitch)),
                         moved_[x], {pivots_[0][x], pivots_[1][x]},
                         [&](int term, float value) { sums_[term][x] += value; });
    }
  }

  const deform::SumCells& step_;
  std::int64_t item_;
  int first_;
  int count_;
  int known_rows_ = 0;
  int lefts_[run];
  float across_[run][3];
  HWY_ALIGN float shifts_[3][2][run];  // Along three rows of cells, in x and y.
  HWY_ALIGN float pivots_[2][run];
  HWY_ALIGN int corners_[2][run];
  HWY_ALIGN float weights_[2][4][run];
  HWY_ALIGN float moved_[run];
  HWY_ALIGN float sums_[RawSums::count][run];
};

}  // namespace

void run_sum_windows(const float* values, std::int64_t stride,
                     const float (&taps)[Window::reach + 1], int power, float* result, int count) {
  const auto sum = power == 0   ? sum_windows_as<0>
                   : power == 1 ? sum_windows_as<1>
                                : sum_windows_as<2>;
  sum(values, stride, taps, result, count);
}

void run_reveal_row(const deform::Reveal& step, DType real, std::int64_t index, int y) {
  (real == DType::float32 ? reveal_row_as<float> : reveal_row_as<double>)(step, index, y);
}

void run_halve_row(const deform::Halve& step, std::int64_t index, int y) {
  const int last = step.cells.cols - 1;
  const bool is_inside = y > 0 && y < step.cells.rows - 1;
  float* halves = step.halves + step.cells.index(index, y, 0);
  const float* HWY_RESTRICT pixels = step.scenes.row(index, 2 * y);
  const std::int64_t pitch = step.scenes.size.x;
  int gaps = 0;
  for (int x = 1; x < (is_inside ? last : 0); ++x) {
    halves[x] = deform::halved(
        [&](int down, int across) { return pixels[down * pitch + std::int64_t{2} * x + across]; });
    gaps += std::isnan(halves[x]) ? 1 : 0;
  }
  for (int x = 0; x <= last; x += is_inside && gaps == 0 ? last : 1) {
    if (!is_inside || x == 0 || x == last || std::isnan(halves[x]))
      deform::apply<float>(step, index, y, x);
  }
}

void run_band_row(const deform::CutBands& step, std::int64_t index, int y) {
  constexpr int far = deform::band_distance;
  const portable::Xy<int> size = step.scenes.size;
  const int row = y - step.border.y;
  float* HWY_RESTRICT bands = step.bands + step.cells.index(index, y, 0);
  std::fill_n(bands, step.cells.cols, 0.0F);
  if (step.is_moved(index)) {
    for (int x = 0; x < step.cells.cols; ++x) deform::apply<float>(step, index, y, x);
  } else if (row >= far && row < size.y - far) {
    const float* HWY_RESTRICT pixels = step.scenes.row(index, row);
    const std::int64_t pitch = size.x;
    bands += step.border.x;
    for (int x = far; x < size.x - far; ++x)
      bands[x] =
          deform::band_of([&](int down, int across) { return pixels[down * pitch + x + across]; });
  }
}

[[gnu::flatten]] void run_sum_cells(const deform::SumCells& step, std::int64_t item,
                                    const Rect& cells) {
  const auto [left, top] = xy_of({cells.top, cells.left});
  const auto [cols, rows] = xy_of({cells.rows, cells.cols});
  const int begin = step.cols(left).begin;
  const int end = step.cols(left + cols - 1).end;
  for (int y = top; y < top + rows; ++y)
    std::fill_n(step.sums + step.cells.index(item, y, left), cols, deform::CellSums{});
  float unfinished[sum_tile_rows][RawSums::count] = {};  // Of a cell that is wider than a run.
  for (int first = begin; first < end; first += run) {
    const int count = std::min(run, end - first);
    Columns columns(step, item, first, count);
    for (int y = top; y < top + rows; ++y) {
      if (step.cell.y > run) stop_if_interrupted();
      columns.sum(y);
      float (&totals)[RawSums::count] = unfinished[y - top];
      for (int x = 0, cell = first / step.cell.x; x < count; ++cell) {
        const int cell_end = step.cols(cell).end - first;
        columns.add_up(x, std::min(cell_end, count), totals);
        if (cell_end > count) break;
        step.sums[step.cells.index(item, y, cell)] =
            RawSums::centred([&](int term) { return totals[term]; });
        std::ranges::fill(totals, 0.0F);
        x = cell_end;
      }
    }
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_sum_windows);
HWY_EXPORT(run_reveal_row);
HWY_EXPORT(run_halve_row);
HWY_EXPORT(run_band_row);
HWY_EXPORT(run_sum_cells);

void sum_windows(const float* values, std::int64_t stride,
                 const float (&taps)[deform::Window::reach + 1], int power, float* result,
                 int count) {
  TILEWISE_DISPATCH(run_sum_windows)(values, stride, taps, power, result, count);
}

void reveal_row(const deform::Reveal& step, DType real, std::int64_t index, int y) {
  TILEWISE_DISPATCH(run_reveal_row)(step, real, index, y);
}

void halve_row(const deform::Halve& step, std::int64_t index, int y) {
  TILEWISE_DISPATCH(run_halve_row)(step, index, y);
}

void band_row(const deform::CutBands& step, std::int64_t index, int y) {
  TILEWISE_DISPATCH(run_band_row)(step, index, y);
}

void sum_cells(const deform::SumCells& step, std::int64_t item, const Rect& cells) {
  TILEWISE_DISPATCH(run_sum_cells)(step, item, cells);
}

}  // namespace tilewise::cpu
#endif
