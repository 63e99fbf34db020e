// Warps images of any size, a block a tile of the result; see tile_sampler.cuh. The first warp
// prepares the matrix, and finds the tile's footprint from its four corners.
#pragma once

#include "cuda/sample/tile_sampler.cuh"

namespace tilewise::device {

constexpr SampleTilesShape shape = TILEWISE_CONSTANTS;
using Sampler = TileSampler<shape>;

struct Header {
  Matrix matrix;
  Footprint footprint;
};

TILEWISE_DEVICE void warp_tile(const SampleArguments& arguments, const void* host_bytes) {
  const Sampler sampler(arguments);
  Header* header = shared_at<Header>(0);
  if (thread_index() < warp_size) {
    const Reader<shape.coordinates> reader(arguments.coordinates, host_bytes);
    const Matrix matrix = read_matrix<shape.matrix_rows, shape.invert != 0>(reader, sampler.item());
    // Rounding keeps positions monotonic in x and in y, so the corners bound them exactly.
    const Rectangle& tile = sampler.tile();
    Footprint footprint =
        Sampler::footprint_of(matrix.times(tile.left + thread_index() % 2 * (tile.cols - 1),
                                           tile.top + thread_index() / 2 % 2 * (tile.rows - 1)));
    footprint.include_lanes<4>();
    if (thread_index() == 0) *header = {matrix, footprint};
  }
  sync_block();

  const Matrix matrix = header->matrix;
  const double x = sampler.first_pixel().x;
  const double first_y = sampler.first_pixel().y;
  const double row_step = sampler.row_step();
  const auto point_at = [&](int k) { return matrix.times(x, first_y + k * row_step); };
  sampler.sample(Footprint(header->footprint), point_at, point_at);
}

}  // namespace tilewise::device

using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
warp_tiles(TILEWISE_PARAMETER SampleArguments arguments,
           TILEWISE_PARAMETER HostBytes<shape.coordinates.in_parameters> host) {
  warp_tile(arguments, host.data());
}
