// What remap and the warps share.
#pragma once

#include <cstdint>
#include <functional>

#include "ops/call/call.hpp"

namespace tilewise::ops {

// Throws for `area`, which needs the size of an output pixel.
void check_sampling(Interpolation interpolation);

using SampleSolver = std::function<void(const Arrays&, const Spline&, const Worker&)>;

// Solves a call of images and their coordinates as pictures. For `spline`, the solver gets the
// coefficients of a few images at a time.
Array solve_samples(const Call& call, Interpolation interpolation, const Extension& extension,
                    const SampleSolver& solver);

}  // namespace tilewise::ops
