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
  const auto phase = [index](std::int64_t period) {
    // Most indices lie within one period of the image, and need no division.
    const std::int64_t shifted = index < 0        ? index + period
                                 : index < period ? index
                                                  : index - period;
    if (shifted >= 0 && shifted < period) return shifted;
    const std::int64_t rest = index % period;
    return rest < 0 ? rest + period : rest;
  };
  switch (boundary) {
    case Boundary::nearest:
      return index < 0 ? 0 : size - 1;
    case Boundary::reflect:
      return std::min(phase(2 * size), 2 * size - 1 - phase(2 * size));
    case Boundary::mirror:
      return size == 1 ? 0 : std::min(phase(2 * size - 2), 2 * size - 2 - phase(2 * size - 2));
    case Boundary::wrap:
      return phase(size);
    default:
      return -1;
  }
}

}  // namespace tilewise
