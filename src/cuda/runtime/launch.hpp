// How an operation's plan reaches the GPU.
#pragma once

#include <cstddef>

#include "cuda/runtime/plan.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tilewise::cuda {

const Limits& limits(int device);

// Compiles the plan's kernel unless this process already has, and queues it. Every kernel takes two
// parameters by value: its arguments, and the bytes of a small host operand. A warm launch
// allocates nothing and formats nothing.
void launch(const Plan& plan, const void* arguments, const void* host_bytes, const Queue& queue);

// Queues a copy of pageable host memory, which the caller may free as soon as this returns.
void upload(void* device_data, const void* host_data, std::size_t bytes, const Queue& queue);

}  // namespace tilewise::cuda
