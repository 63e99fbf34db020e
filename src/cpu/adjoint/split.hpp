// Splitting many positions at once into a pixel and a fraction, as AxisTaps::find does.
#pragma once

#include <cstdint>

namespace tilewise::cpu {

struct Splitting {
  double origin;
  double nudge;
  int taps;
  int size;
};

// `firsts` gets the first tap if all of them are pixels, and else -1. The arrays have room for
// `count` rounded up to 8.
void split(const Splitting& axis, const double* positions, int count, std::int32_t* firsts,
           double* fractions);

}  // namespace tilewise::cpu
