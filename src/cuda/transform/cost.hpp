// How long a transform takes on noise.
#pragma once

#include "cuda/transform/tiling.hpp"

namespace tilewise::cuda {

// That of the launches which every transform has.
inline constexpr double least_transform_nanoseconds = 17'500;

double nanoseconds_of(const TransformProblem& problem, const Tiling& tiling, const Limits& limits);

}  // namespace tilewise::cuda
