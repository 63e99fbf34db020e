#pragma once

#include "core/portable/motion/bands.hpp"
#include "core/portable/motion/gradient.hpp"
#include "cuda/match/parameters.hpp"
#include "cuda/sample/parameters.hpp"

namespace tilewise::device {

struct LocateArguments {
  Source regions{};
  Source templates{};
  portable::Findings findings{};
  portable::Search search{};
  int items = 0;
  void* scores = nullptr;  // For locate_maps.
};

// Shared memory holds the scorer's, and then a whole map for each of the block's items.
struct LocateTilesShape {
  MatchTilesShape tiles{};
  portable::Search search{};
  Bounds bounds{};

  [[nodiscard]] constexpr int maps_start() const {
    return round_up(tiles.shared_bytes(), widest_access);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return maps_start() + tiles.block_tiles * search.rows * search.cols * bytes_of(tiles.real);
  }
};

// What a team of more than a warp needs at the start of shared memory.
inline constexpr int team_bytes = warp_size * 16;

struct LocateMapsShape {
  Access regions{};
  Access templates{};
  int real = types::float32;
  Bounds bounds{};

  [[nodiscard]] static constexpr int shared_bytes() { return team_bytes; }
};

struct RefineShape {
  static constexpr int correlations = 2 * portable::spline_taps * portable::spline_taps;
  static constexpr int terms_pitch = warp_size + 1;

  Access regions{};
  Access templates{};
  int real = types::float32;
  int piece_rows = 0;  // Of the template, and at most a warp.
  int piece_cols = 0;
  int one_piece = 0;
  Bounds bounds{};

  [[nodiscard]] constexpr int pattern_rows() const {
    return piece_rows + 2 * portable::template_margin;
  }
  [[nodiscard]] constexpr int pattern_cols() const {
    return piece_cols + 2 * portable::template_margin;
  }
  [[nodiscard]] constexpr int spline_rows() const {
    return piece_rows + 2 * portable::spline_reach;
  }
  [[nodiscard]] constexpr int region_rows() const {
    return piece_rows + 2 * portable::region_margin;
  }
  [[nodiscard]] constexpr int region_cols() const {
    return piece_cols + 2 * portable::region_margin;
  }
  [[nodiscard]] constexpr int spline_pitch() const { return region_cols() | 1; }

  // A piece of the template and one of the spline. In the end each lane's sums take their place.
  [[nodiscard]] constexpr int shared_bytes() const {
    return bytes_of(real) * larger(pattern_rows() * pattern_cols() + region_rows() * spline_pitch(),
                                   correlations * (terms_pitch + 1));
  }
};

struct FieldShape {
  static constexpr int threads = 256;

  int step = 0;
  int real = types::float32;
};

struct TeamShape {
  static constexpr int sums_bytes = 2048;  // At the start of shared memory.
  static constexpr int chunk_bits = 12;    // A transform keeps so many points there, after them.
  static constexpr int chunk_pitch = 9 << (chunk_bits - 3);

  int step = 0;
  int real = types::float32;
  int transforms = 0;
  Bounds bounds{};

  [[nodiscard]] constexpr int shared_bytes() const {
    return sums_bytes + transforms * 2 * chunk_pitch * 4;
  }
};

struct BandsArguments {
  portable::Bands step{};
  Divisor tiles_across{};
  Divisor tiles_down{};
  int has_packs = 0;  // Whether four columns of each array are one aligned pack.
};

struct BandsShape {
  static constexpr int warps = 8;
  static constexpr int lane_cols = 4;
  static constexpr int tile_rows = 32;
  static constexpr int tile_cols = warp_size * lane_cols - 2 * portable::band_reach;

  int real = types::float32;
  Bounds bounds{};

  [[nodiscard]] static constexpr int shared_bytes() {
    return (tile_rows + 2 * portable::band_reach) * warp_size * lane_cols * 4;
  }
};

struct StackArguments {
  Source images{};
  Source small{};  // The matrices for stack_warps, and the weights for stack.
  portable::Warp* warps = nullptr;
  void* result = nullptr;
  int items = 0;
  int frames = 0;
  int rows = 0;
  int cols = 0;
  int tile_rows = 0;  // A power of two.
  Divisor tiles_across{};
  Divisor tiles_down{};
};

struct StackWarpsShape {
  Access matrices{};
  int matrix_rows = 2;
  Bounds bounds{.threads = 128};

  [[nodiscard]] static constexpr int shared_bytes() { return 0; }
};

struct StackShape : SampleShape {
  static constexpr int warps = 8;
  static constexpr int thread_rows = 4;

  Access weights{};

  // How many warps share the frames of one pixel.
  static constexpr int sharers(int tile_rows) { return warps * thread_rows / tile_rows; }
  [[nodiscard]] static constexpr int shared_bytes() { return thread_rows * warps * warp_size * 16; }
};

}  // namespace tilewise::device
