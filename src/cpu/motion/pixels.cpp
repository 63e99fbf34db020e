// The formulas are those of core/portable, in plain loops that the compiler turns into vectors. For
// bands a thread walks down a run of rows, and keeps the last few clean ones in a ring.

// CellReader takes vectors outside any target's code, but is always inlined into it.
#pragma GCC diagnostic ignored "-Wpsabi"

#include "cpu/motion/pixels.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/motion/pixels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using portable::band_reach, portable::CellReader;

// Writes `value(x)` for each column. Returns whether any is NaN.
template <class T, class Value>
HWY_INLINE bool fill(T* HWY_RESTRICT row, int cols, const Value& value) {
  int has_nan = 0;
#pragma GCC ivdep
  for (int x = 0; x < cols; ++x) {
    const T own = value(x);
    row[x] = own;
    has_nan |= std::isnan(own) ? 1 : 0;
  }
  return has_nan != 0;
}

// Rows with room on either side. Any index names one of them.
template <class T, int count>
class Ring {
 public:
  explicit Ring(int cols)
      : cols_(cols), pitch_(round_up(cols, rim) + rim), values_(count * pitch_ + rim) {}

  T* operator[](int index) const {
    return &values_[rim + (index % count + count) % count * pitch_];
  }

  void reflect(int index) const {
    T* const row = (*this)[index];
    for (int i = 0; i < band_reach; ++i) {
      row[-1 - i] = row[i];
      row[cols_ + i] = row[cols_ - 1 - i];
    }
  }

 private:
  static constexpr int rim = 16;  // Keeps the rows aligned.

  int cols_;
  std::int64_t pitch_;
  Scratch<T> values_;
};

template <class Real>
class BandMaker {
 public:
  BandMaker(const portable::Bands& step, std::int64_t item)
      : step_(step),
        item_(item),
        cols_(step.frames.size.x),
        rows_(step.frames.size.y),
        cleaning_(step, item),
        raw_(cols_),
        clean_(cols_),
        blurs_(cols_) {}

  void make(int top, int bottom) {
    const int reach = step_.reach();
    if (step_.is_raw) {
      load(top - reach - 1);
      load(top - reach);
    }
    for (int y = top - reach; y < bottom + reach; ++y) {
      if (y % 64 == 0) stop_if_interrupted();
      std::shift_left(window_.begin(), window_.end(), 1);
      window_.back() = step_.is_raw ? clean(y) : row_of<float>(step_.frames.pixels, y);
      const int middle = y - reach;
      if (step_.cleaned != nullptr && y >= top && y < bottom)
        std::copy_n(window_.back(), cols_, step_.cleaned + (item_ * rows_ + y) * cols_);
      if (middle < top || reach == 0) continue;
      if (step_.bands != nullptr) write_band(step_.bands + (item_ * rows_ + middle) * cols_);
      if (step_.halves != nullptr && middle % 2 == 0 && middle + 1 < rows_)
        write_half(step_.halves + (item_ * (rows_ / 2) + middle / 2) * (cols_ / 2));
    }
  }

 private:
  template <class T>
  [[nodiscard]] const T* row_of(const portable::Planes& planes, int y) const {
    return planes.row<T>(step_.source(item_), portable::reflected(y, rows_));
  }

  HWY_FLATTEN void load(int y) const {
    const Real* const pixels = row_of<Real>(step_.frames.pixels, y);
    if (step_.frames.mask.data == nullptr) {
      std::copy_n(pixels, cols_, raw_[y]);
    } else {
      const Real* const mask = row_of<Real>(step_.frames.mask, y);
      fill(raw_[y], cols_, [=](int x) {
        const Real pixel = pixels[x];
        return mask[x] == 0 ? portable::missing() : pixel;
      });
    }
    raw_.reflect(y);
  }

  HWY_FLATTEN const float* clean(int y) const {
    constexpr int run = 64;  // Most runs of this many pixels are all plain.
    load(y + 1);
    const Real* const above = raw_[y - 1];
    const Real* const own = raw_[y];
    const Real* const below = raw_[y + 1];
    const portable::Cleaning<Real> cleaning = cleaning_;
    const auto cross = [=](int x) {
      return portable::Cross<Real>{own[x], own[x - 1], own[x + 1], above[x], below[x]};
    };
    float* const row = clean_[y];
    const bool has_marks = fill(row, cols_, [=](int x) {
      const float scaled = cleaning.scaled(own[x]);
      return cross(x).is_plain(cleaning.noise) ? scaled : portable::missing();
    });
    for (int left = 0; has_marks && left < cols_; left += run) {
      const int right = std::min(left + run, cols_);
      int marks = 0;
      for (int x = left; x < right; ++x) marks += std::isnan(row[x]) ? 1 : 0;
      for (int x = left; marks > 0; ++x) {
        if (!std::isnan(row[x])) continue;
        --marks;
        row[x] = cross(x).needs_cleaning() ? repaired(y, x) : cleaning.scaled(own[x]);
      }
    }
    return row;
  }

  [[nodiscard]] HWY_NOINLINE float repaired(int y, int x) const {
    return cleaning_.repaired(portable::reflected(y, rows_), x);
  }

  HWY_FLATTEN void write_band(float* band) const {
    float* const narrow = blurs_[0];
    float* const wide = blurs_[1];
    fill(narrow, cols_, [wide, window = window_](int x) {
      std::array<float, 2 * band_reach + 1> column;
      for (int i = 0; i <= 2 * band_reach; ++i) column[i] = window[i][x];
      const auto tap = [&](int i) { return column[band_reach + i]; };
      wide[x] = portable::wide_blur(tap);
      return portable::narrow_blur(tap);
    });
    blurs_.reflect(0);
    blurs_.reflect(1);
    fill(band, cols_, [=](int x) {
      return portable::narrow_blur([&](int i) { return narrow[x + i]; }) -
             portable::wide_blur([&](int i) { return wide[x + i]; });
    });
  }

  HWY_FLATTEN void write_half(float* half) const {
    const auto blur_down = [&](int index, const auto& term) HWY_ATTR {
      fill(blurs_[index], cols_, [term, window = window_](int x) {
        return portable::halving_blur([&](int i) { return term(window[band_reach + i][x]); });
      });
      blurs_.reflect(index);
      return [row = blurs_[index]](int x) {
        return portable::halving_blur([&](int i) { return row[2 * x + i]; });
      };
    };
    if (!fill(half, cols_ / 2, blur_down(0, [](float pixel) { return pixel; }))) return;
    const auto values = blur_down(0, [](float pixel) { return portable::known_value(pixel); });
    const auto weights = blur_down(1, [](float pixel) { return portable::known_weight(pixel); });
    fill(half, cols_ / 2, [=](int x) { return portable::mean_of_known(values(x), weights(x)); });
  }

  const portable::Bands& step_;
  std::int64_t item_;
  int cols_;
  int rows_;
  portable::Cleaning<Real> cleaning_;
  Ring<Real, 3> raw_;
  Ring<float, 2 * band_reach + 1> clean_;
  Ring<float, 2> blurs_;
  std::array<const float*, 2 * band_reach + 1> window_{};
};

}  // namespace

void make_rows(const portable::Bands& step, DType real, std::int64_t item, int top, int bottom) {
  real == DType::float32 ? BandMaker<float>(step, item).make(top, bottom)
                         : BandMaker<double>(step, item).make(top, bottom);
}

HWY_FLATTEN void tally_all(const portable::CellReader& given, const portable::CellGrid& grid,
                           portable::CellMatch* matches) {
  const CellReader reader = given;  // Which no store can alias.
  constexpr hn::CappedTag<float, portable::cell_side> d;
  constexpr int lanes = hn::MaxLanes(d);
  using Lanes [[gnu::vector_size(lanes * sizeof(float))]] = float;
  for (int cell = 0; cell < grid.cells(); ++cell) {
    Lanes sums[CellReader::terms] = {};
    for (int column = 0; column < portable::cell_side; column += lanes)
      reader.read<true, 1>(grid.corner(cell), column, sums);
    float totals[CellReader::terms];
#pragma GCC unroll 16
    for (int term = 0; term < CellReader::terms; ++term) {
      hn::Vec<decltype(d)> all;
      std::memcpy(static_cast<void*>(&all), &sums[term], sizeof(Lanes));
      totals[term] = hn::GetLane(hn::SumOfLanes(d, all));
    }
    matches[cell].tally = CellReader::tally(totals);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(make_rows);
HWY_EXPORT(tally_all);

void make_bands(const portable::Bands& step, std::int64_t items, DType real) {
  constexpr int run_rows = 64;
  const std::int64_t rows = step.frames.size.y;
  const std::int64_t runs = divide_up(rows, run_rows);
  parallel_for(items * runs, 1.0 * run_rows * step.frames.size.x,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t item = begin / runs; item * runs < end; ++item) {
                   if (!step.is_needed(item)) continue;
                   const auto row = [&](std::int64_t run) {
                     return static_cast<int>(
                         std::clamp<std::int64_t>((run - item * runs) * run_rows, 0, rows));
                   };
                   TILEWISE_DISPATCH(make_rows)(step, real, item, row(begin), row(end));
                 }
               });
}

void tally_cells(const portable::CellReader& reader, const portable::CellGrid& grid,
                 portable::CellMatch* matches) {
  TILEWISE_DISPATCH(tally_all)(reader, grid, matches);
}

}  // namespace tilewise::cpu
#endif
