// Lets an operation be written once for both devices.
#pragma once

#include <cstdint>
#include <memory>

#include "cpu/backend.hpp"
#include "cuda/backend.hpp"

namespace tilewise::ops {

struct Worker {
  const cuda::Queue* queue = nullptr;  // Null on the CPU.

  template <class Problem>
  void run(const Problem& problem) const {
    if (queue != nullptr) {
      cuda::run(problem, *queue);
    } else {
      cpu::run(problem);
    }
  }

  // Calls `steps(worker)`, and a second time if they lack kernels: see cuda::compile_together.
  template <class Steps>
  void run_together(const Steps& steps) const {
    if (queue == nullptr) return steps(*this);
    cuda::compile_together(*queue, [&steps](const cuda::Queue& own) { steps(Worker{&own}); });
  }

  // Copies a dense array into `to`, which has any strides. The types are equal, or float32 or
  // float64 is rounded to the other.
  void scatter(const void* from, DType dtype, const View& to) const {
    queue != nullptr ? cuda::scatter(from, dtype, to, *queue) : cpu::scatter(from, dtype, to);
  }

  // Memory for the steps that are run while it is held.
  [[nodiscard]] std::shared_ptr<void> scratch(std::int64_t bytes) const {
    const auto size = static_cast<std::size_t>(bytes);
    return queue != nullptr ? cuda::allocate_scratch(size, *queue) : cpu::allocate(size);
  }
};

}  // namespace tilewise::ops
