// A step of core/portable/deform over cells, a thread a cell.
#pragma once

#include "cuda/deform/tile.cuh"

TILEWISE_KERNEL(CellTile::threads, 4)
deform_cells(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  const Corner corner = corner_of_block(step.cells, CellTile::rows, CellTile::cols);
  const int y = corner.y + thread_index() / CellTile::cols;
  const int x = corner.x + thread_index() % CellTile::cols;
  take_turn();
  if (step.cells.has(y, x)) apply<TypeOf<shape.real>>(step, corner.item, y, x);
}
