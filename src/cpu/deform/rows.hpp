// The loops of deformation that each SIMD target has a copy of.
#pragma once

#include <cstdint>

#include "core/deform/problem.hpp"

namespace tilewise::cpu {

// result[x] = deform::windowed<power> of the values `stride` apart around values[x].
void sum_windows(const float* values, std::int64_t stride,
                 const float (&taps)[deform::Window::reach + 1], int power, float* result,
                 int count);

// One row of pixels.
void reveal_row(const deform::Reveal& step, DType real, std::int64_t index, int y);
void halve_row(const deform::Halve& step, std::int64_t index, int y);
void band_row(const deform::CutBands& step, std::int64_t index, int y);

}  // namespace tilewise::cpu
