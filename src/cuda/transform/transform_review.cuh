// The verdict on each tile, and a look at each of its outputs where that is not enough.
//
// A task is a tile, or a part of a large one. A thread or a warp judges each task, and the block
// then goes through those that failed. Failures lie together, as at
// the rim, so a block's tasks lie far apart.
#pragma once

#include "cuda/device/marks.cuh"
#include "cuda/transform/unit.cuh"

namespace tilewise::device {

constexpr TransformShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
constexpr int warps = threads / warp_size;
constexpr int lanes = shape.judging_lanes();
constexpr int parts = shape.tile_blocks();
using Real = TypeOf<shape.real>;
using Result = TypeOf<shape.result>;
using Measures = portable::TileMeasures<Real>;
using portable::Verdict;

TILEWISE_DEVICE Verdict judge(const Unit<shape>& unit, int part) {
  const TransformArguments& arguments = unit.arguments;
  const int lane = thread_index() % lanes;
  Measures measures;
  for (int block = lane; block < parts; block += lanes) {
    measures.join(unit.of_outputs()[block]);
    if (parts > 1 || arguments.shares_pixels != 0) measures.join(unit.of_pixels()[block]);
  }
  if constexpr (lanes > 1) {
    sync_warp();
    measures = joined_in_warp(measures);
  }
  const MaskState& mask = unit.mask_state();
  const Tile tile = unit.tile();
  const double capped = unit.capped(unit.rows_of(tile), unit.cols_of(tile));

  const portable::Split split = unit.split();
  const int index = unit.split_index();
  const double norm = split.norm(mask.measures, 1.0 * arguments.mask_rows * arguments.mask_cols);
  double error = arguments.promise.error_of(measures, norm, mask.gains[index]);
  if constexpr (shape.is_split()) error = split.total_error(error, unit.state().errors[index - 1]);
  if ((shape.is_retry == 0 || shape.is_split()) && part == 0 && lane == 0)
    unit.state().errors[index] = error;
  if (shape.is_split() && index != portable::splits::fine_weights) return {.passes = true};
  const double snap = unit.snap();
  Verdict verdict = Verdict::of(arguments.promise, error + snap, measures, mask.measures, capped);
  verdict.passes |= verdict.has_no_small_terms && error <= snap;
  return verdict;
}

// A warp's share of one tile's outputs. It stops once the tile is known to need another transform;
// if there is none to come, it marks what is in doubt.
class Review {
 public:
  TILEWISE_DEVICE Review(const Unit<shape>& unit, const Verdict& verdict)
      : unit_(unit),
        arguments_(unit.arguments),
        verdict_(verdict),
        tile_(unit.tile()),
        outputs_(unit.outputs_of(tile_)) {}

  // Few outputs are in doubt, so they queue until every lane has one.
  TILEWISE_DEVICE void run(int rank) {
    constexpr int at_once = shape.outputs_at_once;
    const int lane = thread_index() % warp_size;
    const int count = tile_.rows * arguments_.order.valid_cols.value;
    int* queue =
        shared_at<int>(shape.queues_start()) + thread_index() / warp_size * shape.queue_length;
    int queued = 0;
    constexpr int step = parts * warps * warp_size;
    constexpr int stride = at_once * step;
    // Zero padding leaves the windows of these outputs whole.
    const auto inside = [&](int start, int pixels, int weights) {
      return verdict_.passes_inside ? Range{-start, larger(pixels - weights + 1, 0) - start}
                                    : Range{};
    };
    const Range sure_rows =
        inside(tile_.top - arguments_.top, arguments_.rows, arguments_.mask_rows);
    const Range sure_cols =
        inside(tile_.left - arguments_.left, arguments_.cols, arguments_.mask_cols);
    TILEWISE_UNROLL_BY(1)
    for (int first = rank * warp_size + lane; first - lane < count; first += stride) {
      unsigned doubts = 0;
      TILEWISE_UNROLL
      for (int k = 0; k < at_once; ++k) {
        const auto [y, x] = place_of(first + k * step);
        const bool is_open =
            y < tile_.rows && x < tile_.cols && !(sure_rows.has(y) && sure_cols.has(x));
        const bool doubt = verdict_.doubts(supported(is_open ? y : 0, is_open ? x : 0));
        doubts |= (doubt && is_open ? 1U : 0U) << k;
      }
      TILEWISE_UNROLL_BY(1)
      while (const unsigned doubters = lanes_where(doubts != 0)) {
        if (doubts != 0) {
          queue[queued + count_bits(doubters & ((1U << lane) - 1))] =
              first + lowest_bit(doubts) * step;
        }
        doubts &= doubts - 1;
        queued += count_bits(doubters);
      }
      sync_warp();
      const bool is_last = first - lane + stride >= count;
      TILEWISE_UNROLL_BY(1)
      while (queued >= (is_last ? 1 : warp_size)) {
        queued -= warp_size;
        if (!look_at(queued + lane >= 0 ? queue[queued + lane] : -1)) return;
      }
      sync_warp();
    }
  }

 private:
  TILEWISE_DEVICE Division place_of(int index) const {
    return divide(index, arguments_.order.valid_cols);
  }

  TILEWISE_DEVICE bool look_at(int index) {
    const auto [y, x] = place_of(larger(index, 0));
    const bool fails = index >= 0 && !settles(y, x);
    if (!any_in_warp(fails)) return true;
    // A negative support is that of a close match by ssd, which no transform resolves.
    if (arguments_.can_retry != 0 && any_in_warp(fails && !(supported(y, x).support < 0))) {
      unit_.state().skips_retry = 0;
      raise_flag(unit_.mask_state().needs_retry);
      raise_flag(arguments_.marks->needs_retry);
      return false;
    }
    if (fails) mark(outputs_ + offset(y, x));
    raise_flag(arguments_.marks->has_marked_outputs);
    has_failed_ = true;
    return true;
  }

  TILEWISE_DEVICE Long offset(int y, int x) const { return Long{y} * arguments_.out_cols + x; }

  TILEWISE_DEVICE portable::Supported<Real> supported(int y, int x) const {
    const Real value = outputs_[offset(y, x)];
    if constexpr (shape.metric == metrics::product) {
      return {value, fabs(value)};
    } else {
      const auto score_of = unit_.scorer();
      const Real window = unit_.windows_of(tile_)[offset(y, x)];
      if constexpr (shape.metric != metrics::ssd) return score_of(0, window);
      const auto pattern = static_cast<Real>(unit_.mask_state().measures.root_spread);
      return score_of((score_of(0, window).value - value) / (2 * pattern), window);
    }
  }

  TILEWISE_DEVICE bool settles(int y, int x) const {
    if constexpr (shape.metric == metrics::product) {
      Result& output = outputs_[offset(y, x)];
      if (verdict_.has_no_small_terms) {
        if (fabs(output) <= verdict_.error) output = 0;
        return true;
      }
      // Marks come in crowds, which the direct kernel takes a tile at a time.
      return !has_failed_ && verdict_.threshold >= 0 &&
             probe(tile_.top + y - arguments_.top, tile_.left + x - arguments_.left, output);
    }
    return false;
  }

  TILEWISE_DEVICE bool probe(int top, int left, Result& output) const {
    Range rows{0, arguments_.mask_rows};
    Range cols{0, arguments_.mask_cols};
    if constexpr (shape.boundary == boundaries::zero) {
      rows = portable::weights_inside(top, arguments_.mask_rows, arguments_.rows);
      cols = portable::weights_inside(left, arguments_.mask_cols, arguments_.cols);
    }
    const auto* image = Reader<shape.images>(arguments_.images).item(tile_.item);
    const auto weight = unit_.weights();
    const auto term = [&](int i, int j) -> Real {
      return weight(i, j) * (shape.boundary == boundaries::zero
                                 ? convert<Result>(image[unit_.offset_of(top + i, left + j)])
                                 : unit_.pixel(image, top + i, left + j));
    };
    Real sum = output;
    const bool stands = portable::probe(sum, static_cast<Real>(verdict_.threshold), rows, cols,
                                        {arguments_.mask_cols / 2, arguments_.mask_rows / 2},
                                        arguments_.probed_terms, term);
    output = static_cast<Result>(sum);
    return stands;
  }

  const Unit<shape>& unit_;
  const TransformArguments& arguments_;
  Verdict verdict_;
  Tile tile_;
  Result* outputs_;
  bool has_failed_ = false;
};

TILEWISE_DEVICE void review(const TransformArguments& arguments, const void* host_bytes) {
  if (shape.is_retry != 0 && arguments.marks->needs_retry == 0) return;
  const auto task_of = [](int turn) { return divide<parts>(turn * block_count() + block_index()); };
  Verdict* verdicts = shared_at<Verdict>(0);
  const Division own = task_of(thread_index() / lanes);
  Verdict verdict{.passes = true};
  if (own.quotient < arguments.units) {
    const Unit<shape> unit(arguments, host_bytes, own.quotient);
    if (shape.is_retry == 0 || unit.state().skips_retry == 0) verdict = judge(unit, own.remainder);
  }
  if (thread_index() % lanes == 0) verdicts[thread_index() / lanes] = verdict;
  if (!any_in_block(!verdict.passes)) return;

  // One warp that fails spares the others a tile, so each starts at a different one.
  const int turns = divide_up(arguments.units * parts - block_index(), block_count());
  const int first = thread_index() / warp_size * turns / warps;
  TILEWISE_UNROLL_BY(1)
  for (int done = 0; done < turns; ++done) {
    const int turn = first + done - (first + done < turns ? 0 : turns);
    if (verdicts[turn].passes) continue;
    const auto [place, part] = task_of(turn);
    const Unit<shape> unit(arguments, host_bytes, place);
    if (arguments.can_retry != 0 && any_in_warp(unit.state().skips_retry == 0)) continue;
    Review(unit, verdicts[turn]).run(part * warps + thread_index() / warp_size);
    sync_warp();
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
transform_review(TILEWISE_PARAMETER TransformArguments arguments,
                 TILEWISE_PARAMETER HostBytes<shape.masks.in_parameters> host) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  review(arguments, host.data());
}
