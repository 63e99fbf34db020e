// One level of a pyramid (core/portable/motion/bands.hpp).
//
// A warp walks down a segment of a strip, two rows at a time. A lane has four columns, and keeps
// their last ten clean rows in registers. It blurs those down the columns, and then along the row
// with its neighbours' values. The outermost lanes only lend theirs.
#pragma once

#include "cuda/device/elements.cuh"
#include "cuda/motion/parameters.hpp"

namespace tilewise::device {

constexpr BandsShape shape = TILEWISE_CONSTANTS;
using Real = TypeOf<shape.real>;
using portable::band_reach;
using portable::reflected;

class StripWalker {
 public:
  TILEWISE_DEVICE StripWalker(const BandsArguments& arguments, Long item, int strip)
      : step_(arguments.step),
        size_(step_.frames.size),
        item_(item),
        left_(strip * BandsShape::strip_cols + (lane() - 1) * width),
        stores_packs_(arguments.stores_packs != 0),
        cleaning_(step_, item) {
    TILEWISE_UNROLL
    for (int i = 0; i < width + 2; ++i) cols_[i] = reflected(left_ - 1 + i, size_.x);
  }

  // `top` is even.
  TILEWISE_DEVICE void walk(int top, int bottom) const {
    const int reach = step_.reach();
    const auto pixels = [&](int y) { return load(step_.frames.pixels, y); };
    Raw above = masked(pixels(top - reach - 1), top - reach - 1);
    Raw own = masked(pixels(top - reach), top - reach);
    Raw ahead[] = {pixels(top - reach + 1), pixels(top - reach + 2)};
    Row window[2 * band_reach + 2] = {};
    TILEWISE_UNROLL_BY(1)
    for (int y = top - reach; y < bottom + reach; y += 2) {
      const Raw below[] = {masked(ahead[0], y + 1), masked(ahead[1], y + 2)};
      ahead[0] = pixels(y + 3);
      ahead[1] = pixels(y + 4);
      TILEWISE_UNROLL
      for (int i = 0; i < 2 * band_reach; ++i) window[i] = window[i + 2];
      window[2 * band_reach] = cleaned(above, own, below[0], y);
      window[2 * band_reach + 1] = cleaned(own, below[0], below[1], y + 1);
      above = below[0];
      own = below[1];

      const int middle = y - reach;
      TILEWISE_UNROLL
      for (int i = 0; i < 2; ++i) {
        if (step_.cleaned != nullptr && y >= top && y + i < bottom)
          store(step_.cleaned, y + i, window[2 * band_reach + i]);
        if (step_.bands != nullptr && middle >= top && middle + i < bottom)
          store(step_.bands, middle + i, band(window + band_reach + i));
      }
      if (step_.halves != nullptr && middle >= top && middle + 1 < bottom)
        store_half(window + band_reach, middle / 2);
    }
  }

 private:
  static constexpr int width = BandsShape::lane_cols;
  using Row = Pack<float, width>;
  struct Raw {
    Real values[width + 2];
  };

  TILEWISE_DEVICE static int lane() { return thread_index() % warp_size; }
  TILEWISE_DEVICE bool is_live(int col) const {
    return lane() > 0 && lane() < warp_size - 1 && left_ + col < size_.x;
  }

  TILEWISE_DEVICE Raw load(const portable::Planes& planes, int y) const {
    const Real* const row = planes.row<Real>(step_.source(item_), reflected(y, size_.y));
    Raw raw;
    TILEWISE_UNROLL
    for (int i = 0; i < width + 2; ++i) raw.values[i] = row[cols_[i]];
    return raw;
  }

  TILEWISE_DEVICE Raw masked(Raw raw, int y) const {
    if (step_.frames.mask.data == nullptr) return raw;
    const Raw mask = load(step_.frames.mask, y);
    TILEWISE_UNROLL
    for (int i = 0; i < width + 2; ++i) {
      if (mask.values[i] == 0) raw.values[i] = portable::missing();
    }
    return raw;
  }

  TILEWISE_DEVICE Row cleaned(const Raw& above, const Raw& own, const Raw& below, int y) const {
    const auto cross = [&](int i) {
      return portable::Cross<Real>{own.values[i + 1], own.values[i], own.values[i + 2],
                                   above.values[i + 1], below.values[i + 1]};
    };
    Row row;
    bool is_plain = true;
    TILEWISE_UNROLL
    for (int i = 0; i < width; ++i) {
      const Real value = own.values[i + 1];
      row.values[i] = step_.is_raw ? cleaning_.scaled(value) : static_cast<float>(value);
      is_plain &= cross(i).is_plain(cleaning_.noise);
    }
    if (is_plain || !step_.is_raw) return row;
    TILEWISE_UNROLL
    for (int i = 0; i < width; ++i) {
      if (!cross(i).is_plain(cleaning_.noise) && cross(i).needs_cleaning())
        row.values[i] = repaired(step_, item_, reflected(y, size_.y), cols_[i + 1]);
    }
    return row;
  }

  TILEWISE_COLD static float repaired(const portable::Bands& step, Long item, int y, int x) {
    return portable::Cleaning<Real>(step, item).repaired(y, x);
  }

  // A lane's row between those of its neighbours. Values that nobody uses are not fetched.
  template <int reach>
  struct Line {
    float values[3 * width];

    template <class Column>
    TILEWISE_DEVICE explicit Line(const Column& column) {
      TILEWISE_UNROLL
      for (int i = 0; i < width; ++i) {
        const float own = values[width + i] = column(i);
        if (i >= width - reach) values[i] = shuffle(own, lane() - 1);
        if (i < reach) values[2 * width + i] = shuffle(own, lane() + 1);
      }
    }
    TILEWISE_DEVICE auto around(int col) const {
      return [this, col](int i) { return values[width + col + i]; };
    }
  };

  TILEWISE_DEVICE static Row band(const Row* middle) {
    const auto column = [middle](int col) { return [=](int i) { return middle[i].values[col]; }; };
    const Line<band_reach - 1> narrow([&](int col) { return portable::narrow_blur(column(col)); });
    const Line<band_reach> wide([&](int col) { return portable::wide_blur(column(col)); });
    Row row;
    TILEWISE_UNROLL
    for (int i = 0; i < width; ++i)
      row.values[i] = portable::narrow_blur(narrow.around(i)) - portable::wide_blur(wide.around(i));
    return row;
  }

  TILEWISE_DEVICE void store(float* result, int y, const Row& row) const {
    float* const to = result + (item_ * size_.y + y) * size_.x + left_;
    if (stores_packs_) {
      if (is_live(0)) store_result(to, row);
      return;
    }
    TILEWISE_UNROLL
    for (int i = 0; i < width; ++i) {
      if (is_live(i)) to[i] = row.values[i];
    }
  }

  TILEWISE_DEVICE void store_half(const Row* middle, int y) const {
    const auto blurred = [&](const auto& term) {
      const Line<1> line([&](int col) {
        return portable::halving_blur([&](int i) { return term(middle[i].values[col]); });
      });
      return portable::Xy<float>{portable::halving_blur(line.around(0)),
                                 portable::halving_blur(line.around(2))};
    };
    portable::Xy<float> pair = blurred([](float pixel) { return pixel; });
    if (any_in_warp(isnan(pair.x + pair.y))) {
      const auto values = blurred([](float pixel) { return portable::known_value(pixel); });
      const auto weights = blurred([](float pixel) { return portable::known_weight(pixel); });
      pair = {portable::mean_of_known(values.x, weights.x),
              portable::mean_of_known(values.y, weights.y)};
    }
    float* const to = step_.halves + (item_ * (size_.y / 2) + y) * (size_.x / 2) + left_ / 2;
    if (is_live(1)) to[0] = pair.x;
    if (is_live(3)) to[1] = pair.y;
  }

  const portable::Bands& step_;
  const portable::Xy<int> size_;
  const Long item_;
  const int left_;
  const bool stores_packs_;
  const portable::Cleaning<Real> cleaning_;
  int cols_[width + 2];
};

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
bands(TILEWISE_PARAMETER BandsArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  wait_for_previous_kernel();
  const int warp = block_index() * (shape.bounds.threads / warp_size) + thread_index() / warp_size;
  if (warp >= arguments.warps) return;
  const int segment = warp / arguments.strips;
  const int item = segment / arguments.segments;
  if (!arguments.step.is_needed(item)) return;
  const int top = segment % arguments.segments * arguments.segment_rows;
  StripWalker(arguments, item, warp % arguments.strips)
      .walk(top, smaller(top + arguments.segment_rows, arguments.step.frames.size.y));
}
