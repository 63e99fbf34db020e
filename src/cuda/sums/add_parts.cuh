// Adds up the partial sums of weighted_sum or dot.
//
// A group of threads shares a pack of the result, and takes its parts in turn. The kernel starts
// early and waits, so only one round of loads and a tree follow the end of the first kernel.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/sums/parameters.hpp"

namespace tilewise::device {

constexpr PartsShape shape = TILEWISE_CONSTANTS;
constexpr int width = shape.width;
using Real = TypeOf<shape.real>;
using Sums = Pack<Real, width>;

TILEWISE_DEVICE void add_block(const PartsArguments& arguments) {
  const auto [group, lane] = divide<shape.lanes>(thread_index());
  const int pack = block_index() * (shape.bounds.threads / shape.lanes) + group;
  const auto [item, place] = divide(pack, arguments.item_packs);
  const Long step = arguments.item_packs.value;
  const Sums* parts =
      static_cast<const Sums*>(arguments.partial_sums) + item * step * arguments.parts + place;
  const int count = pack < arguments.packs ? arguments.parts : 0;

  wait_for_previous_kernel();
  constexpr int at_once = 2;
  Sums sums{};
  TILEWISE_UNROLL_BY(1)
  for (int first = lane; first < count; first += at_once * shape.lanes) {
    Sums loaded[at_once] = {};
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k) {
      const int part = first + k * shape.lanes;
      if (part < count) loaded[k] = parts[part * step];
    }
    TILEWISE_UNROLL
    for (int i = 0; i < width; ++i) sums.values[i] += loaded[0].values[i] + loaded[1].values[i];
  }

  // Warps first, all pixels side by side, so that one barrier serves them all.
  constexpr int warps = divide_up(shape.lanes, warp_size);
  TILEWISE_UNROLL
  for (int i = 0; i < width; ++i) {
    sums.values[i] = sum_over_lanes<smaller(shape.lanes, warp_size)>(sums.values[i]);
  }
  Sums* slots = shared_at<Sums>(0) + thread_index() / warp_size;
  if constexpr (warps > 1) {
    if (lane % warp_size == 0) *slots = sums;
    sync_block();
  }
  if (lane > 0 || count == 0) return;
  TILEWISE_UNROLL
  for (int warp = 1; warp < warps; ++warp) {
    TILEWISE_UNROLL
    for (int i = 0; i < width; ++i) sums.values[i] += slots[warp].values[i];
  }
  static_cast<Sums*>(arguments.result)[pack] = sums;
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
add_parts(TILEWISE_PARAMETER PartsArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  add_block(arguments);
}
