#pragma once

#include "cuda/planning/job.hpp"
#include "cuda/sums/parameters.hpp"

namespace tilewise::cuda {

Job<device::PartsArguments> plan_parts(const void* partial_sums, std::int64_t items, int parts,
                                       const Result& result, const Limits& limits);

// A job of several parts writes partial sums, which a second one adds into the result.
template <class Arguments>
void launch_in_parts(Job<Arguments> job, std::int64_t items, const Result& result,
                     const Queue& queue, const void* host_bytes = nullptr) {
  const int parts = job.arguments.parts.value;
  if (parts == 1) return launch(job, queue, host_bytes);
  const std::shared_ptr<void> partial_sums =
      allocate_scratch(items * parts * result.item_size() * size_of(result.dtype), queue);
  job.arguments.result = partial_sums.get();
  launch(job, queue, host_bytes);
  launch(plan_parts(partial_sums.get(), items, parts, result, limits(queue.device)), queue);
}

}  // namespace tilewise::cuda
