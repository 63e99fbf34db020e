// What `match` takes from the correlation's plans.
#pragma once

#include "core/choice.hpp"
#include "cuda/filter/parameters.hpp"
#include "cuda/planning/job.hpp"
#include "cuda/transform/tiling.hpp"

namespace tilewise::cuda {

// The sum in chunks of a mask of any size, for the metrics that are not centred.
Way chunks_way(const TransformProblem& problem, const Limits& limits);
Job<device::CorrelateArguments> plan_chunks(const TransformProblem& problem, const Limits& limits);

// Sums of products by transforms, and then directly where those fall short.
void transform_products(const TransformProblem& problem, const Tiling& tiling,
                        const void* host_bytes, const Queue& queue);

}  // namespace tilewise::cuda
