#pragma once

#include <memory>

#include "cuda/planning/job.hpp"
#include "cuda/transform/tiling.hpp"

namespace tilewise::cuda {

// Queues the transforms of a problem whose masks are within reach. The caller then queues a direct
// kernel for the outputs that they have marked, which takes the Marks that this gives.
std::shared_ptr<device::Marks> run_transforms(const TransformProblem& problem, const Tiling& tiling,
                                              const void* host_bytes, const Queue& queue);

}  // namespace tilewise::cuda
