// The loops of deformation that each SIMD target has a copy of.
#pragma once

#include <cstdint>

#include "core/deform/problem.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {

// result[x] = deform::windowed<power> of the values `stride` apart around values[x].
void sum_windows(const float* values, std::int64_t stride,
                 const float (&taps)[deform::Window::reach + 1], int power, float* result,
                 int count);

// One row of pixels.
void reveal_row(const deform::Reveal& step, DType real, std::int64_t index, int y);
void halve_row(const deform::Halve& step, std::int64_t index, int y);
void band_row(const deform::CutBands& step, std::int64_t index, int y);

// A tile has at most so many rows of cells, and is best so many pixels wide.
inline constexpr int sum_tile_rows = 16;
inline constexpr int sum_tile_pixels = 128;
void sum_cells(const deform::SumCells& step, std::int64_t item, const Rect& cells);

}  // namespace tilewise::cpu
