// The GPUs, their memory, and the way of host arrays through them. Every function is thread-safe,
// leaves the caller's CUDA context as it was, and throws Error if there is no usable GPU.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "core/problem.hpp"
#include "cuda/runtime/plan.hpp"
#include "tilewise/context.hpp"
#include "tilewise/runtime.hpp"

namespace tilewise::cuda {

// Where GPU work goes.
struct Queue {
  int device = 0;
  void* stream = nullptr;
  const Allocator* scratch = nullptr;      // The caller's allocator, if there is one.
  std::vector<Kernel>* missing = nullptr;  // For `compile_together`.
};

// Runs `steps`, and compiles the kernels that they lack side by side. From the first such kernel
// on, the steps launch nothing, and they are run again once all are compiled. So they must give the
// same result when they are repeated, and must not wait for their own results.
void compile_together(const Queue& queue, const std::function<void(const Queue&)>& steps);

void set_to_zero(void* data, std::size_t bytes, const Queue& queue);

// Memory that any stream may use. Letting go of it waits for the GPU, which CUDA forbids while a
// graph is being captured.
std::shared_ptr<void> allocate(std::size_t bytes, int device);

// Memory for work on `queue` alone, which may be let go of as soon as that work is queued.
std::shared_ptr<void> allocate_scratch(std::size_t bytes, const Queue& queue);

// Runs a problem whose arrays are on the host: sends chunks of the batch to the GPU, has `work`
// queue each one, and returns when all results are back. Inputs already on that GPU stay there.
using Work = std::function<void(const Arrays& chunk, const Queue& queue)>;
void run_staged(const Arrays& arrays, const Queue& queue, const Work& work);

// Throws an Error that says what is missing, unless that GPU can run kernels.
void require_device(int device);

// The GPUs that can run kernels; throws like require_device if there is none.
std::vector<Gpu> gpus();

// The index of the first of them, for work that names no card. It opens none.
int first_usable_device();

}  // namespace tilewise::cuda
