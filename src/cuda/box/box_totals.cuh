// The totals of stretches of each line, from which the cores of long windows are summed. A thread
// takes one stretch of one line.
#pragma once

#include "cuda/box/lines.cuh"
#include "cuda/device/sums.cuh"

namespace tilewise::device {

constexpr BoxLinesShape shape = TILEWISE_CONSTANTS;
using Sum = TypeOf<shape.sum>;

TILEWISE_DEVICE void sum_stretch(const BoxTotalsArguments& arguments) {
  const LineTask task(arguments);
  const Stretches* stretches = arguments.stretches;
  while (task.group >= stretches->end_total) ++stretches;
  const Long done = Long{task.group - stretches->first_total} * stretches->length;
  const auto count = static_cast<int>(smaller(stretches->terms - done, stretches->length));
  const Line<shape> line(arguments, task);

  let_next_kernel_start();
  wait_for_previous_kernel();
  LongSum<Sum> total;
  TILEWISE_UNROLL_BY(1)
  for (int i = 0; i < count; i += line_group) {
    total.add(line.total<line_group>(stretches->first + done + i, count - i));
  }
  if (!task.exists) return;
  static_cast<Sum*>(arguments.result)[task.place(arguments, arguments.groups)] =
      total.total() * static_cast<Sum>(stretches->times);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(BoxLinesShape::threads, sizeof(Sum) == 4 ? 4 : 2)
box_totals(TILEWISE_PARAMETER BoxTotalsArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  sum_stretch(arguments);
}
