#pragma once

#include "core/portable/deform/steps.hpp"
#include "cuda/device/parameters.hpp"

namespace tilewise::device {

struct DeformShape {
  int step = 0;  // Its place in deform::Steps.
  int real = types::float32;
  int has_wide_cells =
      0;  // For deform_sums: a thread has several columns, which takes more registers.
};

// Of deform_cells and deform_windows: a block has a tile of cells, and a thread one of them.
struct CellTile {
  static constexpr int rows = 8;
  static constexpr int cols = warp_size;
  static constexpr int threads = rows * cols;

  static constexpr int revealed_rows = 8;  // A thread's pixels in deform_reveal.

  // With the cells that its windows reach.
  static constexpr int padded_rows = rows + 2 * deform::Window::reach;
  static constexpr int padded_cols = cols + 2 * deform::Window::reach;

  template <class Sums>
  static constexpr int shared_bytes =
      4 * padded_cols * (Sums::terms * padded_rows + Sums::lines * rows);
};

// Of deform_sums: a block has some cells of one row, and a thread a column of pixels.
struct CellColumns {
  static constexpr int threads = 128;
  static constexpr int pitch = threads + 1;
  static constexpr int shared_bytes = 4 * deform::RawSums::count * pitch;

  static constexpr int cell_threads(int side) { return smaller(side, warp_size); }
  static constexpr int block_cells(int side) { return threads / cell_threads(side); }
};

}  // namespace tilewise::device
