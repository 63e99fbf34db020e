// The pixels round one point, fetched one by one: the way that works for any point of any image.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace tilewise::cpu {

// Points to sample the extended plane at, which starts `offset` elements into `images`.
struct PatchRequest {
  const Operand& images;
  std::int64_t offset;
  Extension extension;
  int taps;  // Along each axis: 1, 2 or 4.
  const double* x;
  const double* y;
  std::int64_t count;
};

// Writes each point's taps x taps pixels, and the fractions by which it lies past its own pixel:
// 0 for a single tap. `fraction_y` is NaN for a point that gives NaN.
void load_patches(const PatchRequest& request, float* patches, float* fraction_x,
                  float* fraction_y);
void load_patches(const PatchRequest& request, double* patches, double* fraction_x,
                  double* fraction_y);

// A point this far beyond an edge pixel has no weight on the image any more.
constexpr int reach_of(int taps) { return taps == 4 ? 2 : 1; }

// How many taps precede the pixel that a point lies in.
constexpr int taps_before(int taps) { return taps == 4 ? 1 : 0; }

// A position along one axis, as the kernels take it.
struct Split {
  std::int64_t first_tap;
  double fraction;
};

// `whole` is the position's floor.
constexpr Split split(int taps, double position, std::int64_t whole) {
  const double fraction = position - static_cast<double>(whole);
  if (taps == 1) return {.first_tap = whole + (fraction >= 0.5 ? 1 : 0), .fraction = 0};
  return {.first_tap = whole - taps_before(taps), .fraction = fraction};
}

}  // namespace tilewise::cpu
