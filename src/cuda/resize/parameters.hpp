#pragma once

#include "core/portable/resize.hpp"
#include "cuda/device/parameters.hpp"

namespace tilewise::device {

// The pixels and weights of each output along one axis, in scratch memory.
struct ResizeTable {
  portable::ResizeAxis axis{};
  int first = 0;  // Of the outputs, if they are a band.
  int outputs = 0;
  int pitch = 0;  // Of an output's weights.
  portable::Taps* taps = nullptr;
  void* weights = nullptr;
};

struct ResizeWeightsShape {
  static constexpr int threads = 128;

  int real = types::float32;
  int lanes = 1;  // That share an output.
};

struct ResizeShape {
  static constexpr int threads = 256;

  Access images{};
  int real = types::float32;
  int result = types::float32;
  int tile_rows = threads / warp_size;
  int resident_blocks = 1;
  int skips_zeros = 0;  // Or a NaN would come in through such a weight.
  int compensates = 0;  // The sums are long.
  int chunk = 0;        // Elements of a row that fit in shared memory.

  [[nodiscard]] constexpr int shared_bytes() const { return tile_rows * chunk * bytes_of(real); }
};

// Columns count the elements of a row, colour by colour.
struct ResizeArguments {
  ResizeTable down{};
  ResizeTable across{};
  Source images{};
  void* result = nullptr;
  int result_rows = 0;  // The tables may have a part of them.
  int result_cols = 0;
  int items = 0;
  Divisor channels{};
  int tile_cols = 0;
  Divisor tiles_across{};
  Divisor tiles_down{};
};

}  // namespace tilewise::device
