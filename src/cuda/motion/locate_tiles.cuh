// Locates templates whose score maps fit in shared memory.
//
// A block takes a few items, and scores their maps a tile at a time (tile_scorer.cuh). Then a warp
// finds each map's peak.
#pragma once

#include "cuda/match/tile_scorer.cuh"
#include "cuda/motion/team.cuh"

namespace tilewise::device {

constexpr LocateTilesShape shape = TILEWISE_CONSTANTS;
constexpr MatchTilesShape tiles = shape.tiles;
using Scorer = TileScorer<tiles>;
using Real = Scorer::Real;

TILEWISE_DEVICE void locate_block(const LocateArguments& arguments) {
  constexpr portable::Search search = shape.search;
  constexpr int map_size = search.rows * search.cols;
  constexpr int across = divide_up(search.cols, tiles.tile_cols);
  constexpr int down = divide_up(search.rows, tiles.tile_rows);
  const int first = block_index() * tiles.block_tiles;
  const int count = smaller(arguments.items - first, tiles.block_tiles);
  const Reader<tiles.regions> regions(arguments.regions);
  const Reader<tiles.templates> templates(arguments.templates);
  Real* const maps = shared_at<Real>(shape.maps_start());

  TILEWISE_UNROLL_BY(1)
  for (int tile = 0; tile < down * across; ++tile) {
    // The last tile of a row or column moves back until it fits.
    const int top = smaller(tile / across * tiles.tile_rows, search.rows - tiles.tile_rows);
    const int left = smaller(tile % across * tiles.tile_cols, search.cols - tiles.tile_cols);
    Scorer::run(
        count, regions, [&](int i) { return regions.item(first + i) + regions.offset(top, left); },
        templates, [&](int i) { return templates.item(first + i); });
    TILEWISE_UNROLL_BY(1)
    for (int index = thread_index(); index < count * Scorer::tile_scores;
         index += Scorer::threads) {
      const auto [i, place] = divide<Scorer::tile_scores>(index);
      const auto [y, x] = divide<tiles.tile_cols>(place);
      maps[i * map_size + (top + y) * search.cols + left + x] = Scorer::score(i, place);
    }
    sync_block();
  }

  let_next_kernel_start();
  for (int i = thread_index() / warp_size; i < count; i += Scorer::threads / warp_size) {
    portable::PeakFinder(Team<warp_size>{}, search, maps + i * map_size,
                         pixels_of<Real>(regions, first + i), pixels_of<Real>(templates, first + i))
        .report(arguments.findings, first + i);
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
locate_tiles(TILEWISE_PARAMETER LocateArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  locate_block(arguments);
}
