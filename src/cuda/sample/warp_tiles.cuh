// Warps images of any size, a block a tile of the result; see tile_sampler.cuh. The first warp
// prepares the matrix, and finds the tile's footprint from its four corners.
#pragma once

#include "cuda/sample/tile_sampler.cuh"

namespace tilewise::device {

constexpr SampleTilesShape shape = TILEWISE_CONSTANTS;
using Sampler = TileSampler<shape>;

struct Header {
  Warp warp;
  Footprint footprint;
};

TILEWISE_DEVICE void warp_tile(const SampleArguments& arguments, const void* host_bytes) {
  const Sampler sampler(arguments);
  const Point<int> first = arguments.band.first;
  Header* header = shared_at<Header>(0);
  if (thread_index() < warp_size) {
    const Warp warp = read_warp<shape>(arguments, host_bytes, sampler.item());
    // Rounding keeps positions monotonic in x and in y, so the corners bound them exactly.
    const Rectangle& tile = sampler.tile();
    Footprint footprint = Sampler::footprint_of(
        warp.matrix.at(first.x + tile.left + thread_index() % 2 * (tile.cols - 1),
                       first.y + tile.top + thread_index() / 2 % 2 * (tile.rows - 1)));
    footprint.include_lanes<4>();
    if (thread_index() == 0) *header = {warp, footprint};
  }
  sync_block();

  const Warp warp = header->warp;
  const double x = first.x + sampler.first_pixel().x;
  const double first_y = first.y + sampler.first_pixel().y;
  const double row_step = sampler.row_step();
  const auto point_at = [&](int k) { return position_of(warp, x, first_y + k * row_step); };
  sampler.sample(Footprint(header->footprint), point_at, point_at);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
warp_tiles(TILEWISE_PARAMETER SampleArguments arguments,
           TILEWISE_PARAMETER HostBytes<shape.coordinates.in_parameters> host) {
  warp_tile(arguments, host.data());
}
