// deform::SumCells. A thread walks down a column of a cell's pixels, with the reference's last
// rows and its sums in registers. The columns of each cell then meet in shared memory.
#pragma once

#include "cuda/deform/tile.cuh"

using deform::RawSums;
using deform::Vector;
using Texel = deform::Texel<float>;

TILEWISE_DEVICE float sampled(const Step& step, const float* image, int y, int x,
                              const Vector& shift) {
  const portable::Xy<int> size = step.splines.size;
  const auto col = deform::Landing::of(x, shift.x, size.x, step.margin);
  const auto row = deform::Landing::of(y, shift.y, size.y, step.margin);
  float across[4];
  float down[4];
  portable::spline_weights(col.fraction, across);
  portable::spline_weights(row.fraction, down);
  const float* taps = image + (Long{row.first} * size.x + col.first);
  float value = 0;
  TILEWISE_UNROLL
  for (int k = 0; k < 4; ++k, taps = stepped(taps, size.x)) {
    value += down[k] * (across[0] * taps[0] + across[1] * taps[1] + across[2] * taps[2] +
                        across[3] * taps[3]);
  }
  return value;
}

TILEWISE_DEVICE void add_column(const Step& step, const Corner& cell, int x,
                                float (&sums)[RawSums::count]) {
  const auto [begin, end] = step.rows(cell.y);
  if (begin >= end) return;
  const bool is_rigid = step.is_rival(cell.item);
  const auto across =
      step.knots(cell.x, x - cell.x * step.cell.x, step.cell.x, step.cells.cols, is_rigid);
  const auto down = [&](int y) {
    return step.knots(cell.y, y - cell.y * step.cell.y, step.cell.y, step.cells.rows, is_rigid);
  };
  Vector shifts[3];
  TILEWISE_UNROLL
  for (int row = 0; row < 3; ++row) {
    const Vector* line =
        step.predictor + step.cells.index(cell.item, down(begin).first + row, across.first);
    shifts[row] = deform::mixed(across.weights, [&](int k) { return line[k]; });
  }
  const Vector pivots = step.pivots(cell.item, cell.y, cell.x);
  const float* image = step.image(cell.item);
  const float* pixel = step.reference(cell.item) + (Long{begin - 1} * step.splines.size.x + x);
  const auto next_row = [&] {
    const auto row = Texel::Row::of(pixel[-1], pixel[0], pixel[1]);
    pixel = stepped(pixel, step.splines.size.x);
    return row;
  };
  Texel::Row above = next_row();
  Texel::Row own = next_row();
  TILEWISE_ROLLED
  for (int y = begin; y < end; ++y) {
    const Texel::Row below = next_row();
    const Vector shift = deform::mixed(down(y).weights, [&](int k) { return shifts[k]; });
    const Texel texel = Texel::of(above, own, below);
    const float moved = sampled(step, image, y, x, shift);
    const bool is_known = !isnan(texel.value + moved);
    RawSums::add_pixel(
        texel, moved, pivots, [&](float& value) { value = is_known ? value : 0; }, sums);
    above = own;
    own = below;
  }
}

// Many warps hide the wait for their taps better than unrolling does.
TILEWISE_KERNEL(CellColumns::threads, shape.has_wide_cells != 0 ? 5 : 8)
deform_sums(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  const int cell_threads = CellColumns::cell_threads(step.cell.x);
  const int block_cells = CellColumns::block_cells(step.cell.x);
  const Corner corner = corner_of_block(step.cells, 1, block_cells);
  const int live_cells = smaller(block_cells, step.cells.cols - corner.x);
  take_turn();

  float sums[RawSums::count] = {};
  if (const int own = thread_index() / cell_threads; own < live_cells) {
    const Corner cell{corner.item, corner.y, corner.x + own};
    const auto [begin, end] = step.cols(cell.x);
    TILEWISE_ROLLED
    for (int x = begin + thread_index() % cell_threads; x < end; x += cell_threads) {
      add_column(step, cell, x, sums);
      if constexpr (shape.has_wide_cells == 0) break;
    }
  }
  float* const columns = shared_at<float>(0);
  TILEWISE_UNROLL
  for (int term = 0; term < RawSums::count; ++term)
    columns[term * CellColumns::pitch + thread_index()] = sums[term];
  sync_block();

  // A cell's total takes the place of its first column.
  constexpr int slots = RawSums::count + 1;
  TILEWISE_ROLLED
  for (int i = thread_index(); i < live_cells * slots; i += CellColumns::threads) {
    if (i % slots == RawSums::count) continue;
    float* const first = columns + i % slots * CellColumns::pitch + i / slots * cell_threads;
    float total = 0;
    TILEWISE_UNROLL_BY(4)
    for (int k = 0; k < cell_threads; ++k) total += first[k];
    *first = total;
  }
  sync_block();

  if (thread_index() >= live_cells) return;
  step.sums[step.cells.index(corner.item, corner.y, corner.x + thread_index())] = RawSums::centred(
      [&](int term) { return columns[term * CellColumns::pitch + thread_index() * cell_threads]; });
}
