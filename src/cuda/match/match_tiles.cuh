// Scores templates that fit in shared memory.
//
// A block takes a few tiles of score maps; tile_scorer.cuh maps them to threads. The last tile of a
// row or column moves back until it fits, and stores only the scores that its neighbour does not.
#pragma once

#include "cuda/match/tile_scorer.cuh"

namespace tilewise::device {

constexpr MatchTilesShape shape = TILEWISE_CONSTANTS;
using Scorer = TileScorer<shape>;
constexpr int scores_at_once = shape.shares <= 4 && !is_centred(shape.metric) ? 4 : 1;

struct Tile {
  int item;
  int top;
  int left;
  int repeated_rows;
  int repeated_cols;
};

TILEWISE_DEVICE Tile tile_at(const MatchArguments& arguments, int index) {
  if constexpr (shape.whole_maps != 0) return {index, 0, 0, 0, 0};
  const Division across = divide(index, arguments.tiles_across);
  const Division down = divide(across.quotient, arguments.tiles_down);
  const int top = smaller(down.remainder * shape.tile_rows, arguments.out_rows - shape.tile_rows);
  const int left =
      smaller(across.remainder * shape.tile_cols, arguments.out_cols - shape.tile_cols);
  return {down.quotient, top, left, down.remainder * shape.tile_rows - top,
          across.remainder * shape.tile_cols - left};
}

TILEWISE_DEVICE void match_block(const MatchArguments& arguments) {
  const int first = block_index() * shape.block_tiles;
  const int count = smaller(arguments.tile_count - first, shape.block_tiles);
  const Reader<shape.regions> regions(arguments.regions);
  const Reader<shape.templates> templates(arguments.templates);
  Scorer::run(
      count, regions,
      [&](int i) {
        const Tile tile = tile_at(arguments, first + i);
        return regions.item(tile.item) + regions.offset(tile.top, tile.left);
      },
      templates, [&](int i) { return templates.item(tile_at(arguments, first + i).item); });

  constexpr int team = Scorer::threads / shape.block_tiles;
  const auto [i, member] = divide<team>(thread_index());
  if (i >= count) return;
  const Tile tile = tile_at(arguments, first + i);
  const Long out_cols = shape.whole_maps != 0 ? shape.tile_cols : arguments.out_cols;
  auto* corner = static_cast<Scorer::Real*>(arguments.result) +
                 (Long{tile.item} * arguments.out_rows + tile.top) * out_cols + tile.left;
  TILEWISE_UNROLL_BY(scores_at_once)
  for (int index = member; index < Scorer::tile_scores; index += team) {
    const auto [y, x] = divide<shape.tile_cols>(index);
    if (y < tile.repeated_rows || x < tile.repeated_cols) continue;
    corner[shape.whole_maps != 0 ? index : y * out_cols + x] = Scorer::score(i, index);
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
match_tiles(TILEWISE_PARAMETER MatchArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  match_block(arguments);
}
