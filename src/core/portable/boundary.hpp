// How an axis continues beyond its ends. `Index` is int on the GPU, and 64 bits wide on the host.
#pragma once

#include "core/portable/arithmetic.hpp"
#include "tilewise/enums.hpp"

namespace tilewise {

// After how many pixels an extended axis of `size` repeats, or 0 if it does not.
template <class Index>
constexpr Index period_of(Index size, Boundary boundary) {
  if (boundary == Boundary::reflect) return 2 * size;
  if (boundary == Boundary::mirror) return larger(2 * size - 2, Index{1});
  return boundary == Boundary::wrap ? size : 0;
}

// The pixel at an index within the first period.
template <class Index>
constexpr Index pixel_at_phase(Index phase, Index size, Boundary boundary) {
  if (boundary == Boundary::wrap) return phase;
  return smaller(phase, period_of(size, boundary) - phase - (boundary == Boundary::reflect));
}

// The pixel that stands at `index` of an axis of `size` once it is extended, or -1 for the fill.
template <class Index>
constexpr Index extended_index(Index index, Index size, Boundary boundary) {
  if (index >= 0 && index < size) return index;
  if (boundary == Boundary::constant) return -1;
  if (boundary == Boundary::nearest) return index < 0 ? 0 : size - 1;

  // Most indices lie within one period of the image, and need no division.
  const Index period = period_of(size, boundary);
  Index phase = index < period ? index : index - period;
  if (phase < -period || phase >= period) phase %= period;
  return pixel_at_phase(phase < 0 ? phase + period : phase, size, boundary);
}

}  // namespace tilewise
