#pragma once

#include "core/portable/scores.hpp"
#include "cuda/device/parameters.hpp"

namespace tilewise::device {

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
  const Marks* marks = nullptr;
};

struct MatchDirectShape {
  static constexpr int threads = 256;
  static constexpr int sums_bytes = 5 * (threads / warp_size) * 8;
  static constexpr int shared_bytes = sums_bytes + threads;

  Access regions{};
  Access templates{};
  int real = types::float32;
  int metric = metrics::product;
  int skips_flat = 0;
  int only_marked = 0;
};

// The error bound allows this many in a row.
inline constexpr int max_additions = 260;

// What one thread of match_tiles sums.
struct MatchTask {
  int tile = 0;
  int band = 0;   // Of `band_rows` rows of scores.
  int share = 0;  // Of the template's rows.
};

// Which part of a task changes from one thread to the next. That decides the bank conflicts.
namespace lane_orders {
inline constexpr int bands = 0, shares = 1, tiles = 2, count = 3;
}

// A tile is a rectangle of scores, with its own copy of the pixels under it.
struct MatchTilesShape {
  Access regions{};
  Access templates{};
  int real = types::float32;
  int metric = metrics::product;
  int skips_flat = 0;
  int template_rows = 0;
  int template_cols = 0;
  int tile_rows = 0;  // With a pivot, a tile is no larger than the template.
  int tile_cols = 0;
  int whole_maps = 0;  // Whether each item is one tile.
  int block_tiles = 1;
  int one_template = 0;  // Whether all of a block's tiles have the same.
  int band_rows = 1;
  int shares = 1;
  int step_rows = 1;  // The piece of the template that one round of unrolled code takes.
  int step_cols = 1;
  int lane_order = lane_orders::bands;
  Bounds bounds{};

  // Bytes stay bytes in shared memory, and give exact sums at four terms an instruction.
  [[nodiscard]] constexpr bool in_bytes() const {
    return regions.type == types::uint8 && templates.type == types::uint8 && real == types::float32;
  }
  [[nodiscard]] constexpr int pixel_type() const { return in_bytes() ? types::uint8 : real; }
  [[nodiscard]] constexpr int terms_at_once() const { return in_bytes() ? 4 : 1; }
  [[nodiscard]] constexpr bool has_pivot() const { return is_centred(metric) && !in_bytes(); }

  [[nodiscard]] constexpr int region_rows() const { return tile_rows + template_rows - 1; }
  [[nodiscard]] constexpr int region_cols() const { return tile_cols + template_cols - 1; }
  [[nodiscard]] constexpr int block_templates() const {
    return one_template != 0 ? 1 : block_tiles;
  }

  [[nodiscard]] constexpr int bands() const { return divide_up(tile_rows, band_rows); }
  [[nodiscard]] constexpr int band_scores() const { return band_rows * tile_cols; }
  [[nodiscard]] constexpr int tasks() const { return block_tiles * bands() * shares; }

  // How many threads apart the tasks lie that differ by one in each part.
  [[nodiscard]] constexpr MatchTask task_strides() const {
    if (lane_order == lane_orders::tiles) return {1, block_tiles, block_tiles * bands()};
    if (lane_order == lane_orders::shares) return {bands() * shares, shares, 1};
    return {bands() * shares, 1, bands()};
  }
  [[nodiscard]] constexpr MatchTask task_of(unsigned thread) const {
    const auto part = [thread](unsigned stride, unsigned count) {
      return static_cast<int>(thread / stride % count);
    };
    const MatchTask strides = task_strides();
    return {part(strides.tile, block_tiles), part(strides.band, bands()),
            part(strides.share, shares)};
  }

  // The template's rows that the shares take in whole steps. The rest go one at a time.
  [[nodiscard]] constexpr int rows_in_steps() const {
    return step_rows == 1 ? 0 : template_rows - template_rows % (shares * step_rows);
  }

  // Whether a thread sums each turn's terms apart, and the longest chain of roundings that is left.
  [[nodiscard]] constexpr bool sums_step_by_step() const {
    return !in_bytes() && divide_up(template_rows, shares) * template_cols + shares > max_additions;
  }
  [[nodiscard]] constexpr int additions_in_a_row() const {
    if (in_bytes()) return 0;
    const int rows = divide_up(template_rows, shares);
    return shares + (sums_step_by_step() ? step_rows * template_cols + rows : rows * template_cols);
  }

  // Distances in shared memory, in elements.
  [[nodiscard]] constexpr int region_pitch() const {
    return padded_pitch(region_cols(), pixel_type());
  }
  [[nodiscard]] constexpr int template_pitch() const {
    return padded_pitch(template_cols, pixel_type());
  }
  [[nodiscard]] constexpr int sums_pitch() const { return padded_pitch(band_scores(), real); }
  [[nodiscard]] constexpr int moments_pitch() const { return tile_cols | 1; }
  [[nodiscard]] constexpr int rows_apart(int rows) const {
    return lane_order == lane_orders::tiles ? rows | 1 : rows;
  }
  [[nodiscard]] constexpr int regions_apart() const {
    return rows_apart(region_rows()) * region_pitch();
  }
  [[nodiscard]] constexpr int templates_apart() const {
    return rows_apart(template_rows) * template_pitch();
  }

  // Shared memory starts with the regions and the templates, which the threads' sums replace. The
  // last band may read a little beyond its region, for terms that nobody takes. Centred metrics
  // then have two moments for each column of scores and row of pixels, and records of the
  // templates.
  [[nodiscard]] constexpr int templates_start() const {
    return block_tiles * regions_apart() * bytes_of(pixel_type());
  }
  [[nodiscard]] constexpr int moments_start() const {
    const int beyond = (bands() * band_rows - tile_rows + 1) * region_pitch();
    const int pixels =
        block_tiles * regions_apart() + larger(block_templates() * templates_apart(), beyond);
    return larger(pixels * bytes_of(pixel_type()), tasks() * sums_pitch() * bytes_of(real));
  }
  [[nodiscard]] constexpr int records_start() const {
    return moments_start() + block_tiles * region_rows() * moments_pitch() * (in_bytes() ? 8 : 16);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    if (!is_centred(metric)) return moments_start();
    return records_start() +
           (in_bytes() ? block_templates() * template_rows * 8 : block_tiles * 3 * bytes_of(real));
  }
};

}  // namespace tilewise::device
