#pragma once

#include "parameters.hpp"

namespace tilewise::device {

// Whether a metric removes each side's mean.
constexpr bool is_centred(int metric) { return metric == metrics::zncc || metric == metrics::zssd; }

struct MatchArguments {
  Source regions{};
  Source templates{};
  void* result = nullptr;
  int out_rows = 0;
  int out_cols = 0;

  // For match_tiles.
  int tile_count = 0;
  Divisor tiles_across{};
  Divisor tiles_down{};

  // For match_direct.
  int template_rows = 0;
  int template_cols = 0;
  Long outputs = 0;
};

struct MatchDirectShape {
  static constexpr int threads = 256;
  static constexpr int shared_bytes = 5 * (threads / warp_size) * 8;

  Access regions{};
  Access templates{};
  int real = types::float32;
  int metric = metrics::product;
};

// A tile is a rectangle of scores, with its own copy of the pixels under it.
struct MatchTilesShape {
  Access regions{};
  Access templates{};
  int real = types::float32;
  int metric = metrics::product;
  int template_rows = 0;
  int template_cols = 0;
  int tile_rows = 0;  // For a centred metric, a tile is no larger than the template.
  int tile_cols = 0;
  int whole_maps = 0;  // Whether each item is one tile.
  int block_tiles = 1;
  int one_template = 0;  // Whether all of a block's tiles have the same.
  int shares = 1;        // Threads that split the template's rows: a power of two, up to a warp.
  Bounds bounds{};

  [[nodiscard]] constexpr int region_rows() const { return tile_rows + template_rows - 1; }
  [[nodiscard]] constexpr int region_cols() const { return tile_cols + template_cols - 1; }
  [[nodiscard]] constexpr int region_pitch() const { return padded_pitch(region_cols(), real); }
  [[nodiscard]] constexpr int template_pitch() const { return padded_pitch(template_cols, real); }
  [[nodiscard]] constexpr int moments_pitch() const { return region_cols() | 1; }
  [[nodiscard]] constexpr int block_templates() const {
    return one_template != 0 ? 1 : block_tiles;
  }
  [[nodiscard]] constexpr int tile_tasks() const { return tile_rows * shares; }

  // The error bound allows 256 additions in a row.
  [[nodiscard]] constexpr bool sums_row_by_row() const {
    return divide_up(template_rows, shares) * template_cols > 256;
  }

  // Shared memory holds regions, templates, window moments, template moments and scores, each for
  // all of the block's tiles. Moments are two doubles, and only centred metrics have them.
  [[nodiscard]] constexpr int moments_bytes() const { return is_centred(metric) ? 16 : 0; }
  [[nodiscard]] constexpr int templates_start() const {
    return block_tiles * region_rows() * region_pitch() * bytes_of(real);
  }
  [[nodiscard]] constexpr int window_moments_start() const {
    return templates_start() +
           block_templates() * template_rows * template_pitch() * bytes_of(real);
  }
  [[nodiscard]] constexpr int template_moments_start() const {
    return window_moments_start() + block_tiles * tile_rows * moments_pitch() * moments_bytes();
  }
  [[nodiscard]] constexpr int scores_start() const {
    return template_moments_start() + block_tiles * moments_bytes();
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return scores_start() + block_tiles * tile_rows * tile_cols * bytes_of(real);
  }
};

}  // namespace tilewise::device
