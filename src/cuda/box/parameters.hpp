#pragma once

#include "cuda/device/parameters.hpp"

namespace tilewise::device {

struct BoxArguments : Geometry {
  Source images{};
  void* result = nullptr;
  double fill = 0;
  int items = 0;

  // Only box_strips reads the rest.
  int band_rows = 0;
  Divisor strips{};
  Divisor bands{};
};

// What the two fast kernels have in common.
struct BoxShape {
  Access images{};
  int sum = types::float32;  // uint32 for integer sums that fit in int32 or are meant to wrap.
  int result = types::float32;
  int mean = 0;
  int boundary = boundaries::zero;
  int window_rows = 0;
  int window_cols = 0;
  int segment_cols = 0;  // Sums along a row that one thread forms.
  Bounds bounds{};
};

struct BoxSmallShape : BoxShape, Geometry {
  int segment_rows = 0;
  int block_images = 1;
  int store_width = 0;  // 0 if threads store straight to global memory.

  [[nodiscard]] constexpr int pitch() const { return padded_pitch(cols, sum); }
  [[nodiscard]] constexpr int sums_pitch() const { return padded_pitch(out_cols, sum); }

  // Shared memory holds the sums along the rows, and then the images, whose place the result takes.
  [[nodiscard]] constexpr int images_start() const {
    return block_images * rows * sums_pitch() * bytes_of(sum);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    const int result_bytes = store_width != 0 ? out_rows * out_cols * bytes_of(result) : 0;
    return images_start() + block_images * larger(rows * pitch() * bytes_of(sum), result_bytes);
  }
};

// A strip has one column for each thread.
struct BoxStripsShape : BoxShape {
  int skew = 0;  // Columns loaded on the left of the first window, to align the loads.
  int max_step_rows = 0;
  int stages = 2;  // Steps whose pixels are in shared memory or on their way.

  // Rows whose sums a thread keeps in registers.
  [[nodiscard]] constexpr int period() const { return larger(window_rows - 1, 1); }
  // A cycle of steps covers whole periods, so that each step knows its registers at compile time.
  [[nodiscard]] constexpr int cycle_rows() const {
    return period() * larger(max_step_rows / period(), 1);
  }
  [[nodiscard]] constexpr int cycle_steps() const { return divide_up(cycle_rows(), max_step_rows); }
  [[nodiscard]] constexpr int step_rows() const { return divide_up(cycle_rows(), cycle_steps()); }

  [[nodiscard]] constexpr int pitch() const {
    return padded_pitch(round_up(skew + bounds.threads + window_cols - 1, images.width), sum);
  }
  [[nodiscard]] constexpr int sums_pitch() const { return padded_pitch(bounds.threads, sum); }
  [[nodiscard]] constexpr int sums_start() const {
    return stages * step_rows() * pitch() * bytes_of(sum);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return sums_start() + step_rows() * sums_pitch() * bytes_of(sum);
  }
};

// The outputs that a thread of box_lines takes, and the terms of a block.
inline constexpr int line_group = warp_size;

// For box_lines and box_totals, which serve windows of any size.
struct BoxLinesShape {
  static constexpr int threads = 128;
  static constexpr int pitch = line_group + 1;

  Access input{};
  int sum = types::float32;
  int result = types::float32;
  int boundary = boundaries::zero;
  int short_window = 0;  // The window's length, if that is under `line_group`.
  int turns = 0;         // Whether the result's lines are dense.
  int mean = 0;

  [[nodiscard]] constexpr int goals_start() const { return threads * pitch * bytes_of(sum); }
  [[nodiscard]] constexpr int shared_bytes() const {
    return turns != 0 ? goals_start() + threads * bytes_of(types::int64) : 0;
  }
};

// The input has `lines` rows, along which the windows slide.
struct LinesArguments {
  Source input{};
  void* result = nullptr;
  double fill = 0;
  int fill_weight = 1;  // How many pixels an element beyond the edge stands for.
  int first_item = 0;
  int length = 0;
  Long tasks = 0;
  int lines = 0;
  int groups = 0;  // Tasks on each line.
};

struct BoxLinesArguments : LinesArguments {
  Long result_item_stride = 0;
  Long result_line_stride = 0;
  Long result_step = 0;
  double area = 1;
  Long start = 0;  // Of the first window.
  int window = 0;
  int outputs = 0;
  const void* cores =
      nullptr;  // [item, group, line]: the sums of `core_terms` after a group's own.
  int core_groups = 0;
  int core_terms = 0;
};

// Terms of the extended line that are cut into stretches of `length`, and count `times` over.
struct Stretches {
  Long first = 0;
  Long terms = 0;
  int length = 0;
  int times = 0;
  int first_total = 0;
  int end_total = 0;
};

struct BoxTotalsArguments : LinesArguments {
  Stretches stretches[10] = {};  // The most that Spans has, and one on either side.
};

}  // namespace tilewise::device
