// One of the two passes that give each window of a region the root of its sum of squares.
//
// A thread slides along a run of one line, and lanes have neighbouring lines, so loads coalesce.
// Elements come in, and results go out, a few at a time through shared memory: the loads then
// overlap, and the stores turn the lines into rows, which the next pass reads across.
#pragma once

#include "cuda/transform/sliding_moments.cuh"
#include "cuda/transform/unit.cuh"

namespace tilewise::device {

constexpr MomentsShape shape = TILEWISE_CONSTANTS;
constexpr int at_once = shape.at_once;
constexpr bool is_second = shape.is_second != 0;
using Real = TypeOf<shape.real>;
using Element = TypeOf<shape.regions.type>;  // In the second pass, Real.
using Summary = SummaryOf<Real>;

// Between the passes, rows lie in groups: for each column the group's means, then their rests, then
// their deviations. So the second pass reads straight through memory.
TILEWISE_DEVICE Real* between_passes(const MomentsArguments& arguments, int row, int col) {
  const auto [group, place] = divide<shape.group>(row);
  return static_cast<Real*>(arguments.between) +
         Long{group * arguments.cols + col} * (3 * shape.group) + place;
}

// Gives element i + k of one line.
struct Line {
  const Element* first;
  int stride;

  TILEWISE_DEVICE Summary operator()(int i, int k = 0) const {
    if constexpr (is_second) {
      const auto* parts = first + Long{i} * (3 * shape.group) + k * 3 * shape.group;
      return {convert<Real>(*parts), convert<Real>(parts[shape.group]),
              convert<Real>(parts[2 * shape.group])};
    }
    return {convert<Real>(first[Long{i + k} * stride])};
  }
};

TILEWISE_DEVICE Line line_at(const MomentsArguments& arguments, const Division& place) {
  if constexpr (!is_second) {
    const Reader<shape.regions> regions(arguments.regions);
    return {regions.item(arguments.first_item + place.quotient) +
                regions.offset(arguments.first_row, place.remainder),
            static_cast<int>(arguments.regions.row_stride)};
  } else {
    return {reinterpret_cast<const Element*>(between_passes(
                arguments, place.quotient * arguments.lines.value + place.remainder, 0)),
            0};
  }
}

class Slider {
 public:
  TILEWISE_DEVICE explicit Slider(const MomentsArguments& arguments)
      : arguments_(arguments), lane_(thread_index() % warp_size) {
    const int warp = block_index() * (shape.threads / warp_size) + thread_index() / warp_size;
    const Division place = divide(warp, arguments.runs);
    first_line_ = place.quotient * warp_size;
    begin_ = place.remainder * arguments.run;
    end_ = smaller(begin_ + arguments.run, arguments.outputs);
  }

  TILEWISE_DEVICE void run() const {
    if (first_line_ >= arguments_.all_lines) return;
    const Division own = line(lane_);
    const Line read = line_at(arguments_, own);
    const int mask = mask_of(arguments_.order, arguments_.first_item + own.quotient);
    const portable::MaskMeasures* pattern = &arguments_.mask_states[mask].measures;
    SlidingMoments<Real, Line> moments(read, begin_, arguments_.window);

    TILEWISE_UNROLL_BY(1)
    for (int start = begin_; start < end_; start += at_once) {
      TILEWISE_UNROLL
      for (int k = 0; k < at_once; ++k) {
        if (start + k >= end_) continue;
        put<shape.parts_read()>(entering, k, read(start + arguments_.window - 1, k));
        if (k > 0 || start > 0) put<shape.parts_read()>(leaving, k, read(start, k - 1));
      }
      TILEWISE_UNROLL_BY(1)
      for (int k = 0; k < smaller(end_ - start, at_once); ++k) {
        const Summary window = moments.next(get(entering, k), get(leaving, k));
        if constexpr (is_second) {
          slot(entering, k, lane_) = root_of(window, pattern);
        } else {
          put<3>(entering, k, window);
        }
      }
      sync_warp();
      store(start, own);
      sync_warp();
    }
  }

 private:
  // The first of each one's parts in shared memory. Results take the place of what has entered.
  static constexpr int entering = 0;
  static constexpr int leaving = 3;

  // The item, and the line within it. Spare lanes repeat the last.
  TILEWISE_DEVICE Division line(int lane) const {
    return divide(smaller(first_line_ + lane, arguments_.all_lines - 1), arguments_.lines);
  }

  TILEWISE_DEVICE static Real& slot(int part, int k, int lane) {
    return shared_at<Real>(0)[thread_index() / warp_size * shape.warp_values() +
                              (part * at_once + k) * shape.pitch() + lane];
  }

  template <int parts>
  TILEWISE_DEVICE void put(int first, int k, const Summary& element) const {
    slot(first, k, lane_) = element.mean;
    if constexpr (parts == 3) {
      slot(first + 1, k, lane_) = element.mean_rest;
      slot(first + 2, k, lane_) = element.deviation;
    }
  }

  TILEWISE_DEVICE Summary get(int first, int k) const {
    if constexpr (!is_second) return {slot(first, k, lane_)};
    return {slot(first, k, lane_), slot(first + 1, k, lane_), slot(first + 2, k, lane_)};
  }

  TILEWISE_DEVICE Real root_of(const Summary& window, const portable::MaskMeasures* pattern) const {
    if constexpr (shape.is_about_template == 0) {
      return window.deviation * static_cast<Real>(arguments_.root_of_pixels);
    }
    const double apart = (window.mean - pattern->pivot) + (window.mean_rest - pattern->offset);
    const double deviation = window.deviation;
    return static_cast<Real>(sqrt(apart * apart + deviation * deviation) *
                             arguments_.root_of_pixels);
  }

  // Each store takes `at_once` results of a few lines.
  TILEWISE_DEVICE void store(int start, const Division& own) const {
    const auto [first_lane, k] = divide<at_once>(lane_);
    const int own_row = own.quotient * arguments_.outputs + start;
    const bool is_output = start + k < end_;
    TILEWISE_UNROLL
    for (int step = 0; step < warp_size; step += warp_size / at_once) {
      const int lane = first_lane + step;
      const bool is_wanted = is_output && first_line_ + lane < arguments_.all_lines;
      if constexpr (is_second) {
        Real* to = static_cast<Real*>(arguments_.roots) +
                   (Long{first_line_ + lane} * arguments_.outputs + (start + k));
        if (is_wanted) *to = slot(entering, k, lane);
      } else {
        Real* to =
            between_passes(arguments_, shuffle(own_row, lane) + k, shuffle(own.remainder, lane));
        TILEWISE_UNROLL
        for (int part = 0; part < 3; ++part) {
          if (is_wanted) to[part * shape.group] = slot(entering + part, k, lane);
        }
      }
    }
  }

  const MomentsArguments& arguments_;
  int lane_;
  int first_line_;
  int begin_;  // Of the run.
  int end_;
};

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.threads, shape.bounds.resident_blocks)
window_moments(TILEWISE_PARAMETER MomentsArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (arguments.marks != nullptr && arguments.marks->has_doubtful_windows == 0) return;
  Slider(arguments).run();
}
