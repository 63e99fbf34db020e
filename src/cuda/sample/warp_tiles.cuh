// Warps images of any size, a block a few tiles of the result in turn; see tile_sampler.cuh.
// Nothing can be loaded until a matrix is inverted, which takes as long as a fifth of a tile. So
// the first warp prepares all of the block's tiles at once, four lanes each for the corners of a
// footprint.
#pragma once

#include "cuda/sample/tile_sampler.cuh"

namespace tilewise::device {

constexpr SampleTilesShape shape = TILEWISE_CONSTANTS;
using Sampler = TileSampler<shape>;

struct Header {
  Warp warp;
  Footprint footprint;
};

static_assert(SampleTilesShape::most_block_tiles * sizeof(Header) <=
              SampleTilesShape::header_bytes);

TILEWISE_DEVICE void warp_block(const SampleArguments& arguments, const void* host_bytes) {
  const Point<int> first = arguments.band.first;
  const int first_tile = block_index() * arguments.block_tiles;
  const int count = smaller(arguments.tiles - first_tile, arguments.block_tiles);
  Header* headers = shared_at<Header>(0);
  if (thread_index() < warp_size) {
    const auto [number, corner] = divide<4>(thread_index());
    const Sampler sampler(arguments, first_tile + smaller(number, count - 1));
    const Warp warp = read_warp<shape>(arguments, host_bytes, sampler.item());
    // Rounding keeps positions monotonic in x and in y, so the corners bound them exactly.
    const Rectangle& tile = sampler.tile();
    Footprint footprint =
        Sampler::footprint_of(warp.matrix.at(first.x + tile.left + corner % 2 * (tile.cols - 1),
                                             first.y + tile.top + corner / 2 * (tile.rows - 1)));
    footprint.include_lanes<4>();
    if (corner == 0 && number < count) headers[number] = {warp, footprint};
  }

  TILEWISE_UNROLL_BY(1)
  for (int number = 0; number < count; ++number) {
    sync_block();
    const Sampler sampler(arguments, first_tile + number);
    const Warp warp = headers[number].warp;
    const double x = first.x + sampler.first_pixel().x;
    const double first_y = first.y + sampler.first_pixel().y;
    const double row_step = sampler.row_step();
    const auto point_at = [&](int k) { return position_of(warp, x, first_y + k * row_step); };
    sampler.sample(Footprint(headers[number].footprint), point_at, point_at);
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
warp_tiles(TILEWISE_PARAMETER SampleArguments arguments,
           TILEWISE_PARAMETER HostBytes<shape.coordinates.in_parameters> host) {
  warp_block(arguments, host.data());
}
