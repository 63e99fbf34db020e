// Which tile of which mask a block works on, and where it lies.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/transform/parameters.hpp"

namespace tilewise::device {

using portable::Range;

TILEWISE_DEVICE int lowest_bit(unsigned bits) { return count_bits(~bits & (bits - 1)); }

// Spares the cache thousands of stores to one address.
TILEWISE_DEVICE void raise_flag(int& flag) {
  if (flag == 0) flag = 1;
}

// Of the items that share a mask, the one at `index` along their axis.
TILEWISE_DEVICE int item_of(const TileOrder& order, int mask, int index) {
  const Division outer = divide(mask, order.inner);
  return (outer.quotient * order.sharing + index) * order.inner.value + outer.remainder;
}

TILEWISE_DEVICE int mask_of(const TileOrder& order, int item) {
  const Division outer = divide(item, order.inner);
  return outer.quotient / order.sharing * order.inner.value + outer.remainder;
}

// One tile's outputs.
struct Tile {
  int item;
  int top;
  int left;
  int rows;
  int cols;
};

// Along one axis, the points that a tile's outputs read, and those of them inside the image.
struct Axis {
  int start;  // In the image.
  int needed;
  Range inside;

  TILEWISE_DEVICE static Axis of(int start, int outputs, int weights, int pixels) {
    const int needed = outputs + weights - 1;
    return {start, needed, portable::weights_inside(start, needed, pixels)};
  }

  TILEWISE_DEVICE bool is_cut() const { return inside.size() < needed; }
};

template <class Real>
TILEWISE_DEVICE portable::TileMeasures<Real> joined_in_warp(
    const portable::TileMeasures<Real>& own) {
  return {sum_over_lanes<warp_size>(own.squares), least_size_in_warp(own.least_pixel),
          least_size_in_warp(own.level),          sum_over_lanes<warp_size>(own.dimness),
          greatest_size_in_warp(own.largest_sum), least_size_in_warp(own.least_support)};
}

// Its two roundings are nothing to the bound of zncc.
struct RoughDivision {
  template <class Real>
  TILEWISE_DEVICE static Real quotient(Real a, Real b) {
    return rough_quotient(a, b);
  }
};

template <TransformShape shape>
struct Unit {
  using Real = TypeOf<shape.real>;
  using Result = TypeOf<shape.result>;
  using Measures = portable::TileMeasures<Real>;

  const TransformArguments& arguments;
  const void* host_bytes;
  int place;  // In its launch.
  int mask;
  int index;  // Among the mask's tiles.

  TILEWISE_DEVICE Unit(const TransformArguments& given, const void* bytes, int own_place)
      : arguments(given), host_bytes(bytes), place(own_place) {
    const Division of_masks = divide(place, arguments.mask_units);
    mask = arguments.first_mask + of_masks.quotient;
    index = arguments.first_tile + of_masks.remainder;
  }

  TILEWISE_DEVICE int pixels_place() const {
    return arguments.shares_pixels != 0 ? index - arguments.first_tile : place;
  }

  TILEWISE_DEVICE int number() const { return mask * arguments.order.mask_tiles + index; }

  // One for each block.
  TILEWISE_DEVICE Measures* of_outputs() const {
    return static_cast<Measures*>(arguments.of_outputs) + number() * shape.tile_blocks();
  }
  TILEWISE_DEVICE Measures* of_pixels() const {
    return static_cast<Measures*>(arguments.of_pixels) +
           (arguments.shares_pixels != 0 ? index : number()) * shape.tile_blocks();
  }

  TILEWISE_DEVICE MaskState& mask_state() const { return arguments.mask_states[mask]; }
  TILEWISE_DEVICE TileState& state() const { return arguments.tile_states[number()]; }

  TILEWISE_DEVICE int split_index() const { return shape.is_split() ? arguments.split : 0; }
  TILEWISE_DEVICE portable::Split split() const {
    if constexpr (!shape.is_split()) return {};
    return portable::Split::of(arguments.split, mask_state().measures,
                               shape.is_for_masks != 0 ? 0 : state().errors[0]);
  }

  // A retry takes sums up to this size for 0. It is a guess at their error from that of the
  // transforms before, so that black windows mostly need no second look.
  TILEWISE_DEVICE double snap() const {
    if constexpr (shape.is_retry == 0 || shape.metric != metrics::product) return 0;
    const double* errors = state().errors;
    const double guess = shape.is_split()
                             ? 2 * errors[portable::splits::fine_pixels] + 0x1p-19 * errors[0]
                             : 0x1p-28 * errors[0];
    return guess >= 0 ? guess : 0;
  }

  TILEWISE_DEVICE Tile tile() const {
    const TileOrder& order = arguments.order;
    const Division across = divide(index, order.tiles_across);
    const Division down = divide(across.quotient, order.tiles_down);
    const int top = down.remainder * order.valid_rows;
    const int left = across.remainder * order.valid_cols.value;
    return {item_of(order, mask, down.quotient), top, left,
            smaller(arguments.out_rows - top, order.valid_rows),
            smaller(arguments.out_cols - left, order.valid_cols.value)};
  }

  TILEWISE_DEVICE Axis rows_of(const Tile& tile) const {
    return Axis::of(tile.top - arguments.top, tile.rows, arguments.mask_rows, arguments.rows);
  }
  TILEWISE_DEVICE Axis cols_of(const Tile& tile) const {
    return Axis::of(tile.left - arguments.left, tile.cols, arguments.mask_cols, arguments.cols);
  }

  // The least capped weight that meets pixels in any of a tile's windows.
  TILEWISE_DEVICE double capped(const Axis& rows, const Axis& cols) const {
    constexpr bool is_padded = shape.boundary == boundaries::zero;
    return mask_state().measures.capped[is_padded && rows.is_cut()][is_padded && cols.is_cut()];
  }

  // The plan has seen to it that the strides fit an int.
  TILEWISE_DEVICE Long offset_of(int y, int x) const {
    const Long down = Long{y} * static_cast<int>(arguments.images.row_stride);
    if constexpr (shape.images.layout != layouts::strided) return down + x;
    return down + Long{x} * static_cast<int>(arguments.images.col_stride);
  }

  TILEWISE_DEVICE Result* outputs_of(const Tile& tile) const {
    return static_cast<Result*>(arguments.result) +
           (Long{tile.item} * arguments.out_rows + tile.top) * arguments.out_cols + tile.left;
  }

  // A pixel of the extended image.
  TILEWISE_DEVICE Real pixel(const TypeOf<shape.images.type>* image, int y, int x) const {
    const int row = extended_index<shape.boundary>(y, arguments.rows);
    const int col = extended_index<shape.boundary>(x, arguments.cols);
    if ((row | col) < 0) return static_cast<Result>(arguments.fill);
    return convert<Result>(image[offset_of(row, col)]);
  }

  // Gives a function of a weight's row and column.
  TILEWISE_DEVICE auto weights() const {
    const Reader<shape.masks> reader(arguments.masks, host_bytes);
    return [reader, first = reader.item(item_of(arguments.order, mask, 0))](int i, int j) {
      return convert<Result>(first[reader.offset(i, j)]);
    };
  }

  // They lie as the tile's outputs do.
  TILEWISE_DEVICE const Result* windows_of(const Tile& tile) const {
    const Reader<Access{shape.result, 1, layouts::rows, shape.windows_rank}> reader(
        arguments.windows);
    return reader.item(tile.item) + reader.offset(tile.top, tile.left);
  }

  // Gives a function of a score's sum and its window's root.
  TILEWISE_DEVICE auto scorer() const {
    return [pattern = static_cast<Real>(mask_state().measures.root_spread),
            tolerance = static_cast<Real>(arguments.promise.tolerance),
            skips_flat = arguments.skips_flat != 0](Real sum, Real window) {
      return portable::score_of<shape.metric, Result, RoughDivision>(sum, window, pattern,
                                                                     skips_flat, tolerance);
    };
  }
};

}  // namespace tilewise::device
