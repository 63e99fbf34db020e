#pragma once

#include "core/portable/adjoint/cells.hpp"
#include "cuda/device/parameters.hpp"

namespace tilewise::device {

struct CellShape {
  static constexpr int threads = 256;
  static constexpr int absent = -1;  // As the type of an input.

  int step = 0;
  int real = types::float32;
  int cells_each = 1;  // Of a thread.
  int resident_blocks = 1;
  Access inputs[portable::cells::max_inputs];
};

struct CellArguments {
  Source inputs[portable::cells::max_inputs];
  alignas(8) unsigned char step[64] = {};
  void* result = nullptr;
  Long rows = 0;  // Of all items.
  int item_rows = 0;
  int cols = 0;
  int lane_bits = 0;  // So many lanes of a block lie side by side.
  Divisor blocks_across;
};

// A warp sums a block of `mask_rows` by `mask_cols` weights over tiles of `tile_rows` by `segments`
// runs of `run` outputs.
struct MaskSumsShape {
  Access gradient;
  Access images;
  int real = types::float32;
  int boundary = boundaries::zero;
  int mask_rows = 1;
  int mask_cols = 1;
  int tile_rows = 1;
  int segments = 1;
  int run = 4;
  int shift = 0;  // Of the first pixel of a tile's windows, from the aligned one before it.
  int is_ragged = 0;
  Bounds bounds;

  [[nodiscard]] constexpr int tile_cols() const { return segments * run; }
  [[nodiscard]] constexpr int span_rows() const { return tile_rows + mask_rows - 1; }
  [[nodiscard]] constexpr int span_cols() const {
    return round_up(shift + tile_cols() + mask_cols - 1, 4);
  }
  [[nodiscard]] constexpr int gradient_elements() const {
    return tile_rows * padded_pitch(tile_cols(), real);
  }
  [[nodiscard]] constexpr int warp_elements() const {
    return gradient_elements() + span_rows() * padded_pitch(span_cols(), real);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return bounds.threads / warp_size * warp_elements() * bytes_of(real);
  }
};

struct MaskSumsArguments {
  Source gradient;  // The planes of these two are the terms.
  Source images;
  void* result = nullptr;
  double fill = 0;
  Geometry geometry;
  int mask_rows = 0;
  int mask_cols = 0;
  int flips = 0;
  int warps = 0;
  int terms = 0;
  int part_tiles = 0;
  Divisor parts;
  Divisor blocks;  // Of a mask.
  Divisor blocks_across;
  Divisor tiles;  // Of a term.
  Divisor tiles_across;
};

namespace positions {
inline constexpr int points = 0, affine = 1, perspective = 2;
}  // namespace positions

// Of all the kernels that derive samples.
struct SamplesShape {
  static constexpr int threads = 256;

  Access given;
  Access images;
  Access coordinates;
  int real = types::float32;
  int positions = positions::points;
  int interpolation = interpolations::linear;
  int boundary = boundaries::constant;
  int is_tangent = 0;
  int channels = 1;   // That a thread has in its registers.
  int is_ragged = 0;  // Whether the last group of those is smaller.

  // A block's tile is 32 columns wide, and a warp has `warp_cols` of them.
  int warp_cols = warp_size;
  int rounds = 1;
  int resident_blocks = 1;

  [[nodiscard]] constexpr int tile_rows() const { return rounds * threads / warp_size; }
};

// Blocks take tiles of pixels or of samples.
struct Tiles {
  Divisor each;
  Divisor across;
};

struct SlopesArguments {
  Source given;
  Source images;
  Source coordinates;
  void* result = nullptr;
  Long given_step = 0;  // From one term to the next.
  Long images_step = 0;
  double fill = 0;
  portable::Sampled sampled{};
  portable::Xy<int> samples{};
  int terms = 0;
  int part_terms = 0;
  Divisor term_parts;
  Divisor parts;  // Of an item's sums: those of the terms, and for a matrix also the tiles.
  Tiles tiles;
};

struct ScatterSamplesArguments {
  // A pixel gathers from no longer lists. Under an affine warp it tries no more samples for each
  // place where it stands, and along an axis it has no more such places.
  static constexpr int longest_list = 32;
  static constexpr int most_candidates = 256;
  static constexpr int most_edge_places = 256;
  static constexpr int most_copies = 16;

  enum class Stage : int { clear, measure, add, finish };

  Source given;  // The planes are the channels.
  Source coordinates;
  void* result = nullptr;
  Long given_step = 0;
  Long coordinates_step = 0;
  portable::Sampled sampled{};
  Long fields = 0;
  int channels = 0;
  int terms = 0;
  Divisor sample_rows;
  Divisor sample_cols;

  int* is_crowded = nullptr;  // Set if gathering would take too long, and null if that is known.
  int* heads = nullptr;       // For each pixel the first link, counted from 1.
  int* links = nullptr;       // For each sample the next one.
  Long* sums = nullptr;       // In fixed point, in the memory of those two.
  int sum_bits = 0;           // That the largest term has.

  Stage stage = Stage::clear;
  Divisor groups;  // Of channels.
  Tiles tiles;
};

}  // namespace tilewise::device
