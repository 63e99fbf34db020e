// deform::Reveal. A thread has a short column of pixels, whose reliefs share their loads.
#pragma once

#include "cuda/deform/tile.cuh"

using Real = TypeOf<shape.real>;

TILEWISE_KERNEL(CellTile::threads, 3)
deform_reveal(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  constexpr int length = CellTile::revealed_rows;
  const portable::Cells& cells = step.cells;
  const Corner corner = corner_of_block(cells, CellTile::rows * length, CellTile::cols);
  const int top = corner.y + thread_index() / CellTile::cols * length;
  const int x = corner.x + thread_index() % CellTile::cols;
  take_turn();
  if (!cells.has(top, x)) return;

  unsigned odd_rows = (1U << smaller(length, cells.rows - top)) - 1;
  if (x > 0 && x < cells.cols - 1 && top > 0 && top + length < cells.rows) {
    const Real* first = step.sources.row<Real>(corner.item, top - 1) + x - 1;
    const Long pitch = step.sources.frames(corner.item).pixels.row_stride;
    Real pixels[length + 2][3];
    TILEWISE_UNROLL
    for (int i = 0; i < 3 * (length + 2); ++i) pixels[i / 3][i % 3] = first[i / 3 * pitch + i % 3];
    const deform::Gauge gauge = step.sources.gauges[corner.item];
    float* scene = step.scenes + cells.index(corner.item, top, x);
    TILEWISE_UNROLL
    for (int y = 0; y < length; ++y, scene = stepped(scene, cells.cols)) {
      const auto relief = deform::Relief<Real>::of(
          [&](int down, int across) { return pixels[y + 1 + down][1 + across]; });
      *scene = portable::scaled_pixel(relief.own, static_cast<Real>(gauge.mean),
                                      static_cast<Real>(gauge.gain));
      if (relief.is_ordinary(static_cast<Real>(gauge.noise))) odd_rows &= ~(1U << y);
    }
  }
  TILEWISE_ROLLED
  for (int y = top; odd_rows != 0; ++y, odd_rows /= 2) {
    if (odd_rows % 2 != 0) deform::apply<Real>(step, corner.item, y, x);
  }
}
