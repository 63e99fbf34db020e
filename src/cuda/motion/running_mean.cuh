// Adds a few frames to a weighted mean, a thread a pixel.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/motion/parameters.hpp"

using namespace tilewise;
using namespace tilewise::device;

constexpr MeanShape shape = TILEWISE_CONSTANTS;

TILEWISE_KERNEL(shape.bounds.threads, 1)
running_mean(TILEWISE_PARAMETER MeanArguments arguments,
             TILEWISE_PARAMETER HostBytes<shape.weights.in_parameters> host) {
  const Long index = Long{block_index()} * shape.bounds.threads + thread_index();
  if (index >= arguments.outputs) return;
  const Reader<shape.weights> weights(arguments.weights, host.data());
  const Long item = index / arguments.mean.pixels;
  const auto* own = weights.item(static_cast<int>(item));
  arguments.mean.add<TypeOf<shape.real>>(item, index % arguments.mean.pixels, [&](int frame) {
    return convert<double>(own[weights.offset(0, frame)]);
  });
}
