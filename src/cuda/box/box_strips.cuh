// Box sums of images of any size.
//
// A block walks down a band of a vertical strip, a few rows a step, while the next steps' pixels
// are on their way. In each step a thread first sums along a segment of one row. Then it has a
// column: its registers hold the suffix sums of the previous `period` rows, to which it adds the
// prefix sum of the rows since.
#pragma once

#include "cuda/box/parameters.hpp"
#include "cuda/device/load_extended.cuh"
#include "cuda/device/window_sums.cuh"

namespace tilewise::device {

constexpr BoxStripsShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
using Sum = TypeOf<shape.sum>;
using Result = TypeOf<shape.result>;

class Strip {
 public:
  TILEWISE_DEVICE explicit Strip(const BoxArguments& arguments) : arguments_(arguments) {
    const Division across = divide(block_index(), arguments.strips);
    const Division down = divide(across.quotient, arguments.bands);
    item_ = down.quotient;
    band_.top = down.remainder * arguments.band_rows;
    band_.left = across.remainder * threads;
    band_.rows = smaller(arguments.out_rows - band_.top, arguments.band_rows);
    band_.cols = smaller(arguments.out_cols - band_.left, threads);
  }

  TILEWISE_DEVICE void walk() {
    TILEWISE_UNROLL_BY(1)
    for (int step = 1 - shape.stages; step < 0 || first_row(step) < input_rows(); ++step) {
      load(step + shape.stages - 1);
      commit_loads();
      if (step < 0) continue;
      wait_for_loads<shape.stages - 1>();
      sync_block();
      sum_along_rows(step);
      sync_block();
      with_constant<shape.cycle_steps()>(step % shape.cycle_steps(), [&](auto phase) {
        sum_down_column<phase.value>(first_row(step));
      });
    }
  }

 private:
  TILEWISE_DEVICE int input_rows() const { return band_.rows + shape.window_rows - 1; }

  TILEWISE_DEVICE static int first_row(int step) {
    const auto [cycle, phase] = divide<shape.cycle_steps()>(step);
    return cycle * shape.cycle_rows() + phase * shape.step_rows();
  }

  TILEWISE_DEVICE static Sum* pixels(int step) {
    return shared_at<Sum>(0) +
           divide<shape.stages>(step).remainder * shape.step_rows() * shape.pitch();
  }

  TILEWISE_DEVICE static Sum* row_sums() { return shared_at<Sum>(shape.sums_start()); }

  TILEWISE_DEVICE void load(int step) const {
    const int row = first_row(step);
    const Reader<shape.images> reader(arguments_.images);
    load_extended<shape.boundary, threads, shape.step_rows(),
                  shape.skew + threads + shape.window_cols - 1>(
        pixels(step), shape.pitch(), reader,
        {reader.item(item_), arguments_.rows, arguments_.cols, fill_as<Sum>(arguments_.fill)},
        {band_.top - arguments_.top + row, band_.left - arguments_.left - shape.skew,
         smaller(first_row(step + 1), input_rows()) - row,
         shape.skew + band_.cols + shape.window_cols - 1});
  }

  TILEWISE_DEVICE void sum_along_rows(int step) const {
    constexpr int tasks = threads / shape.segment_cols * shape.step_rows();
    TILEWISE_UNROLL_BY(1)
    for (int task = thread_index(); task < tasks; task += threads) {
      const auto [segment, y] = divide<shape.step_rows()>(task);
      const int x = segment * shape.segment_cols;
      if (x >= band_.cols) break;
      const Sum* row = pixels(step) + y * shape.pitch() + x;
      Sum sums[shape.segment_cols];
      sum_windows<shape.window_cols>(
          sums, [row](int i) { return from_aligned_row(row, shape.skew + i); });
      store_row<full_width(shape.sum)>(row_sums() + y * shape.sums_pitch() + x, sums);
    }
  }

  template <int phase>
  TILEWISE_DEVICE void sum_down_column(int row) {
    constexpr int start = phase * shape.step_rows();
    constexpr int rows = smaller(shape.step_rows(), shape.cycle_rows() - start);
    const int out_row = row - (shape.window_rows - 1);
    const int stored_rows = thread_index() < band_.cols ? band_.rows : 0;
    Result* to = static_cast<Result*>(arguments_.result) + (band_.left + thread_index()) +
                 (Long{item_} * arguments_.out_rows + band_.top + out_row) * arguments_.out_cols;
    TILEWISE_UNROLL
    for (int y = 0; y < rows; ++y, to += arguments_.out_cols) {
      const int slot = (start + y) % shape.period();
      const Sum value = row_sums()[y * shape.sums_pitch() + thread_index()];
      prefix_ = slot == 0 ? value : prefix_ + value;
      const Sum sum = shape.window_rows == 1 ? value : suffixes_[slot] + prefix_;
      if (is_inside(out_row + y, stored_rows)) *to = finish_window<shape>(sum);
      suffixes_[slot] = value;
      if (slot == shape.period() - 1) {
        TILEWISE_UNROLL
        for (int i = shape.period() - 2; i >= 0; --i) suffixes_[i] += suffixes_[i + 1];
      }
    }
  }

  const BoxArguments& arguments_;
  int item_;
  Rectangle band_;  // Of the result.
  Sum suffixes_[shape.period()] = {};
  Sum prefix_ = {};
};

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
box_strips(TILEWISE_PARAMETER BoxArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  Strip(arguments).walk();
}
