// deform::Reveal. A thread has a short column of pixels, whose reliefs share their loads. Those
// on the edges take far longer, so no thread has more than two of them.
#pragma once

#include "cuda/deform/tile.cuh"
#include "cuda/device/indexing.cuh"

using Real = TypeOf<shape.real>;

TILEWISE_KERNEL(CellTile::threads, 3)
deform_reveal(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  constexpr int length = CellTile::revealed_rows;
  const portable::Cells& cells = step.cells;
  const Corner corner = corner_of_block(cells, CellTile::rows * length, CellTile::cols);
  const int top = corner.y + thread_index() / CellTile::cols * length;
  const int x = corner.x + thread_index() % CellTile::cols;
  take_turn();
  if (top >= cells.rows) return;

  unsigned odd_rows = 0;
  if (x > 0 && x < cells.cols - 1) {
    const Real* const column = step.sources.row<Real>(corner.item, 0) + x - 1;
    const Long pitch = step.sources.frames(corner.item).pixels.row_stride;
    Real pixels[length + 2][3];
    TILEWISE_UNROLL
    for (int i = 0; i < 3 * (length + 2); ++i)
      pixels[i / 3][i % 3] =
          column[deform::clamped(top - 1 + i / 3, 0, cells.rows - 1) * pitch + i % 3];
    const deform::Gauge gauge = step.sources.gauges[corner.item];
    float* scene = step.scenes + cells.index(corner.item, top, x);
    TILEWISE_UNROLL
    for (int y = 0; y < length; ++y, scene = stepped(scene, cells.cols)) {
      if (top + y >= cells.rows) break;
      const auto relief = deform::Relief<Real>::of(
          [&](int down, int across) { return pixels[y + 1 + down][1 + across]; });
      *scene = portable::scaled_pixel(relief.own, static_cast<Real>(gauge.mean),
                                      static_cast<Real>(gauge.gain));
      const bool is_edge = top + y == 0 || top + y == cells.rows - 1;
      if (is_edge || !relief.is_ordinary(static_cast<Real>(gauge.noise))) odd_rows |= 2U << y;
    }
  }

  // The lowest bit is for a pixel of the first or the last column, which the warp's lanes share.
  const auto [side, row] = divide<length>(thread_index() % CellTile::cols);
  const int edge = side == 0 ? 0 : cells.cols - 1;
  if (side < 2 && edge / CellTile::cols == corner.x / CellTile::cols && top + row < cells.rows)
    odd_rows |= 1;
  TILEWISE_ROLLED
  for (int y = -1; odd_rows != 0; ++y, odd_rows /= 2) {
    if (odd_rows % 2 != 0)
      deform::apply<Real>(step, corner.item, top + (y < 0 ? row : y), y < 0 ? edge : x);
  }
}
