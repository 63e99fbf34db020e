// A job is a kernel's plan and its arguments. Each family makes jobs with pure functions of a
// problem and a card's limits, in which a batch has at most `max_items` items, and an operand that
// is still on the host fits in a kernel's parameters.
#pragma once

#include <memory>
#include <optional>

#include "cuda/backend.hpp"
#include "cuda/planning/describe.hpp"
#include "cuda/runtime/launch.hpp"

namespace tilewise::cuda {

template <class Arguments>
struct Job {
  Plan plan;
  Arguments arguments;
};

template <class Arguments>
void launch(const Job<Arguments>& job, const Queue& queue, const void* host_bytes = nullptr) {
  launch(job.plan, &job.arguments, host_bytes, queue);
}

// Brings masks, weights or matrices within a kernel's reach, and rewrites their operand to match.
// Few bytes from the host go in the kernel's parameters, and more are uploaded.
class Reachable {
 public:
  Reachable(const Batch& batch, Operand& operand, const Queue& queue);

  [[nodiscard]] const void* parameter() const { return parameter_ ? &*parameter_ : nullptr; }

 private:
  std::optional<device::HostBytes<1>> parameter_;
  std::shared_ptr<void> uploaded_;
};

// Launches `plan(problem, limits)` for a problem with one operand that may be on the host.
template <class Problem, class Planner>
void run_with(Problem problem, Operand Problem::* small_operand, const Planner& plan,
              const Queue& queue) {
  const Reachable operand(problem.batch, problem.*small_operand, queue);
  launch(plan(problem, limits(queue.device)), queue, operand.parameter());
}

}  // namespace tilewise::cuda
