// The first step of a transform: it measures each mask, and clears what later steps will note.
#pragma once

#include "cuda/device/sums.cuh"
#include "cuda/transform/unit.cuh"

namespace tilewise::device {

constexpr MeasureShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
using Real = TypeOf<shape.result>;

// This kernel is short and always cold, so fetching its code takes longer than running it.
struct Block {
  template <class T>
  TILEWISE_COLD static T sum(T term) {
    const T total = sum_over_threads<threads>(term, shared_at<T>(0));
    if constexpr (threads > warp_size) sync_block();
    return total;
  }

  TILEWISE_DEVICE static Real least(Real own) {
    own = least_size_in_warp(own);
    if constexpr (threads > warp_size) {
      if (thread_index() % warp_size == 0) shared_at<Real>(0)[thread_index() / warp_size] = own;
      sync_block();
      own = least_size_in_warp(shared_at<Real>(0)[thread_index() % (threads / warp_size)]);
      sync_block();
    }
    return own;
  }
};

// Every launch goes through all of the measuring. Of a shared mask, it takes one sweep and leaves
// its block's sums, and gets the sums of earlier sweeps from memory.
class Team {
 public:
  TILEWISE_DEVICE explicit Team(const TransformArguments& arguments)
      : arguments_(arguments), place_(divide(block_index(), arguments.mask_blocks)) {}

  TILEWISE_DEVICE int mask() const { return place_.quotient; }
  TILEWISE_DEVICE int rank() const { return place_.remainder * threads + thread_index(); }
  TILEWISE_DEVICE int size() const {
    return is_shared ? arguments_.mask_blocks.value * threads : threads;
  }
  TILEWISE_DEVICE bool concludes() const {
    return rank() == 0 && (!is_shared || arguments_.sweep == shape.sweeps);
  }

  // Gives whether the sweep is this launch's.
  TILEWISE_DEVICE bool start_sweep() { return !is_shared || ++sweep_ == arguments_.sweep; }

  template <class T>
  TILEWISE_DEVICE T sum(T own) const {
    return keep(Block::sum(recall(own, T{0})));
  }
  TILEWISE_DEVICE Real least(Real own) const {
    return keep(Block::least(recall(own, portable::greatest<Real>)));
  }

 private:
  static constexpr bool is_shared = shape.is_shared != 0;

  TILEWISE_DEVICE double* partial_sums() const {
    return arguments_.partial_sums +
           (mask() * shape.most_sums + sums_) * arguments_.mask_blocks.value;
  }

  template <class T>
  TILEWISE_DEVICE T recall(T own, T neutral) const {
    if (!is_shared || sweep_ >= arguments_.sweep) return own;
    return thread_index() < arguments_.mask_blocks.value
               ? static_cast<T>(partial_sums()[thread_index()])
               : neutral;
  }

  template <class T>
  TILEWISE_DEVICE T keep(T total) const {
    if (is_shared && sweep_ == arguments_.sweep && thread_index() == 0)
      partial_sums()[place_.remainder] = total;
    ++sums_;
    return total;
  }

  const TransformArguments& arguments_;
  Division place_;
  int sweep_ = -1;
  mutable int sums_ = 0;
};

template <class ForEach>
TILEWISE_DEVICE portable::MaskMeasures measure_template_as_real(const Team& team,
                                                                const ForEach& for_each,
                                                                double first, double count) {
  using portable::Totals;
  if constexpr (sizeof(Real) == 4) {
    // Float64 has so many digits to spare that one sweep serves any pivot.
    Totals own;
    for_each([&](int, int, double value) {
      own = own + Totals{value - first, (value - first) * (value - first)};
    });
    const Totals all{team.sum(own.sum), team.sum(own.squares)};
    const auto totals_about = [&](double pivot) {
      const double sum = all.sum - count * (pivot - first);
      return Totals{sum, all.squares - (pivot - first) * (all.sum + sum)};
    };
    return portable::measure_template(totals_about, first, count);
  } else {
    return portable::measure_template(team, for_each, first, count);
  }
}

TILEWISE_DEVICE void measure(const TransformArguments& arguments, const void* host_bytes) {
  Team team(arguments);
  const Reader<shape.masks> reader(arguments.masks, host_bytes);
  const auto* first = reader.item(item_of(arguments.order, team.mask(), 0));
  const auto weight = [&](int i, int j) { return convert<Real>(first[reader.offset(i, j)]); };
  const int count = arguments.mask_rows * arguments.mask_cols;
  const auto for_each = [&](const auto& body) {
    if (!team.start_sweep()) return;
    TILEWISE_UNROLL_BY(shape.at_once)
    for (int index = team.rank(); index < count; index += team.size()) {
      const Division place = divide(index, arguments.mask_row);
      body(place.quotient, place.remainder, weight(place.quotient, place.remainder));
    }
  };
  MaskState state{.needs_retry = arguments.starts_with_retry};
  if constexpr (shape.is_template != 0) {
    state.measures = measure_template_as_real(team, for_each, weight(0, 0), count);
  } else {
    using portable::Rims;
    state.measures = portable::measure_mask<Real>(
        team, for_each,
        Rims::of(arguments.top, arguments.out_rows, arguments.mask_rows, arguments.rows),
        Rims::of(arguments.left, arguments.out_cols, arguments.mask_cols, arguments.cols));
  }
  if (!team.concludes()) return;
  arguments.mask_states[team.mask()] = state;
  if (block_index() == 0) *arguments.marks = {.needs_retry = arguments.starts_with_retry};
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, 1)
measure_masks(TILEWISE_PARAMETER TransformArguments arguments,
              TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  let_next_kernel_start();
  measure(arguments, host.data());
}
