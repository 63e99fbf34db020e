// Remaps images of any size, a block a tile of the result; see tile_sampler.cuh. Each thread keeps
// its points in registers while the block joins their footprints.
#pragma once

#include "cuda/sample/tile_sampler.cuh"

namespace tilewise::device {

constexpr SampleTilesShape shape = TILEWISE_CONSTANTS;
constexpr int warps = shape.bounds.threads / warp_size;
static_assert(warps * sizeof(Footprint) <= SampleTilesShape::header_bytes);
using Sampler = TileSampler<shape>;
using Coordinate = PointCoordinate<shape>;

TILEWISE_DEVICE void remap_tile(const SampleArguments& arguments) {
  const Sampler sampler(arguments);
  const Reader<shape.coordinates> reader(arguments.coordinates);
  const Point<int> first = sampler.first_pixel();
  const int count = sampler.pixel_count();
  const auto* column = reader.item(sampler.item()) + reader.offset(first.y, first.x);
  const Long step = reader.offset(sampler.row_step(), 0);
  const auto read = [&](int k) {
    return read_point<Coordinate, shape.origin>(reader, column + k * step);
  };
  Point<Coordinate> points[shape.thread_pixels] = {};
  TILEWISE_UNROLL
  for (int k = 0; k < shape.thread_pixels; ++k) {
    if (k < count) points[k] = read(k);
  }

  Footprint footprint;
  TILEWISE_UNROLL
  for (int k = 0; k < shape.thread_pixels; ++k) {
    if (k < count) footprint.include(Sampler::footprint_of(points[k]));
  }
  footprint.include_lanes<warp_size>();
  Footprint* of_warps = shared_at<Footprint>(0);
  if (thread_index() % warp_size == 0) of_warps[thread_index() / warp_size] = footprint;
  sync_block();
  TILEWISE_UNROLL
  for (int warp = 0; warp < warps; ++warp) footprint.include(of_warps[warp]);

  sampler.sample(footprint, [&](int k) { return points[k]; }, read);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
remap_tiles(TILEWISE_PARAMETER SampleArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  remap_tile(arguments);
}
