// For the kernels that correlate and match by overlap-save.
//
// A real tile is folded in two, so that its upper half is the real part of 2^row_bits by 2^col_bits
// points and its lower half the imaginary part. A single row is folded likewise. Along that axis
// the transform works modulo xᴺ - i, which for the real tile is modulo x²ᴺ + 1: only the windows
// that wrap round see the sign. So no mask and no single tile leaves half of a transform empty.
//
// A block transforms some of the bits of a point's index. If those are all, one pass takes a tile
// from its pixels to its outputs. A larger tile takes a pass for each range of bits, through
// scratch.
#pragma once

#include "core/portable/trust.hpp"
#include "cuda/device/parameters.hpp"

namespace tilewise::device {

inline constexpr int split_count = portable::splits::fine_weights + 1;

struct MaskState {
  portable::MaskMeasures measures;
  double gains[split_count];
  int needs_retry;
};

struct TileState {
  double errors[split_count];
  int skips_retry;
};

// The batch as [outer, sharing, inner], where the items along the middle axis share their mask. A
// mask's tiles are those of all these items.
struct TileOrder {
  int sharing = 1;
  Divisor inner{};
  Divisor tiles_across{};
  Divisor tiles_down{};
  int valid_rows = 0;  // Outputs of a tile.
  Divisor valid_cols{};
  int mask_tiles = 0;
};

struct TransformArguments : Geometry {
  Source images{};
  Source masks{};
  Source windows{};  // For each score, the root of its window's sum of squares.
  void* result = nullptr;
  double fill = 0;
  int mask_rows = 0;
  int mask_cols = 0;
  Divisor mask_row{};  // By `mask_cols`.
  TileOrder order{};

  portable::Promise promise{};
  int skips_flat = 0;
  int probed_terms = 0;
  int split = portable::splits::none;
  int can_retry = 0;
  int starts_with_retry = 0;

  Marks* marks = nullptr;
  MaskState* mask_states = nullptr;
  TileState* tile_states = nullptr;

  int sweep = 0;
  Divisor mask_blocks{};
  double* partial_sums = nullptr;  // For each mask, each sum, and each block.

  // A launch takes some tiles of some masks. Each is a unit, and has a tile of scratch.
  int first_mask = 0;
  int first_tile = 0;
  Divisor mask_units{};
  int units = 0;
  int units_ahead = 0;    // From a block to the one that will take its place.
  int shares_pixels = 0;  // Whether `from` and `of_pixels` hold one mask's tiles, for all masks.
  const void* spectra = nullptr;
  const void* from = nullptr;
  void* to = nullptr;
  void* of_pixels = nullptr;  // TileMeasures, for each block of each tile.
  void* of_outputs = nullptr;
};

struct TransformShape {
  static constexpr int most_table_bits = 8;
  static constexpr int strip_cols = 8;

  Access images{};
  Access masks{};
  int windows_rank = 0;
  int result = types::float32;
  int real = types::float32;  // To compute in.
  int metric = metrics::product;
  int boundary = boundaries::zero;
  int is_whole = 0;
  int is_retry = 0;  // Then only the tiles that need it are taken, by a few blocks.
  int row_bits = 0;
  int col_bits = 0;
  int folds_cols = 0;
  int block_bits = 0;  // Of the points that a block has, and that a thread has.
  int thread_bits = 0;

  // What one pass does. Its bits of the index are [low_bit, high_bit).
  int low_bit = 0;
  int high_bit = 0;
  int is_for_masks = 0;
  int goes_forwards = 0;
  int goes_back = 0;  // From bit 0, that starts with the product of the spectra.
  Bounds bounds{};

  [[nodiscard]] constexpr int tile_bits() const { return row_bits + col_bits; }
  [[nodiscard]] constexpr int tile_blocks() const { return 1 << (tile_bits() - block_bits); }
  [[nodiscard]] constexpr bool is_outermost() const { return high_bit == tile_bits(); }
  [[nodiscard]] constexpr bool reads_operand() const {
    return is_outermost() && goes_forwards != 0;
  }
  [[nodiscard]] constexpr bool writes_result() const { return is_outermost() && goes_back != 0; }
  [[nodiscard]] constexpr bool is_split() const {
    return is_retry != 0 && result == types::float64;
  }
  [[nodiscard]] constexpr int folded_bits() const { return folds_cols != 0 ? col_bits : row_bits; }

  // The roots that follow the first butterflies along the folded axis have a table of their own.
  [[nodiscard]] constexpr int first_roots() const {
    const bool is_needed = is_outermost() && folded_bits() > thread_bits;
    return is_needed && folded_bits() <= most_table_bits ? 1 << folded_bits() : 0;
  }
  [[nodiscard]] constexpr int table_bits() const {
    return smaller(larger(row_bits - (is_outermost() ? thread_bits : 0), col_bits),
                   most_table_bits);
  }

  // Shared memory holds where this tile and the next lie, each warp's measures, the dimness of each
  // strip of threads, the roots of unity, and the points.
  static constexpr int measures_start = 160;
  [[nodiscard]] constexpr int dimness_start() const {
    return measures_start + bounds.threads / warp_size * 6 * bytes_of(real);
  }
  [[nodiscard]] constexpr int table_start() const {
    return round_up(dimness_start() + bounds.threads / strip_cols * bytes_of(real), 16);
  }
  [[nodiscard]] constexpr int points_start() const {
    return table_start() + 2 * bytes_of(real) * ((1 << table_bits()) + first_roots());
  }

  // That of transform_review holds the verdicts, and each warp's queue of outputs in doubt.
  static constexpr int outputs_at_once = 16;
  static constexpr int queue_length = (outputs_at_once + 1) * warp_size;
  [[nodiscard]] constexpr int judging_lanes() const { return tile_blocks() == 1 ? 1 : warp_size; }
  [[nodiscard]] constexpr int verdicts() const { return bounds.threads / judging_lanes(); }
  [[nodiscard]] constexpr int queues_start() const {
    return verdicts() * int{sizeof(portable::Verdict)};
  }

  [[nodiscard]] constexpr int shared_bytes() const {
    if (high_bit == 0) return queues_start() + bounds.threads / warp_size * queue_length * 4;
    return points_start() + 2 * bytes_of(real) * ((1 << block_bits) + bounds.threads);
  }
};

// Measuring a mask takes two sweeps over its weights, and sums after each. Where several blocks
// share a mask, each sweep is a launch, and a third launch concludes.
struct MeasureShape {
  static constexpr int sweeps = 2;
  static constexpr int most_sums = 12;

  Access masks{};
  int result = types::float32;
  int is_template = 0;
  int at_once = 1;  // Loads of a thread.
  int is_shared = 0;
  Bounds bounds{};

  [[nodiscard]] static constexpr int shared_bytes() { return warp_size * 8; }
};

// The quick way to the windows' moments, for float32. A warp has a strip of a region, in segments.
struct ScanShape {
  static constexpr int threads = 128;
  static constexpr int lane_cols = 4;
  static constexpr int segment_cols = lane_cols * warp_size;
  static constexpr int most_segments = 4;

  Access regions{};
  int segments = 1;
  int is_about_template = 0;
  Bounds bounds{};

  // Every ninth slot is spare, against bank conflicts.
  [[nodiscard]] static constexpr int slot_of(int col) { return col + (col >> 3); }
  [[nodiscard]] constexpr int strip_cols() const { return segments * segment_cols; }

  // Each warp has its running totals, and the value of each column that is flat.
  [[nodiscard]] constexpr int values_start() const { return (slot_of(strip_cols()) + 1) * 16; }
  [[nodiscard]] constexpr int warp_bytes() const { return values_start() + strip_cols() * 4; }
  [[nodiscard]] constexpr int shared_bytes() const { return threads / warp_size * warp_bytes(); }
};

struct ScanArguments : Geometry {
  Source regions{};
  float* roots = nullptr;
  int items = 0;
  int strip_outputs = 0;
  int run = 0;
  double pixels = 0;  // Of a window.
  double share = 0;   // Of each.
  Divisor strips{};
  Divisor runs{};
  TileOrder order{};
  const MaskState* mask_states = nullptr;
  Marks* marks = nullptr;
};

// The careful way. The moments are taken down the columns of the regions, and then along the rows
// of those sums. Each pass has a thread to a run of a line, and writes its lines as rows.
struct MomentsShape {
  static constexpr int threads = 128;
  static constexpr int at_once = 8;

  Access regions{};
  int real = types::float32;
  int group = warp_size;  // Of rows, between the passes.
  int is_second = 0;
  int is_about_template = 0;  // Whether squares are about the template's mean, or their own.
  Bounds bounds{};

  [[nodiscard]] constexpr int parts_read() const { return is_second != 0 ? 3 : 1; }
  [[nodiscard]] static constexpr int pitch() { return warp_size + warp_size / at_once; }
  [[nodiscard]] constexpr int warp_values() const { return (3 + parts_read()) * at_once * pitch(); }
  [[nodiscard]] constexpr int shared_bytes() const {
    return threads / warp_size * warp_values() * bytes_of(real);
  }
};

struct MomentsArguments {
  Source regions{};
  void* between = nullptr;
  void* roots = nullptr;
  int cols = 0;  // Of a region.
  int first_item = 0;
  int first_row = 0;
  int window = 0;
  int outputs = 0;  // Of a line.
  int run = 0;
  Divisor lines{};  // Of an item.
  int all_lines = 0;
  Divisor runs{};
  double root_of_pixels = 0;  // Of a window.
  TileOrder order{};
  const MaskState* mask_states = nullptr;
  const Marks* marks = nullptr;  // If given, a scan has gone before, and may have been enough.
};

}  // namespace tilewise::device
