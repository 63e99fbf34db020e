// How a call's inputs line up, and where its work runs.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "core/problem.hpp"
#include "cuda/backend.hpp"
#include "ops/call/inputs.hpp"

namespace tilewise::ops {

using Inputs = std::initializer_list<Input>;

// The shape of the batch. `purpose` leads to the remedy for batches that do not broadcast.
Dims broadcast_batches(Inputs inputs, std::string_view purpose);

// Gives an input a stride for each axis of that batch.
Operand broadcast(const Input& input, int batch_axes);

// Drops batch axes of extent 1, and joins neighbours that every input walks as one.
Arrays merged(const Arrays& arrays);

// Nothing for work on the CPU. The first input decides, unless the context names a GPU.
std::optional<cuda::Queue> working_queue(Inputs inputs, const Context& context);

}  // namespace tilewise::ops
