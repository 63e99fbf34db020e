// One pass over tiles: from pixels, weights or scratch; through butterflies forwards, back, or both
// with the product of the spectra between; to outputs or scratch.
//
// A block takes a whole tile if that fits. block_transform.cuh maps its points to threads.
#pragma once

#include "cuda/transform/ends.cuh"

namespace tilewise::device {

constexpr TransformShape shape = TILEWISE_CONSTANTS;
using Transform = BlockTransform<shape>;
using Real = TypeOf<shape.real>;
using Value = Transform::Value;
constexpr int threads = shape.bounds.threads;
constexpr int count = Transform::count;

// A mask for plain sums is transformed as it is, while the kernel before still measures it.
constexpr bool overlaps_measuring = shape.is_for_masks != 0 && shape.reads_operand() &&
                                    shape.metric == metrics::product && shape.is_retry == 0;

class Pass {
 public:
  TILEWISE_DEVICE Pass(const Unit<shape>& unit, int block)
      : unit_(unit),
        arguments_(unit.arguments),
        block_(block),
        transform_(block),
        ends_(unit, transform_) {}

  TILEWISE_DEVICE void run() {
    constexpr bool has_tiles = shape.is_for_masks == 0 && shape.is_outermost();
    if constexpr (has_tiles) ends_.find_tiles();
    if constexpr (shape.reads_operand()) sync_block();
    load();
    if constexpr (!shape.reads_operand()) sync_block();
    if constexpr (has_tiles) ends_.prefetch_tiles();
    if constexpr (shape.goes_forwards != 0 && shape.goes_back != 0) prefetch_spectrum();
    if constexpr (shape.goes_forwards != 0) transform_.go_forwards(points_);
    if constexpr (shape.goes_back != 0) {
      if constexpr (shape.low_bit == 0) multiply();
      transform_.go_back(points_);
    }
    if constexpr (overlaps_measuring) wait_for_previous_kernel();
    store();
    if constexpr (has_tiles) report();
  }

 private:
  // Spectra lie in scratch as the threads hold them, two points at a time. All else is in order.
  using Two = Pack<Real, 4>;
  static constexpr bool is_innermost = shape.low_bit == 0;

  TILEWISE_DEVICE Long spectrum_start(int unit) const {
    return ((Long{unit} << shape.tile_bits()) + (block_ << shape.block_bits)) / 2 + thread_index();
  }

  TILEWISE_DEVICE void load() {
    if constexpr (shape.reads_operand()) {
      if constexpr (shape.is_for_masks != 0) {
        ends_.load_weights(points_);
      } else {
        ends_.load_pixels(points_);
      }
    } else if constexpr (is_innermost && shape.goes_forwards == 0) {
      const Two* from =
          static_cast<const Two*>(arguments_.from) + spectrum_start(unit_.pixels_place());
      TILEWISE_UNROLL
      for (int k = 0; k < count; k += 2) {
        const Two two = from[k / 2 * threads];
        points_[k] = {two.values[0], two.values[1]};
        points_[k + 1] = {two.values[2], two.values[3]};
      }
    } else {
      constexpr int step = shape.goes_forwards != 0 ? 0 : Transform::last_step;
      const Value* from = static_cast<const Value*>(arguments_.to) +
                          ((Long{unit_.place} << shape.tile_bits()) + transform_.first(step));
      TILEWISE_UNROLL
      for (int k = 0; k < count; ++k) points_[k] = from[Transform::offset(step, k)];
    }
  }

  TILEWISE_DEVICE const Two* mask_spectrum() const {
    return static_cast<const Two*>(arguments_.spectra) +
           spectrum_start(unit_.mask - arguments_.first_mask);
  }

  // A mask's first tile finds its spectrum in no cache, if the masks are many.
  TILEWISE_DEVICE void prefetch_spectrum() const {
    constexpr int line = 128 / sizeof(Two);
    if (unit_.index != arguments_.first_tile) return;
    TILEWISE_UNROLL
    for (int k = 0; k < count / 2; k += line)
      prefetch(mask_spectrum() + (k * threads + (line - 1) * thread_index()));
  }

  TILEWISE_DEVICE void multiply() {
    const Two* spectrum = mask_spectrum();
    TILEWISE_UNROLL
    for (int k = 0; k < count; k += 2) {
      const Two two = spectrum[k / 2 * threads];
      points_[k] = points_[k].times<-1>(Value{two.values[0], two.values[1]});
      points_[k + 1] = points_[k + 1].times<-1>(Value{two.values[2], two.values[3]});
    }
  }

  TILEWISE_DEVICE void store() {
    if constexpr (shape.writes_result()) {
      ends_.store_outputs(points_);
    } else if constexpr (is_innermost && shape.goes_back == 0) {
      Two* to = static_cast<Two*>(arguments_.to) + spectrum_start(unit_.place);
      TILEWISE_UNROLL
      for (int k = 0; k < count; k += 2) {
        to[k / 2 * threads] = {points_[k].re, points_[k].im, points_[k + 1].re, points_[k + 1].im};
      }
      if constexpr (shape.is_for_masks != 0) note_gain();
    } else {
      constexpr int step = shape.goes_back != 0 ? 0 : Transform::last_step;
      Value* to = static_cast<Value*>(arguments_.to) +
                  ((Long{unit_.place} << shape.tile_bits()) + transform_.first(step));
      TILEWISE_UNROLL
      for (int k = 0; k < count; ++k) to[Transform::offset(step, k)] = points_[k];
    }
  }

  TILEWISE_DEVICE void note_gain() const {
    Real gain = 0;
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k)
      gain = fmax(gain, fmax(fabs(points_[k].re), fabs(points_[k].im)));
    gain = greatest_size_in_warp(gain);
    if (thread_index() % warp_size != 0) return;
    raise_to(&unit_.mask_state().gains[unit_.split_index()], gain * arguments_.promise.points);
  }

  // Leaves this block's measures for transform_review.
  TILEWISE_DEVICE void report() const {
    sync_block();
    if (thread_index() >= warp_size) return;
    const auto measures = ends_.block_measures();
    if (thread_index() != 0) return;
    (shape.writes_result() ? unit_.of_outputs() : unit_.of_pixels())[block_] = measures;
    if (shape.writes_result() && shape.is_retry == 0) unit_.state().skips_retry = 1;
  }

  const Unit<shape>& unit_;
  const TransformArguments& arguments_;
  int block_;
  Transform transform_;
  Ends<shape> ends_;
  Transform::Points points_;
};

// A retry has a few blocks, which go through the tasks and mostly skip them.
TILEWISE_DEVICE void run_tasks(const TransformArguments& arguments, const void* host_bytes) {
  const auto unit_of = [&](int task) {
    return Unit<shape>(arguments, host_bytes, divide<shape.tile_blocks()>(task).quotient);
  };
  const auto run = [&](int task) {
    Pass(unit_of(task), divide<shape.tile_blocks()>(task).remainder).run();
  };
  if constexpr (shape.is_retry == 0) {
    Transform::fill_table();
    if constexpr (overlaps_measuring) {
      read_inputs_early();
    } else {
      wait_for_previous_kernel();
    }
    run(block_index());
  } else {
    wait_for_previous_kernel();
    if (arguments.marks->needs_retry == 0) return;
    Transform::fill_table();
    const int lane = thread_index() % warp_size;
    const int tasks = arguments.units * shape.tile_blocks();
    int is_needed = 0;  // Lanes look ahead, so that a task that is skipped costs no wait.
    TILEWISE_UNROLL_BY(1)
    for (int task = block_index(), turn = 0; task < tasks; task += block_count(), ++turn) {
      if (turn % warp_size == 0) {
        const Unit<shape> own = unit_of(smaller(task + lane * block_count(), tasks - 1));
        is_needed =
            shape.is_for_masks != 0 ? own.mask_state().needs_retry : 1 - own.state().skips_retry;
      }
      if (shuffle(is_needed, turn % warp_size) == 0) continue;
      run(task);
      sync_block();
    }
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
transform_pass(TILEWISE_PARAMETER TransformArguments arguments,
               TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  let_next_kernel_start();
  run_tasks(arguments, host.data());
}
