// What the two kernels for large windows share: a thread's line of an image, and a walk along it.
#pragma once

#include "cuda/box/parameters.hpp"
#include "cuda/device/indexing.cuh"
#include "cuda/device/window_sums.cuh"

namespace tilewise::device {

// Neighbouring lanes take the same group of neighbouring lines.
struct LineTask {
  int item;
  int group;
  int line;
  bool exists;

  // A thread beyond the last task repeats it.
  TILEWISE_DEVICE explicit LineTask(const LinesArguments& arguments) {
    const Long task = Long{block_index()} * BoxLinesShape::threads + thread_index();
    const Long own = smaller(task, arguments.tasks - 1);
    const Long groups = own / arguments.lines;
    item = static_cast<int>(groups / arguments.groups);
    group = static_cast<int>(groups % arguments.groups);
    line = static_cast<int>(own % arguments.lines);
    exists = task < arguments.tasks;
  }

  // In an array [item, group, line].
  TILEWISE_DEVICE Long place(const LinesArguments& arguments, Long groups) const {
    return (item * groups + group) * arguments.lines + line;
  }
};

template <BoxLinesShape shape>
class Line {
 public:
  using Sum = TypeOf<shape.sum>;

  TILEWISE_DEVICE Line(const LinesArguments& arguments, const LineTask& task)
      : arguments_(arguments),
        pixels_(Reader<shape.input>(arguments.input).item(arguments.first_item + task.item) +
                task.line * arguments.input.row_stride) {}

  // The terms of the extended line from `first` on. No branch lies between two loads, so all
  // are in flight together.
  template <int count>
  TILEWISE_DEVICE void read(Long first, Sum (&terms)[count]) const {
    constexpr Boundary boundary = boundary_of(shape.boundary);
    const int length = arguments_.length;
    const int period = period_of(length, boundary);
    const Sum fill = fill_as<Sum>(arguments_.fill) * static_cast<Sum>(arguments_.fill_weight);
    if (first >= 0 && first + count <= length) {
      const Element* pixel = pixels_ + first * arguments_.input.col_stride;
      TILEWISE_UNROLL
      for (int i = 0; i < count; ++i, pixel += arguments_.input.col_stride) {
        terms[i] = convert<Sum>(*pixel);
      }
    } else if constexpr (!is_periodic) {
      const auto start = static_cast<int>(smaller(larger(first, -count), length));
      TILEWISE_UNROLL
      for (int i = 0; i < count; ++i) {
        const Sum pixel = at(smaller(larger(start + i, 0), length - 1));
        terms[i] = !has_fill(shape.boundary) || is_inside(start + i, length) ? pixel : fill;
      }
    } else {
      auto phase = static_cast<int>(first >= -period && first < period ? first : first % period);
      if (phase < 0) phase += period;
      TILEWISE_UNROLL
      for (int i = 0; i < count; ++i) {
        terms[i] = at(pixel_at_phase(phase, length, boundary));
        phase = phase + 1 == period ? 0 : phase + 1;
      }
    }
  }

  // Of at most `most` terms, pairwise.
  template <int most>
  TILEWISE_DEVICE Sum total(Long first, int count) const {
    Sum terms[most];
    read(first, terms);
    TILEWISE_UNROLL
    for (int i = 0; i < most; ++i) terms[i] = i < count ? terms[i] : Sum{};
    return sum_pairwise<0, most>(terms);
  }

  // Of any number of terms, in a time that the line's length bounds.
  TILEWISE_DEVICE Sum range_total(Long first, int count) const {
    const int length = arguments_.length;
    const int period = period_of(length, boundary_of(shape.boundary));
    Sum sum{};
    if constexpr (is_periodic) {
      if (count >= period) {
        sum = plain_total(0, period) * static_cast<Sum>(count / period);
        count %= period;
      }
    } else {
      const auto before = static_cast<int>(smaller(larger(-first, 0), count));
      const auto after = static_cast<int>(smaller(larger(first + count - length, 0), count));
      if (before > 0) sum += total<1>(-1, 1) * static_cast<Sum>(before);
      if (after > 0) sum += total<1>(length, 1) * static_cast<Sum>(after);
      first += before;
      count -= before + after;
    }
    return sum + plain_total(first, count);
  }

 private:
  static constexpr bool is_periodic = period_of(2, boundary_of(shape.boundary)) != 0;

  using Element = TypeOf<shape.input.type>;

  TILEWISE_DEVICE Sum plain_total(Long first, int count) const {
    constexpr int at_once = 16;
    Sum sum{};
    TILEWISE_UNROLL_BY(1)
    for (int i = 0; i < count; i += at_once) sum += total<at_once>(first + i, count - i);
    return sum;
  }

  template <int first, int count>
  TILEWISE_DEVICE static Sum sum_pairwise(const Sum* terms) {
    if constexpr (count == 1) {
      return terms[first];
    } else {
      return sum_pairwise<first, count / 2>(terms) +
             sum_pairwise<first + count / 2, count - count / 2>(terms);
    }
  }

  TILEWISE_DEVICE Sum at(int index) const {
    return convert<Sum>(pixels_[static_cast<unsigned>(index) * arguments_.input.col_stride]);
  }

  const LinesArguments& arguments_;
  const Element* pixels_;
};

}  // namespace tilewise::device
