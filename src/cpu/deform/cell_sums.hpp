// deform::SumCells, which takes most of the time of `track`.
#pragma once

#include <cstdint>

#include "core/deform/problem.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {

// A tile has at most so many rows of cells, and is best so many pixels wide.
inline constexpr int sum_tile_rows = 16;
inline constexpr int sum_tile_pixels = 128;
void sum_cells(const deform::SumCells& step, std::int64_t item, const Rect& cells);

}  // namespace tilewise::cpu
