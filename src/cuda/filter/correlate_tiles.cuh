// Correlates images and masks of any size, a block a tile; see tile_correlator.cuh.
#pragma once

#include "cuda/filter/tile_correlator.cuh"

using namespace tilewise;
using namespace tilewise::device;

constexpr CorrelateTilesShape shape = TILEWISE_CONSTANTS;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
correlate_tiles(TILEWISE_PARAMETER CorrelateArguments arguments,
                TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  const TileCorrelator<shape> correlator(arguments, host.data(), block_index());
  if constexpr (shape.chunked != 0) {
    correlator.apply_in_chunks();
  } else {
    correlator.apply_bank();
  }
}
