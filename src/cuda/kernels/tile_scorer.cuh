// Scores a block's tiles in shared memory.
//
// A thread has one vertical shift, a share of the template's rows, and all horizontal shifts in
// registers; shuffles add the shares.
#pragma once

#include "tile_centring.cuh"

namespace tilewise::device {

template <MatchTilesShape shape>
class TileScorer {
 public:
  using Real = TypeOf<shape.real>;
  static constexpr int threads = shape.bounds.threads;
  static constexpr int tile_scores = shape.tile_rows * shape.tile_cols;

  // Scores `count` tiles, whose pixels start at `region_origin(i)` and `template_origin(i)`. All
  // of the block's threads call this, and may then call `score`.
  template <class RegionOrigin, class TemplateOrigin>
  TILEWISE_DEVICE static void run(int count, const Reader<shape.regions>& region_reader,
                                  const RegionOrigin& region_origin,
                                  const Reader<shape.templates>& template_reader,
                                  const TemplateOrigin& template_origin) {
    load_stack<Memory::region_stack, threads>(Memory::region(0), region_reader, count,
                                              region_origin);
    const int templates = shape.one_template != 0 ? 1 : count;
    load_stack<Memory::template_stack, threads>(Memory::pattern(0), template_reader, templates,
                                                template_origin);
    finish_loads();
    if constexpr (is_centred(shape.metric)) TileCentring<shape>::run(count, templates);
    sum_terms(count);
    sync_block();
  }

  TILEWISE_DEVICE static Real score(int tile, int y, int x) {
    const Real sum = Memory::scores()[(tile * shape.tile_rows + y) * shape.tile_cols + x];
    if constexpr (is_centred(shape.metric)) return TileCentring<shape>::score(sum, tile, y, x);
    return sum;
  }

 private:
  using Memory = TileMemory<shape>;
  using Shifts = Real[shape.tile_cols];
  static constexpr int width = full_width(shape.real);

  template <int cols>
  TILEWISE_DEVICE static void add_columns(const Real* pixels, const Real* weights, Shifts& sums) {
    TILEWISE_UNROLL
    for (int j = 0; j < cols; ++j) {
      const Real weight = from_aligned_row(weights, j);
      TILEWISE_UNROLL
      for (int x = 0; x < shape.tile_cols; ++x) {
        sums[x] = add_term<shape.metric>(sums[x], from_aligned_row(pixels, x + j), weight);
      }
    }
  }

  TILEWISE_DEVICE static void add_row(const Real* pixels, const Real* weights, Shifts& sums) {
    // Unrolling more terms than this costs compile time and overflows the instruction cache.
    constexpr int max_terms = 600;
    constexpr int chunks = divide_up(shape.template_cols * shape.tile_cols, max_terms);
    constexpr int chunk =
        chunks == 1 ? shape.template_cols : larger(shape.template_cols / chunks / width, 1) * width;
    constexpr int in_chunks = shape.template_cols / chunk * chunk;
    TILEWISE_UNROLL_BY(1)
    for (int j = 0; j < in_chunks; j += chunk) add_columns<chunk>(pixels + j, weights + j, sums);
    add_columns<shape.template_cols - in_chunks>(pixels + in_chunks, weights + in_chunks, sums);
  }

  TILEWISE_DEVICE static void sum_terms(int count) {
    const auto [tile, task] = divide<shape.tile_tasks()>(thread_index());
    const auto [y, share] = divide<shape.shares>(task);
    Shifts sums = {};
    TILEWISE_UNROLL_BY(1)
    for (int i = tile < count ? share : shape.template_rows; i < shape.template_rows;
         i += shape.shares) {
      const Real* pixels = Memory::region(tile) + (y + i) * shape.region_pitch();
      const Real* weights = Memory::pattern(Memory::template_of(tile)) + i * shape.template_pitch();
      if constexpr (shape.sums_row_by_row()) {
        Shifts row_sums = {};
        add_row(pixels, weights, row_sums);
        TILEWISE_UNROLL
        for (int x = 0; x < shape.tile_cols; ++x) sums[x] += row_sums[x];
      } else {
        add_row(pixels, weights, sums);
      }
    }
    Real* row = Memory::scores() + (tile * shape.tile_rows + y) * shape.tile_cols;
    join_shares<shape.shares / 2, shape.tile_cols>(sums, share, row,
                                                   tile < count ? shape.tile_cols : 0);
  }

  // Adds the first `count` sums across the shares, and stores those of them that are `wanted`.
  // Partners trade halves, so the number of shuffles halves at each distance.
  template <int distance, int count>
  TILEWISE_DEVICE static void join_shares(Shifts& sums, int share, Real* to, int wanted) {
    if constexpr (distance == 0) {
      TILEWISE_UNROLL
      for (int x = 0; x < count; ++x) {
        if (x < wanted) to[x] = sums[x];
      }
    } else {
      constexpr int half = divide_up(count, 2);
      const bool upper = (share & distance) != 0;
      TILEWISE_UNROLL
      for (int x = 0; x < half; ++x) {
        const Real low = sums[x];
        const Real high = x + half < count ? sums[x + half] : 0;
        sums[x] = (upper ? high : low) + shuffle_xor(upper ? low : high, distance);
      }
      join_shares<distance / 2, half>(sums, share, upper ? to + half : to,
                                      upper ? wanted - half : smaller(wanted, half));
    }
  }
};

}  // namespace tilewise::device
