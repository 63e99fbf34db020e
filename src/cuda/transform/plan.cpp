// The launches of a transform. The host never learns which tiles were in doubt, so it queues the
// retries whether they are needed or not.
#include "cuda/transform/plan.hpp"

#include <algorithm>
#include <bit>

#include "cuda/transform/plan_moments.hpp"

namespace tilewise::cuda {
namespace {

using device::TransformArguments;
using device::TransformShape;

constexpr int review_threads = 256;

device::Access by_element(device::Access access) {
  access.layout = std::min(access.layout, device::layouts::rows);
  return access;
}

// Some consecutive masks, or some consecutive tiles of each.
struct Span {
  int first = -1;
  int count = 0;
};

// One transform of all tiles, or of those that need a retry, in pieces that fit the scratch.
class Round {
 public:
  Round(TransformShape shape, const Tiling& tiling, std::int64_t budget, const void* host_bytes,
        const Queue& queue)
      : shape_(shape),
        tiling_(tiling),
        blocking_(blocking_of(tiling.bits(), static_cast<DType>(shape.real), limits(queue.device))),
        shares_pixels_(tiling.shares_pixels && shape.is_retry == 0),
        host_bytes_(host_bytes),
        queue_(queue) {
    shape_.block_bits = blocking_.block_bits;
    shape_.thread_bits = blocking_.thread_bits;
    allocate(budget);
  }

  void run(TransformArguments arguments) const {
    arguments.spectra = at(0);
    arguments.of_pixels = at(slots_);
    arguments.of_outputs = static_cast<std::byte*>(at(slots_)) + measures_bytes();
    arguments.shares_pixels = shares_pixels_ ? 1 : 0;
    const int tiles = tiling_.order.mask_tiles;
    for (int mask = 0; mask < tiling_.masks; mask += narrow(piece_masks_)) {
      const Span masks{mask, narrow(std::min<std::int64_t>(piece_masks_, tiling_.masks - mask))};
      transform_masks(for_units(arguments, masks, {0, 1}, at(0)));
      for (int tile = 0; tile < tiles; tile += narrow(piece_tiles_)) {
        const Span some{tile, narrow(std::min<std::int64_t>(piece_tiles_, tiles - tile))};
        if (shares_pixels_ && (mask == 0 || piece_tiles_ < tiles)) {
          go_forwards(shape_, for_units(arguments, {mask, 1}, some, at(piece_masks_)), 0);
        }
        transform_tiles(for_units(arguments, masks, some, at(piece_masks_ + shared_tiles())));
      }
    }
    review(for_units(arguments, {0, tiling_.masks}, {0, tiles}, nullptr));
  }

 private:
  [[nodiscard]] bool is_on_chip() const { return blocking_.outer_bits == 0; }
  [[nodiscard]] std::int64_t shared_tiles() const { return shares_pixels_ ? piece_tiles_ : 0; }
  [[nodiscard]] std::int64_t tile_bytes() const {
    return std::int64_t{2} * device::bytes_of(shape_.real) << tiling_.bits();
  }
  [[nodiscard]] std::int64_t measures_bytes() const {
    return std::int64_t{6} * device::bytes_of(shape_.real) * shape_.tile_blocks() * tiling_.masks *
           tiling_.order.mask_tiles;
  }
  [[nodiscard]] void* at(std::int64_t tile) const {
    return static_cast<std::byte*>(scratch_.get()) + tile * tile_bytes();
  }

  // Scratch holds the masks' spectra, the pixels' if they are shared, the tiles between passes, and
  // the measures.
  void allocate(std::int64_t budget) {
    budget -= 2 * measures_bytes();
    const std::int64_t unit_bytes = is_on_chip() ? 0 : tile_bytes();
    const std::int64_t shared_bytes = shares_pixels_ ? tile_bytes() : 0;
    const auto share = [](std::int64_t total, std::int64_t room, std::int64_t each) {
      return part_length(total, each == 0 ? total : std::max<std::int64_t>(room / each, 1));
    };
    piece_tiles_ =
        share(tiling_.order.mask_tiles, (budget - tile_bytes()) / (shares_pixels_ ? 2 : 1),
              unit_bytes + shared_bytes);
    piece_masks_ = share(tiling_.masks, budget - piece_tiles_ * shared_bytes,
                         tile_bytes() + piece_tiles_ * unit_bytes);
    const std::int64_t units = piece_masks_ * piece_tiles_;
    slots_ = piece_masks_ + shared_tiles() + (is_on_chip() ? 0 : units);
    scratch_ = allocate_scratch(slots_ * tile_bytes() + 2 * measures_bytes(), queue_);
  }

  static TransformArguments for_units(TransformArguments arguments, Span masks, Span tiles,
                                      void* to) {
    arguments.first_mask = masks.first;
    arguments.first_tile = tiles.first;
    arguments.mask_units = divisor(tiles.count);
    arguments.units = masks.count * tiles.count;
    arguments.to = to;
    return arguments;
  }

  void launch_as(std::string_view kernel, TransformShape shape, int threads, int registers,
                 std::int64_t blocks, TransformArguments arguments) const {
    const Limits& card = limits(queue_.device);
    shape.bounds.threads = threads;
    shape.bounds = bounds(card, threads, shape.shared_bytes(), registers);
    const int at_once = card.multiprocessors * shape.bounds.resident_blocks;
    arguments.units_ahead = at_once;
    if (shape.high_bit == 0) {
      blocks = std::clamp<std::int64_t>(at_once, divide_up(blocks, shape.verdicts()), blocks);
    } else if (shape.is_retry != 0) {
      blocks = std::min<std::int64_t>(blocks, at_once);
    }
    Plan plan = make_plan(kernel, shape, blocks);
    plan.starts_early = true;
    launch(plan, &arguments, host_bytes_, queue_);
  }

  void pass(TransformShape shape, int low_bit, int high_bit, bool goes_forwards, bool goes_back,
            const TransformArguments& arguments) const {
    shape.low_bit = low_bit;
    shape.high_bit = high_bit;
    shape.goes_forwards = goes_forwards ? 1 : 0;
    shape.goes_back = goes_back ? 1 : 0;
    // Roots of unity beyond the table stay in registers for the way back.
    const bool keeps_roots = goes_forwards && goes_back && shape.real == types::float32 &&
                             shape.thread_bits == 4 &&
                             std::min(high_bit, shape.col_bits) > shape.most_table_bits;
    const int words = words_of(shape.real) << shape.thread_bits;
    launch_as("transform_pass", shape, 1 << (shape.block_bits - shape.thread_bits),
              (keeps_roots ? 5 : 4) * words, arguments.units * shape.tile_blocks(), arguments);
  }

  // The outer passes' bits start at multiples of their number.
  [[nodiscard]] int end_of(int low_bit) const {
    return low_bit == 0 ? blocking_.inner_bits
                        : std::min(low_bit + blocking_.outer_bits, tiling_.bits());
  }

  // Through all passes from the outermost down to the one at `low_bit`.
  void go_forwards(const TransformShape& shape, const TransformArguments& arguments,
                   int low_bit) const {
    if (low_bit == tiling_.bits()) return;
    go_forwards(shape, arguments, end_of(low_bit));
    pass(shape, low_bit, end_of(low_bit), true, false, arguments);
  }

  void transform_masks(const TransformArguments& arguments) const {
    TransformShape shape = shape_;
    shape.is_for_masks = 1;
    shape.images = {};
    shape.windows_rank = 0;
    shape.boundary = boundaries::zero;
    go_forwards(shape, arguments, 0);
  }

  void transform_tiles(TransformArguments arguments) const {
    arguments.from = at(piece_masks_);
    if (!shares_pixels_) go_forwards(shape_, arguments, blocking_.inner_bits);
    for (int bit = 0; bit < tiling_.bits(); bit = end_of(bit)) {
      pass(shape_, bit, end_of(bit), bit == 0 && !shares_pixels_, true, arguments);
    }
  }

  void review(const TransformArguments& arguments) const {
    launch_as("transform_review", shape_, review_threads, 64 * words_of(shape_.real),
              arguments.units * shape_.tile_blocks(), arguments);
  }

  TransformShape shape_;
  const Tiling& tiling_;
  Blocking blocking_;
  bool shares_pixels_;
  const void* host_bytes_;
  const Queue& queue_;
  std::int64_t piece_masks_ = 0;
  std::int64_t piece_tiles_ = 0;
  std::int64_t slots_ = 0;
  std::shared_ptr<void> scratch_;
};

void measure_masks(const TransformShape& transform, int masks, TransformArguments arguments,
                   const void* host_bytes, const Queue& queue) {
  using device::MeasureShape;
  constexpr int block_weights = 1024;
  constexpr int sharing_threads = 256;
  const int weights = arguments.mask_rows * arguments.mask_cols;
  const int most_blocks =
      std::min(4 * limits(queue.device).multiprocessors / masks, sharing_threads);
  const bool is_shared = weights > 16 * block_weights && most_blocks > 4;
  arguments.mask_blocks = divisor(is_shared ? std::min(weights / block_weights, most_blocks) : 1);
  // Many masks fill the GPU with few threads each, which spend less on adding up.
  const int each = masks < 1024 ? 2 : 32;
  const int threads =
      is_shared ? sharing_threads
                : narrow(std::bit_floor<unsigned>(std::clamp(weights / each, warp_size, 1024)));
  const MeasureShape shape{.masks = transform.masks,
                           .result = transform.result,
                           .is_template = transform.metric != metrics::product ? 1 : 0,
                           .at_once = weights > 4 * threads ? 8 : 1,
                           .is_shared = is_shared ? 1 : 0,
                           .bounds = {.threads = threads}};
  const Plan plan = make_plan("measure_masks", shape, masks * arguments.mask_blocks.value);
  if (!is_shared) return launch(plan, &arguments, host_bytes, queue);
  const std::shared_ptr<void> sums =
      allocate_scratch(sizeof(double) * MeasureShape::most_sums * plan.blocks, queue);
  arguments.partial_sums = static_cast<double*>(sums.get());
  for (; arguments.sweep <= MeasureShape::sweeps; ++arguments.sweep)
    launch(plan, &arguments, host_bytes, queue);
}

}  // namespace

std::shared_ptr<device::Marks> run_transforms(const TransformProblem& problem, const Tiling& tiling,
                                              const void* host_bytes, const Queue& queue) {
  const Described images = describe(problem.batch, problem.images, 1);
  const Described masks = describe(problem.batch, problem.masks, 1);
  const int type = code_of(problem.result.dtype);
  TransformShape shape{.images = by_element(images.access),
                       .masks = masks.access,
                       .result = type,
                       .real = type,
                       .metric = code_of(problem.metric),
                       .boundary = boundary_code(problem.extension),
                       .is_whole = problem.is_whole() ? 1 : 0,
                       .row_bits = std::max(tiling.row_bits - 1, 0),
                       .col_bits = tiling.col_bits - (tiling.row_bits == 0 ? 1 : 0),
                       .folds_cols = tiling.row_bits == 0 ? 1 : 0};
  shape.masks.layout = device::layouts::strided;

  const auto mask_bytes = static_cast<std::int64_t>(tiling.masks * sizeof(device::MaskState));
  const auto state_bytes = static_cast<std::int64_t>(
      mask_bytes + sizeof(device::TileState) * tiling.masks * tiling.order.mask_tiles);
  const std::shared_ptr<void> states = allocate_scratch(state_bytes + sizeof(device::Marks), queue);
  auto* const first_byte = static_cast<std::byte*>(states.get());

  TransformArguments arguments{geometry_of(problem.images, problem.result, problem.padding)};
  arguments.images = images.source;
  arguments.masks = masks.source;
  arguments.result = problem.result.data;
  arguments.fill = problem.extension.fill;
  arguments.mask_rows = narrow(problem.masks.rows);
  arguments.mask_cols = narrow(problem.masks.cols);
  arguments.mask_row = divisor(problem.masks.cols);
  arguments.order = tiling.order;
  arguments.promise = problem.promise(tiling.bits());
  arguments.skips_flat = problem.skips_flat ? 1 : 0;
  arguments.probed_terms = problem.probed_terms();
  arguments.mask_states = reinterpret_cast<device::MaskState*>(first_byte);
  arguments.tile_states = reinterpret_cast<device::TileState*>(first_byte + mask_bytes);
  arguments.marks = reinterpret_cast<device::Marks*>(first_byte + state_bytes);
  arguments.starts_with_retry = tiling.starts_wide ? 1 : 0;
  if (tiling.starts_wide) set_to_zero(states.get(), state_bytes, queue);
  measure_masks(shape, tiling.masks, arguments, host_bytes, queue);

  std::int64_t budget = scratch_budget(problem) - state_bytes - std::int64_t{sizeof(device::Marks)};
  Windows windows;
  if (problem.metric != Metric::product) {
    windows = measure_windows(problem, arguments, budget, queue);
    const Described roots = describe(problem.batch, windows.roots, 1);
    shape.windows_rank = roots.access.batch_rank;
    arguments.windows = roots.source;
    budget -= windows.bytes;
  }

  arguments.can_retry = tiling.retries ? 1 : 0;
  if (!tiling.starts_wide) Round(shape, tiling, budget, host_bytes, queue).run(arguments);
  if (tiling.retries) {
    shape.is_retry = 1;
    shape.real = types::float64;
    arguments.can_retry = 0;
    const Round retry(shape, tiling, budget, host_bytes, queue);
    if (!shape.is_split()) retry.run(arguments);
    while (shape.is_split() && ++arguments.split < device::split_count) retry.run(arguments);
  }
  return {states, arguments.marks};
}

}  // namespace tilewise::cuda
