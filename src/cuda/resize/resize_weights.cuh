// Fills the tables of both axes. An output has a thread, or a warp if it reads many pixels.
#pragma once

#include "cuda/device/sums.cuh"
#include "cuda/resize/parameters.hpp"

using namespace tilewise;
using namespace tilewise::device;

constexpr ResizeWeightsShape shape = TILEWISE_CONSTANTS;

TILEWISE_KERNEL(ResizeWeightsShape::threads, 1)
resize_weights(TILEWISE_PARAMETER ResizeArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  using Real = TypeOf<shape.real>;
  let_next_kernel_start();
  const int lane = thread_index() % shape.lanes;
  int index =
      block_index() * (ResizeWeightsShape::threads / shape.lanes) + thread_index() / shape.lanes;
  const bool is_down = index < arguments.down.outputs;
  if (!is_down) index -= arguments.down.outputs;
  const ResizeTable& table = is_down ? arguments.down : arguments.across;
  if (index >= table.outputs) return;

  const int output = table.first + index;
  const portable::Taps taps = table.axis.taps(output);
  LongSum<double> sum;
  for (int i = lane; i < taps.count; i += shape.lanes) {
    sum.add(table.axis.weight<double>(output, taps.first + i));
  }
  const double total = sum_over_lanes<shape.lanes>(sum.total());
  Real* weights = static_cast<Real*>(table.weights) + Long{index} * table.pitch;
  for (int i = lane; i < taps.count; i += shape.lanes) {
    weights[i] = static_cast<Real>(table.axis.weight<double>(output, taps.first + i) / total);
  }
  if (lane == 0) table.taps[index] = taps;
}
