#pragma once

#include <algorithm>
#include <cstdint>

#include "tilewise/options.hpp"

namespace tilewise {

// After how many pixels an extended axis of `size` repeats, or 0 if it does not.
constexpr std::int64_t period_of(std::int64_t size, Boundary boundary) {
  switch (boundary) {
    case Boundary::reflect:
      return 2 * size;
    case Boundary::mirror:
      return std::max<std::int64_t>(2 * size - 2, 1);
    case Boundary::wrap:
      return size;
    default:
      return 0;
  }
}

// The pixel that stands at `index` of an axis of `size` once it is extended, or -1 for the fill.
constexpr std::int64_t extended_index(std::int64_t index, std::int64_t size, Boundary boundary) {
  if (index >= 0 && index < size) return index;
  if (boundary == Boundary::constant) return -1;
  if (boundary == Boundary::nearest) return index < 0 ? 0 : size - 1;

  // Most indices lie within one period of the image, and need no division.
  const std::int64_t period = period_of(size, boundary);
  std::int64_t phase = index < period ? index : index - period;
  if (phase < -period || phase >= period) phase %= period;
  if (phase < 0) phase += period;
  if (boundary == Boundary::wrap) return phase;
  return std::min(phase, period - phase - (boundary == Boundary::reflect ? 1 : 0));
}

}  // namespace tilewise
