// One level of a pyramid (core/portable/motion/bands.hpp), a block a tile.
//
// A lane has four columns. Each warp cleans a few rows into shared memory, and then blurs a few:
// down the columns in registers, and along the row with its neighbours' values. The outermost lanes
// only lend theirs.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/motion/parameters.hpp"

namespace tilewise::device {

constexpr BandsShape shape = TILEWISE_CONSTANTS;
using Real = TypeOf<shape.real>;
using portable::band_reach;
using portable::reflected;

class BandTile {
 public:
  TILEWISE_DEVICE BandTile(const BandsArguments& arguments, int item, int down, int across)
      : arguments_(arguments),
        step_(arguments.step),
        size_(step_.frames.size),
        item_(item),
        top_(down * BandsShape::tile_rows),
        left_(across * BandsShape::tile_cols + (lane() - 1) * width) {}

  TILEWISE_DEVICE void clean() const {
    constexpr int count = (BandsShape::tile_rows + 2 * band_reach) / BandsShape::warps;
    const int first = top_ - band_reach + warp() * count;
    Row* const to = clean_rows() + warp() * count * warp_size;
    Pack<Real, width> raw[count + 2];
    load(step_.frames.pixels, first - 1, raw);
    if (!step_.is_raw) {
      TILEWISE_UNROLL
      for (int y = 0; y < count; ++y) to[y * warp_size] = convert_pack<float>(raw[y + 1]);
      return;
    }
    if (step_.frames.mask.data != nullptr) apply_mask(first - 1, raw);

    const portable::Cleaning<Real> cleaning(step_, item_);
    unsigned marks = 0;
    TILEWISE_UNROLL
    for (int y = 0; y < count; ++y) {
      const Real* const own = raw[y + 1].values;
      const Real before = shuffle(own[width - 1], lane() - 1);
      const Real after = shuffle(own[0], lane() + 1);
      // Beyond the tile, the other side stands in.
      const Real line[] = {lane() == 0 ? own[1] : before,           own[0], own[1], own[2], own[3],
                           lane() == warp_size - 1 ? own[2] : after};
      Row row;
      TILEWISE_UNROLL
      for (int x = 0; x < width; ++x) {
        const portable::Cross<Real> cross{own[x], line[x], line[x + 2], raw[y].values[x],
                                          raw[y + 2].values[x]};
        if (!cross.is_plain(cleaning.noise)) marks |= 1U << (y * width + x);
        row.values[x] = cleaning.scaled(own[x]);
      }
      to[y * warp_size] = row;
    }
    for (; marks != 0; marks &= marks - 1) {
      const auto [y, x] = divide<width>(count_bits((marks - 1) & ~marks));
      repair(cleaning, reflected(first + y, size_.y), reflected(left_ + x, size_.x),
             to[y * warp_size].values[x]);
    }
  }

  TILEWISE_DEVICE void blur() const {
    constexpr int count = BandsShape::tile_rows / BandsShape::warps;
    const int first = top_ + warp() * count;
    if (first >= size_.y) return;
    Row window[count + 2 * band_reach];
    TILEWISE_UNROLL
    for (int y = 0; y < count + 2 * band_reach; ++y)
      window[y] = clean_rows()[(warp() * count + y) * warp_size];
    const Row* const rows = window + band_reach;
    if (step_.cleaned != nullptr)
      store<count>(step_.cleaned, first, [&](int y) { return rows[y]; });
    if (step_.bands != nullptr)
      store<count>(step_.bands, first, [&](int y) { return band(rows + y); });
    if (step_.halves == nullptr) return;
    const portable::Xy<int> half{size_.x / 2, size_.y / 2};
    float* to = step_.halves + (Long{item_} * half.y + first / 2) * half.x + left_ / 2;
    TILEWISE_UNROLL
    for (int y = 0; y < count; y += 2, to += half.x) {
      if (first + y + 1 >= size_.y) break;
      const portable::Xy<float> pair = halved(rows + y);
      if (is_live(1)) to[0] = pair.x;
      if (is_live(3)) to[1] = pair.y;
    }
  }

 private:
  static constexpr int width = BandsShape::lane_cols;
  using Row = Pack<float, width>;

  TILEWISE_DEVICE static int lane() { return thread_index() % warp_size; }
  TILEWISE_DEVICE static int warp() { return thread_index() / warp_size; }
  TILEWISE_DEVICE static Row* clean_rows() { return shared_at<Row>(0) + lane(); }
  TILEWISE_DEVICE bool is_live(int col) const {
    return lane() > 0 && lane() < warp_size - 1 && left_ + col < size_.x;
  }

  template <int count>
  TILEWISE_DEVICE void load(const portable::Planes& planes, int first,
                            Pack<Real, width> (&rows)[count]) const {
    const Real* const image = planes.row<Real>(step_.source(item_), 0);
    const auto row = [&](int y) {
      return image + reflected(first + y, size_.y) * planes.row_stride;
    };
    if (arguments_.has_packs != 0) {
      // A pack beyond the edge is one inside it, reversed.
      const bool is_outside = !is_inside(left_, size_.x);
      const int col = reflected(left_, size_.x) & -width;
      TILEWISE_UNROLL
      for (int y = 0; y < count; ++y) rows[y] = load_pack<width>(row(y) + col);
      if (!is_outside) return;
      TILEWISE_UNROLL
      for (auto& pack : rows)
        pack = {{pack.values[3], pack.values[2], pack.values[1], pack.values[0]}};
    } else {
      TILEWISE_UNROLL
      for (int y = 0; y < count; ++y) {
        TILEWISE_UNROLL
        for (int x = 0; x < width; ++x)
          rows[y].values[x] = *stepped(row(y), reflected(left_ + x, size_.x));
      }
    }
  }

  template <int count>
  TILEWISE_DEVICE void apply_mask(int first, Pack<Real, width> (&rows)[count]) const {
    TILEWISE_UNROLL
    for (int y = 0; y < count; ++y) {
      Pack<Real, width> mask[1];
      load(step_.frames.mask, first + y, mask);
      TILEWISE_UNROLL
      for (int x = 0; x < width; ++x) {
        if (mask[0].values[x] == 0) rows[y].values[x] = portable::missing();
      }
    }
  }

  TILEWISE_DEVICE void repair(const portable::Cleaning<Real>& cleaning, int y, int x,
                              float& pixel) const {
    const auto at = [&](int row, int col) {
      return cleaning.frame.inside(reflected(row, size_.y), reflected(col, size_.x));
    };
    const portable::Cross<Real> cross{at(y, x), at(y, x - 1), at(y, x + 1), at(y - 1, x),
                                      at(y + 1, x)};
    pixel = cross.needs_cleaning() ? cleaning.repaired(y, x) : cleaning.scaled(cross.own);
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

  TILEWISE_DEVICE static portable::Xy<float> halved(const Row* middle) {
    const auto blurred = [&](const auto& term) {
      const Line<1> line([&](int col) {
        return portable::halving_blur([&](int i) { return term(middle[i].values[col]); });
      });
      return portable::Xy<float>{portable::halving_blur(line.around(0)),
                                 portable::halving_blur(line.around(2))};
    };
    const portable::Xy<float> pair = blurred([](float pixel) { return pixel; });
    if (!any_in_warp(isnan(pair.x + pair.y))) return pair;
    const auto values = blurred([](float pixel) { return portable::known_value(pixel); });
    const auto weights = blurred([](float pixel) { return portable::known_weight(pixel); });
    return {portable::mean_of_known(values.x, weights.x),
            portable::mean_of_known(values.y, weights.y)};
  }

  template <int count, class RowAt>
  TILEWISE_DEVICE void store(float* result, int first, const RowAt& row_at) const {
    float* to = result + (Long{item_} * size_.y + first) * size_.x + left_;
    TILEWISE_UNROLL
    for (int y = 0; y < count; ++y, to += size_.x) {
      const Row row = row_at(y);
      if (first + y >= size_.y || !is_live(0)) continue;
      if (arguments_.has_packs != 0) {
        store_result(to, row);
      } else {
        TILEWISE_UNROLL
        for (int x = 0; x < width; ++x) {
          if (is_live(x)) to[x] = row.values[x];
        }
      }
    }
  }

  const BandsArguments& arguments_;
  const portable::Bands& step_;
  const portable::Xy<int> size_;
  const int item_;
  const int top_;
  const int left_;
};

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
bands(TILEWISE_PARAMETER BandsArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  const auto [tile_row, across] = divide(block_index(), arguments.tiles_across);
  const auto [item, down] = divide(tile_row, arguments.tiles_down);
  wait_for_previous_kernel();
  if (!arguments.step.is_needed(item)) return;
  const BandTile tile(arguments, item, down, across);
  tile.clean();
  sync_block();
  tile.blur();
}
