// The gradient by masks.
//
// Warps work alone. One has a block of a mask's weights, and a part of the tiles of all the images
// that met that mask. A lane has one row of those weights in its registers, and slides it along
// runs of the tile. The lanes that share a row add up their sums once, at the end.
#pragma once

#include "cuda/adjoint/parameters.hpp"
#include "cuda/device/load_packs.cuh"
#include "cuda/device/sums.cuh"

namespace tilewise::device {

constexpr MaskSumsShape shape = TILEWISE_CONSTANTS;
using Real = TypeOf<shape.real>;
constexpr int slots = warp_size / shape.mask_rows;  // Lanes that share a row of weights.
constexpr int gradient_pitch = padded_pitch(shape.tile_cols(), shape.real);
constexpr int pixel_pitch = padded_pitch(shape.span_cols(), shape.real);

constexpr int unextended = -1;  // As a boundary: what lies outside the image is never read.

struct Part {
  int rows;  // Of the image.
  int cols;
  int top;
  int left;
};

// Starts to load `rows` by `cols` elements of an extended image. A lane keeps to its columns.
template <int rows, int cols, int pitch, int boundary, Access access>
TILEWISE_DEVICE void load_part(Real* shared, const Reader<access>& reader,
                               const TypeOf<access.type>* image, const Part& part, Real fill) {
  constexpr int width = access.width;
  constexpr int across = part_length(cols / width, warp_size);
  constexpr int down = warp_size / across;
  constexpr int rounds = divide_up(rows, down);
  constexpr int at_once = loads_at_once(rounds, width);
  const Division place = divide<across>(thread_index() % warp_size);
  if (place.quotient >= down) return;
  TILEWISE_UNROLL_BY(1)
  for (int col = place.remainder * width; col < cols; col += across * width) {
    const bool has_cols = is_inside(part.left + col, part.cols);
    const auto* column = image + reader.offset(part.top + place.quotient, part.left + col);
    Real* to = shared + (place.quotient * pitch + col);
    TILEWISE_UNROLL
    for (int first = 0; first < rounds * down; first += at_once * down) {
      load_packs<at_once, width, Real, access>([&](int k) {
        const int y = first + k * down;
        const int row = place.quotient + y;
        const bool is_wanted = y + down <= rows || row < rows;
        return Move<Real, TypeOf<access.type>>{
            is_wanted && has_cols && is_inside(part.top + row, part.rows),
            column + reader.offset(y, 0), to + y * pitch};
      });
    }
    TILEWISE_UNROLL_BY(has_fill(boundary) ? rounds : 1)
    for (int y = 0; y < rounds * down && boundary != unextended; y += down) {
      const int row = place.quotient + y;
      if (row >= rows || (has_cols && is_inside(part.top + row, part.rows))) continue;
      if constexpr (has_fill(boundary)) {
        store_pack(to + y * pitch, repeated<width>(fill));
      } else if constexpr (boundary != unextended) {
        const int source = extended_index<boundary>(part.top + row, part.rows);
        TILEWISE_UNROLL
        for (int i = 0; i < width; ++i) {
          const int x = extended_index<boundary>(part.left + col + i, part.cols);
          to[y * pitch + i] = convert<Real>(image[reader.offset(source, x)]);
        }
      }
    }
  }
}

// Only the first `live` outputs of the run exist.
TILEWISE_DEVICE void add_run(const Real* gradient, const Real* pixels, int live,
                             Real (&sums)[shape.mask_cols]) {
  TILEWISE_UNROLL
  for (int x = 0; x < shape.run; ++x) {
    if (shape.is_ragged != 0 && x >= live) break;
    const Real factor = from_aligned_row(gradient, x);
    TILEWISE_UNROLL
    for (int j = 0; j < shape.mask_cols; ++j) {
      sums[j] += factor * from_aligned_row(pixels, shape.shift + x + j);
    }
  }
}

TILEWISE_DEVICE void sum_masks(const MaskSumsArguments& arguments) {
  const int warp = block_index() * (shape.bounds.threads / warp_size) + thread_index() / warp_size;
  if (warp >= arguments.warps) return;
  const auto [sum_index, block] = divide(warp, arguments.blocks);
  const auto [item, part] = divide(sum_index, arguments.parts);
  const auto [block_row, block_col] = divide(block, arguments.blocks_across);
  const auto [slot, mask_row] = divide<shape.mask_rows>(thread_index() % warp_size);
  const int first_row = block_row * shape.mask_rows;
  const int first_col = block_col * shape.mask_cols;

  Real* factors = shared_at<Real>(0) + thread_index() / warp_size * shape.warp_elements();
  Real* pixels = factors + shape.gradient_elements();
  const Reader<shape.gradient> gradient(arguments.gradient);
  const Reader<shape.images> images(arguments.images);
  const auto* gradients = gradient.item(item);
  const auto* planes = images.item(item);
  const Geometry& size = arguments.geometry;

  LongSum<Real> totals[shape.mask_cols];
  const int begin = part * arguments.part_tiles;
  const int count = smaller(arguments.part_tiles, arguments.terms * arguments.tiles.value - begin);
  TILEWISE_UNROLL_BY(1)
  for (int unit = begin; unit < begin + count; ++unit) {
    const auto [term, tile] = divide(unit, arguments.tiles);
    const Division place = divide(tile, arguments.tiles_across);
    const int top = place.quotient * shape.tile_rows;
    const int left = place.remainder * shape.tile_cols();
    load_part<shape.tile_rows, shape.tile_cols(), gradient_pitch, unextended>(
        factors, gradient, gradients + term * gradient.plane_stride(),
        {size.out_rows, size.out_cols, top, left}, 0);
    load_part<shape.span_rows(), shape.span_cols(), pixel_pitch, shape.boundary>(
        pixels, images, planes + term * images.plane_stride(),
        {size.rows, size.cols, top + first_row - size.top,
         left + first_col - size.left - shape.shift},
        static_cast<Real>(arguments.fill));
    commit_loads();
    wait_for_loads();
    sync_warp();

    Real sums[shape.mask_cols] = {};
    const int runs = smaller(shape.tile_rows, size.out_rows - top) * shape.segments;
    TILEWISE_UNROLL_BY(1)
    for (int run = slot; run < runs && slot < slots; run += slots) {
      const auto [y, segment] = divide<shape.segments>(run);
      const int x = segment * shape.run;
      add_run(factors + (y * gradient_pitch + x), pixels + ((y + mask_row) * pixel_pitch + x),
              size.out_cols - left - x, sums);
    }
    TILEWISE_UNROLL
    for (int j = 0; j < shape.mask_cols; ++j) totals[j].add(sums[j]);
    sync_warp();
  }

  const int weights = arguments.mask_rows * arguments.mask_cols;
  Real* result = static_cast<Real*>(arguments.result) + Long{sum_index} * weights;
  const int first = (first_row + mask_row) * arguments.mask_cols + first_col;
  const bool writes = slot == 0 && first_row + mask_row < arguments.mask_rows;
  TILEWISE_UNROLL
  for (int j = 0; j < shape.mask_cols; ++j) {
    Real total = totals[j].total();
    TILEWISE_UNROLL
    for (int distance = 1; distance < slots; distance *= 2) {
      const Real other = shuffle(total, thread_index() + distance * shape.mask_rows);
      if (slot + distance < slots) total += other;
    }
    if (writes && first_col + j < arguments.mask_cols) {
      result[arguments.flips != 0 ? weights - 1 - first - j : first + j] = total;
    }
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
mask_sums(TILEWISE_PARAMETER MaskSumsArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  sum_masks(arguments);
}
