// Sums windows of any length along one axis; a box sum runs it twice.
//
// A thread takes up to `window` neighbouring outputs of one line, which share a core of terms. It
// stores the core plus each suffix before it, and then adds each prefix after it. Lanes are on
// neighbouring lines.
#pragma once

#include "cuda/box/parameters.hpp"
#include "cuda/device/indexing.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/device/window_sums.cuh"

namespace tilewise::device {

constexpr BoxLinesShape shape = TILEWISE_CONSTANTS;
using Sum = TypeOf<shape.sum>;
using Result = TypeOf<shape.result>;

struct Line {
  const TypeOf<shape.input.type>* first;
  Long step;
  int length;
  Sum fill;

  TILEWISE_DEVICE Sum operator[](int index) const {
    const int source = extended_index<shape.boundary>(index, length);
    return source < 0 ? fill : convert<Sum>(first[source * step]);
  }

  // Adds [begin, end) in a time that depends on the line's length, however long the range is.
  TILEWISE_DEVICE void add_range(int begin, int end, LongSum<Sum>& total) const {
    if constexpr (has_fill(shape.boundary) || shape.boundary == boundaries::nearest) {
      const int before = smaller(end, 0) - begin;
      const int after = end - larger(begin, length);
      if (before > 0) total.add((*this)[-1] * static_cast<Sum>(before));
      if (after > 0) total.add((*this)[length] * static_cast<Sum>(after));
      begin = larger(begin, 0);
      end = smaller(end, length);
    } else if (const int period = period_of(length, boundary_of(shape.boundary));
               end - begin >= period) {
      LongSum<Sum> once;
      for (int i = 0; i < period; ++i) once.add((*this)[i]);
      const int repeats = (end - begin) / period;
      total.add(once.total() * static_cast<Sum>(repeats));
      begin += repeats * period;
    }
    TILEWISE_UNROLL_BY(4)
    for (int i = begin; i < end; ++i) total.add((*this)[i]);
  }
};

TILEWISE_DEVICE void sum_line(const BoxLinesArguments& arguments) {
  const Long thread = Long{block_index()} * BoxLinesShape::threads + thread_index();
  const int runs = divide_up(arguments.outputs, arguments.window);
  const Long line_index = thread % arguments.lines;
  const int first = static_cast<int>(thread / arguments.lines % runs) * arguments.window;
  const Long item = thread / arguments.lines / runs;
  if (item >= arguments.items) return;

  const Reader<shape.input> reader(arguments.input);
  const Line line{
      reader.item(arguments.first_item + static_cast<int>(item)) + reader.offset(line_index, 0),
      reader.offset(0, 1), arguments.length,
      fill_as<Sum>(arguments.fill) * static_cast<Sum>(arguments.fill_weight)};
  const int count = smaller(arguments.outputs - first, arguments.window);
  const int start = arguments.start + first;
  const Long step = arguments.result_step;
  Result* to = static_cast<Result*>(arguments.result) + item * arguments.result_item_stride +
               line_index * arguments.result_line_stride + first * step;

  LongSum<Sum> suffix;
  line.add_range(start + count, start + arguments.window, suffix);
  TILEWISE_UNROLL_BY(4)
  for (int i = count - 1; i >= 0; --i) {
    suffix.add(line[start + i]);
    to[i * step] = result_of<Result>(suffix.total());
  }
  LongSum<Sum> prefix;
  TILEWISE_UNROLL_BY(4)
  for (int i = 0; i < count; ++i) {
    if (i > 0) prefix.add(line[start + arguments.window - 1 + i]);
    Sum sum = static_cast<Sum>(to[i * step]) + prefix.total();
    if constexpr (is_real<Sum>) sum = static_cast<Sum>(sum / arguments.divisor);
    to[i * step] = result_of<Result>(sum);
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(BoxLinesShape::threads, 1)
box_lines(TILEWISE_PARAMETER BoxLinesArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  sum_line(arguments);
}
