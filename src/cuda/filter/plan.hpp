// What `match` and the filters of pictures take from the correlation's plans.
#pragma once

#include "core/choice.hpp"
#include "cuda/filter/parameters.hpp"
#include "cuda/planning/job.hpp"
#include "cuda/transform/tiling.hpp"

namespace tilewise::cuda {

// For masks of up to 256 weights and 32 a side. The result may have any type, and channels.
Job<device::CorrelateArguments> plan_whole_masks(const CorrelateProblem& problem, DType real,
                                                 const Limits& limits);

// The sum in chunks of a mask of any size, for the metrics that are not centred.
Way chunks_way(const TransformProblem& problem, const Limits& limits);
Job<device::CorrelateArguments> plan_chunks(const TransformProblem& problem, const Limits& limits);

// Sums of products by transforms, and then directly where those fall short.
void transform_products(const TransformProblem& problem, const Tiling& tiling,
                        const void* host_bytes, const Queue& queue);

}  // namespace tilewise::cuda
