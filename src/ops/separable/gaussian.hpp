#pragma once

#include <cstdint>
#include <vector>

#include "tilewise/enums.hpp"

namespace tilewise::ops {

// The weights along an axis of `side` pixels, with that of the output's own pixel at half their
// number. Those that always meet the same value are added, so they are at most 2 side + 1.
std::vector<double> gaussian_weights(std::int64_t side, double sigma, std::int64_t order,
                                     Boundary boundary);

}  // namespace tilewise::ops
