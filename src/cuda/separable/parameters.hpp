#pragma once

#include "cuda/device/parameters.hpp"

namespace tilewise::device {

// A longer factor is a loop over chunks.
inline constexpr int most_unrolled_taps = 24;
inline constexpr int chunk_taps = 16;

struct SeparableArguments : Geometry {
  Source images{};
  Source factors{};
  void* result = nullptr;
  double fill = 0;
  int refills = 0;
  int divisor = 1;
  int tiles = 0;
  Divisor tiles_across{};
  Divisor tiles_down{};
};

struct SeparableShape {
  Access images{};
  Access factors{};
  int real = types::float32;
  int result = real;
  int channels = 1;  // Interleaved. Columns then count the elements of a row, but not a mask's.
  int divides = 0;
  int boundary = boundaries::zero;
  int mask_rows = 0;
  int mask_cols = 0;
  int tile_rows = 0;
  int tile_cols = 0;
  int block_tiles = 1;
  int thread_rows = 1;  // Along which one thread slides the row at once. It divides `tile_rows`.
  int stores_packs = 0;
  int adds_in_blocks = 0;
  Bounds bounds{};

  // The pixels that a tile reads.
  [[nodiscard]] constexpr int halo_cols() const { return (mask_cols - 1) * channels; }
  [[nodiscard]] constexpr int span_rows() const { return tile_rows + mask_rows - 1; }
  [[nodiscard]] constexpr int span_cols() const { return tile_cols + halo_cols(); }

  [[nodiscard]] constexpr int pitch() const { return padded_pitch(span_cols(), real); }
  [[nodiscard]] constexpr int offsets_pitch() const {
    return padded_pitch(span_rows(), types::int64);
  }

  // Shared memory holds the sums down the columns, and where each row lies in its image.
  [[nodiscard]] constexpr int offsets_start() const {
    return block_tiles * tile_rows * pitch() * bytes_of(real);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return offsets_start() + block_tiles * offsets_pitch() * bytes_of(types::int64);
  }
};

}  // namespace tilewise::device
