// portable::KnownPixels of a window and its template, in vectors.
#pragma once

#include <cstdint>

#include "core/portable/motion/peak.hpp"
#include "cpu/transform/plane.hpp"

namespace tilewise::cpu {

// The two have one size.
portable::KnownPixels sum_known(const Plane<const float>& window,
                                const Plane<const float>& pattern);
portable::KnownPixels sum_known(const Plane<const double>& window,
                                const Plane<const double>& pattern);

}  // namespace tilewise::cpu
