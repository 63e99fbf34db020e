// A step of core/portable/deform over windows. A block gathers the terms of its tile and of the
// cells around it into shared memory, and sums them down the columns. Then each thread sums across
// for one cell, and finishes it.
#pragma once

#include "cuda/deform/tile.cuh"

using Sums = Step::Sums;

template <class Term>
TILEWISE_DEVICE float windowed(const float (&taps)[deform::Window::reach + 1], int power,
                               const Term& term) {
  return power == 0   ? deform::windowed<0>(taps, term)
         : power == 1 ? deform::windowed<1>(taps, term)
                      : deform::windowed<2>(taps, term);
}

TILEWISE_KERNEL(CellTile::threads, 4)
deform_windows(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  constexpr int reach = deform::Window::reach;
  constexpr int pitch = CellTile::padded_cols;
  constexpr int term_plane = CellTile::padded_rows * pitch;
  constexpr int line_plane = CellTile::rows * pitch;
  float* const terms = shared_at<float>(0);
  float* const lines = terms + Sums::terms * term_plane;
  const Corner corner = corner_of_block(step.cells, CellTile::rows, CellTile::cols);
  take_turn();

  TILEWISE_UNROLL
  for (int round = 0; round < divide_up(term_plane, CellTile::threads); ++round) {
    const int i = round * CellTile::threads + thread_index();
    if (i >= term_plane) break;
    const int y = corner.y + i / pitch - reach;
    const int x = corner.x + i % pitch - reach;
    float cell[Sums::terms] = {};
    if (step.cells.has(y, x)) deform::gather(step, corner.item, y, x, cell);
    TILEWISE_UNROLL
    for (int k = 0; k < Sums::terms; ++k) terms[k * term_plane + i] = cell[k];
  }
  sync_block();

  // Two rows at a time share most of their loads, and leave one round for the block.
  if (thread_index() < line_plane / 2) {
    const int first = thread_index() / pitch * 2 * pitch + thread_index() % pitch;
    float found[Sums::lines][2];
    TILEWISE_UNROLL
    for (int k = 0; k < 2 * Sums::lines; ++k) {
      const auto [term, power] = Sums::of_line(k / 2);
      const float* middle = terms + term * term_plane + first + (reach + k % 2) * pitch;
      found[k / 2][k % 2] =
          windowed(step.window.down, power, [&](int d) { return middle[d * pitch]; });
    }
    TILEWISE_UNROLL
    for (int k = 0; k < 2 * Sums::lines; ++k)
      lines[k / 2 * line_plane + first + k % 2 * pitch] = found[k / 2][k % 2];
  }
  sync_block();

  const int row = thread_index() / CellTile::cols;
  const int col = thread_index() % CellTile::cols;
  if (!step.cells.has(corner.y + row, corner.x + col)) return;
  Sums sums;
  TILEWISE_UNROLL
  for (int k = 0; k < Sums::count; ++k) {
    const auto [line, power] = Sums::of_sum(k);
    const float* middle = lines + line * line_plane + row * pitch + col + reach;
    sums.values[k] = windowed(step.window.across, power, [&](int d) { return middle[d]; });
  }
  deform::finish(step, corner.item, corner.y + row, corner.x + col, sums);
}
