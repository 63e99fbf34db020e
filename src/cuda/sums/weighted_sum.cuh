// Sums the planes of a stack, each times its weight.
//
// A thread owns a few packs of pixels and walks down the stack, several planes at a time. A block
// is `block_items` x `depth` x `lanes` threads: where a plane is small, the threads that follow it
// take the next planes, so that loads stay coalesced, and a tree in shared memory joins them.
// Parts take turns along the stack, so that the whole GPU reads one moving stretch of memory, and
// all end together.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/sums/parameters.hpp"

namespace tilewise::device {

constexpr WeightedSumShape shape = TILEWISE_CONSTANTS;
constexpr int width = shape.stack.width;
using Real = TypeOf<shape.real>;
using Element = TypeOf<shape.stack.type>;
using Weight = TypeOf<shape.weights.type>;
using Pixels = Pack<Real, shape.thread_pixels()>;

template <class T>
TILEWISE_DEVICE const T* bytes_on(const T* pointer, Long bytes) {
  return reinterpret_cast<const T*>(reinterpret_cast<const char*>(pointer) + bytes);
}

// A warp's narrow loads ask memory for too little at a time. Whole 256 bytes take 3 x 3 planes from
// 89% of an H100's floor to 93%.
template <class T>
TILEWISE_DEVICE Pack<T, width> read_pixels(const T* from) {
  if constexpr (sizeof(T) * width == 4 && shape.stack.is_aligned != 0) {
    return load_with_neighbours(reinterpret_cast<const Pack<T, width>*>(from));
  } else {
    return read_pack<shape.stack>(from);
  }
}

// A thread's way down the stack.
struct Walk {
  const Element* packs[shape.thread_packs];
  const Weight* weight;

  TILEWISE_DEVICE void advance(const Step& step) {
    TILEWISE_UNROLL
    for (const Element*& pack : packs) pack = bytes_on(pack, step.pixels);
    weight = bytes_on(weight, step.weights);
  }
};

// Adds the next `count` planes of the walk, which is at most `planes_at_once`.
TILEWISE_DEVICE void add_planes(const WeightedSumArguments& arguments, Walk& walk, int count,
                                LongSum<Real>* totals) {
  Pack<Element, width> loaded[shape.planes_at_once][shape.thread_packs] = {};
  Real weights[shape.planes_at_once] = {};
  TILEWISE_UNROLL
  for (int k = 0; k < shape.planes_at_once; ++k) {
    if (k > 0) walk.advance(arguments.step);
    if (k >= count) continue;
    TILEWISE_UNROLL
    for (int p = 0; p < shape.thread_packs; ++p) loaded[k][p] = read_pixels(walk.packs[p]);
    weights[k] = convert<Real>(*walk.weight);
  }
  Pixels sums = {};
  TILEWISE_UNROLL
  for (int k = 0; k < shape.planes_at_once; ++k) {
    TILEWISE_UNROLL
    for (int p = 0; p < shape.thread_packs; ++p) {
      const Pack<Real, width> pixels = convert_pack<Real>(loaded[k][p]);
      TILEWISE_UNROLL
      for (int i = 0; i < width; ++i) sums.values[p * width + i] += weights[k] * pixels.values[i];
    }
  }
  TILEWISE_UNROLL
  for (int i = 0; i < shape.thread_pixels(); ++i) totals[i].add(sums.values[i]);
}

// Leaves the sum over all levels in the threads of level 0. Each round folds eight levels into one.
// The code runs once and comes cold from memory, so short loops are quicker than unrolled ones.
TILEWISE_DEVICE void join_levels(const WeightedSumArguments& arguments, int level, Pixels& sums) {
  constexpr int fold = 8;
  Pixels* mine = shared_at<Pixels>(0) + thread_index();
  TILEWISE_UNROLL_BY(1)
  for (int levels = arguments.depth.value; levels > 1;) {
    const int kept = divide_up(levels, fold);
    if (level >= kept && level < levels) *mine = sums;
    sync_block();
    TILEWISE_UNROLL_BY(1)
    for (int step = kept; level < kept && level + step < levels; step += kept) {
      const Pixels other = mine[step * arguments.lanes.value];
      TILEWISE_UNROLL
      for (int i = 0; i < shape.thread_pixels(); ++i) sums.values[i] += other.values[i];
    }
    levels = kept;
  }
}

TILEWISE_DEVICE void sum_block(const WeightedSumArguments& arguments, const void* host_bytes) {
  const auto [thread_row, lane] = divide(thread_index(), arguments.lanes);
  const auto [block_item, level] = divide(thread_row, arguments.depth);
  const auto [block_row, tile] = divide(block_index(), arguments.tiles);
  const auto [group, part] = divide(block_row, arguments.parts);
  const int item = group * arguments.block_items + block_item;
  const int lanes = arguments.lanes.value;
  const int depth = arguments.depth.value;
  const Long first_pack = Long{tile} * lanes * shape.thread_packs + lane;
  const bool has_item = block_item < arguments.block_items && item < arguments.items;
  const int own_level = has_item ? level : depth;

  const Reader<Access(shape.stack)> stack(arguments.stack);
  const Reader<shape.weights> weights(arguments.weights, host_bytes);
  const Long first_plane = Long{part} * depth + level;
  Walk walk{.packs = {}, .weight = weights.item(item) + weights.offset(0, first_plane)};
  TILEWISE_UNROLL
  for (int p = 0; p < shape.thread_packs; ++p) {
    // Packs beyond the plane repeat its last one, and are not stored.
    const Long pack = smaller(first_pack + p * lanes, arguments.plane_packs - 1);
    const Long offset =
        shape.stack.layout >= layouts::dense
            ? pack * width
            : stack.offset(pack / arguments.row_packs, pack % arguments.row_packs * width);
    walk.packs[p] = stack.item(item) + first_plane * stack.plane_stride() + offset;
  }

  Real* to =
      static_cast<Real*>(arguments.result) +
      ((Long{item} * arguments.parts.value + part) * arguments.plane_packs + first_pack) * width;
  const auto packs_left = static_cast<int>(smaller(arguments.plane_packs - first_pack, 1 << 30));

  let_next_kernel_start();
  LongSum<Real> totals[shape.thread_pixels()];
  const int apart = arguments.apart.value;
  Long left = has_item ? arguments.planes - first_plane : 0;
  TILEWISE_UNROLL_BY(1)
  for (; left > (shape.planes_at_once - 1) * apart; left -= shape.planes_at_once * apart) {
    add_planes(arguments, walk, shape.planes_at_once, totals);
    walk.advance(arguments.step);
  }
  if (left > 0) {
    const int count = divide(static_cast<int>(left) + apart - 1, arguments.apart).quotient;
    add_planes(arguments, walk, count, totals);
  }

  Pixels sums;
  TILEWISE_UNROLL
  for (int i = 0; i < shape.thread_pixels(); ++i) sums.values[i] = totals[i].total();
  join_levels(arguments, own_level, sums);
  if (own_level > 0) return;

  TILEWISE_UNROLL
  for (int p = 0; p < shape.thread_packs; ++p) {
    Real pack[width];
    TILEWISE_UNROLL
    for (int i = 0; i < width; ++i) pack[i] = sums.values[p * width + i];
    if (p * lanes < packs_left) store_row<shape.store_width, true>(to + p * lanes * width, pack);
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
weighted_sum(TILEWISE_PARAMETER WeightedSumArguments arguments,
             TILEWISE_PARAMETER HostBytes<shape.weights.in_parameters> host) {
  sum_block(arguments, host.data());
}
