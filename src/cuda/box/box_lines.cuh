// Sums windows of any length along one axis; a box sum runs it twice.
//
// A thread takes a group of 32 neighbouring outputs of one line. Each is a suffix of the group's
// first 32 terms, a middle that all share, and a prefix of the terms after that. The plan hands in
// most of a long middle as a core, so no thread's work grows with the window.
//
// Lanes are on neighbouring lines. A warp may turn its sums in shared memory and store them along
// their lines, so that the second pass, and the result, find their lines side by side too.
#pragma once

#include "cuda/box/lines.cuh"

namespace tilewise::device {

constexpr BoxLinesShape shape = TILEWISE_CONSTANTS;
using Sum = TypeOf<shape.sum>;
using Result = TypeOf<shape.result>;

TILEWISE_DEVICE void sum_group(const BoxLinesArguments& arguments, const LineTask& task,
                               Sum (&sums)[line_group]) {
  const Line<shape> line(arguments, task);
  const Long first = arguments.start + Long{task.group} * line_group;
  if constexpr (shape.short_window != 0) {
    Sum terms[line_group + shape.short_window - 1];
    line.read(first, terms);
    sum_windows<shape.short_window>(sums, [&](int i) { return terms[i]; });
  } else {
    const auto* cores = static_cast<const Sum*>(arguments.cores);
    Sum middle = cores != nullptr ? cores[task.place(arguments, arguments.core_groups)] : Sum{};
    const int taken = line_group + arguments.core_terms;
    middle += line.range_total(first + taken, arguments.window - taken);
    Sum entering[line_group - 1];
    line.read(first, sums);
    line.read(first + arguments.window, entering);
    TILEWISE_UNROLL
    for (int i = line_group - 2; i >= 0; --i) sums[i] += sums[i + 1];
    Sum prefix = nothing<Sum>();
    TILEWISE_UNROLL
    for (int i = 0; i < line_group; ++i) {
      if (i > 0) prefix += entering[i - 1];
      sums[i] = (sums[i] + prefix) + middle;
    }
  }
}

TILEWISE_DEVICE void sum_lines(const BoxLinesArguments& arguments) {
  const LineTask task(arguments);
  const int first_output = task.group * line_group;
  const int count = task.exists ? smaller(arguments.outputs - first_output, line_group) : 0;
  const Long place = task.item * arguments.result_item_stride +
                     task.line * arguments.result_line_stride +
                     first_output * arguments.result_step;
  auto* result = static_cast<Result*>(arguments.result);

  let_next_kernel_start();
  wait_for_previous_kernel();
  Sum sums[line_group];
  sum_group(arguments, task, sums);
  if constexpr (shape.turns == 0) {
    TILEWISE_UNROLL
    for (int i = 0; i < line_group; ++i) {
      if (i < count) result[place + i * arguments.result_step] = result_of<Result>(sums[i]);
    }
  } else {
    const auto [warp, lane] = divide<warp_size>(thread_index());
    Sum* turned = shared_at<Sum>(0) + warp * warp_size * BoxLinesShape::pitch;
    TILEWISE_UNROLL
    for (int i = 0; i < line_group; ++i) turned[lane * BoxLinesShape::pitch + i] = sums[i];
    // One number says where a lane's sums go and how many they are.
    Long* goals = shared_at<Long>(shape.goals_start()) + warp * warp_size;
    goals[lane] = place * (2 * line_group) + count;
    sync_warp();
    TILEWISE_UNROLL_BY(8)
    for (int owner = 0; owner < warp_size; ++owner) {
      const auto goal = static_cast<unsigned long long>(goals[owner]);
      Sum sum = turned[owner * BoxLinesShape::pitch + lane];
      if constexpr (shape.mean != 0) sum /= static_cast<Sum>(arguments.area);
      if (lane < static_cast<int>(goal % (2 * line_group))) {
        result[goal / (2 * line_group) + lane] = result_of<Result>(sum);
      }
    }
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(BoxLinesShape::threads, sizeof(Sum) == 4 ? 4 : 2)
box_lines(TILEWISE_PARAMETER BoxLinesArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  sum_lines(arguments);
}
