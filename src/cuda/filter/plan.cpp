#include "cuda/filter/plan.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/cutting.hpp"
#include "cuda/planning/colours.hpp"
#include "cuda/transform/plan.hpp"

namespace tilewise::cuda {
namespace {

using device::CorrelateArguments;

// The error bound allows this many additions in a row. Larger masks come in chunks.
constexpr int max_mask_pixels = 256;
constexpr int max_mask_side = 32;
constexpr int chunk_side = 16;

// More multiply-adds than this in a kernel's code take over a second to compile.
constexpr int max_unrolled_terms = 2400;

// The rest was tuned on an H100; percentages are shares of the floor.

// Folding costs a store in mid-loop. It took 32² by 9² from 56% to 65%, but 13 x 17 by 4 x 6 in
// float64 from 93% to 80%.
constexpr int least_folded_terms = 16;

// A bulk store spares instructions (32² by 9²: 60% to 64%), but is slower where writes are the
// limit (16² by 5²: 95% to 79%). Where it serves, so do a few mask rows at once (to 68%).
constexpr int least_bulk_terms = 36;

// Registers for a thread's sums, with one mask and with two.
constexpr int max_segment_words = 40;
constexpr int max_paired_words = 48;

// Five or more blocks on a multiprocessor keep loads, arithmetic and stores going at once. With
// three, whole images still match tiles.
constexpr int small_block_bytes = 40000;
constexpr int max_small_bytes = 75000;
constexpr int least_small_threads = 128;
constexpr int most_small_threads = 512;

// 8192² by 7² reached 85% with tiles of 16 rows, and 81% with 32.
constexpr int tile_row_bytes = 512;
constexpr int tile_segment_cols = 16;
constexpr int tile_height = 16;
constexpr int max_tile_bank = 8;
constexpr int chunked_tile_cols = 64;
constexpr int repair_blocks = 6;  // On each multiprocessor.

// What both kernels start from.
struct Common {
  device::CorrelateShape shape;
  CorrelateArguments arguments;
  bool images_share_masks = true;
};

Common describe_common(const CorrelateProblem& problem, DType real) {
  const Bank bank = find_bank(problem);
  const Batch& of_images = bank.images;
  const Described images = describe_colours(of_images, problem.images, problem.result.channels);
  const Described masks = describe(problem.batch, problem.masks, 1);

  Common common;
  common.shape = {.images = images.access,
                  .masks = masks.access,
                  .real = code_of(real),
                  .result = code_of(problem.result.dtype),
                  .boundary = boundary_code(problem.extension),
                  .mask_rows = narrow(problem.masks.rows),
                  .mask_cols = narrow(problem.masks.cols)};
  CorrelateArguments& arguments = common.arguments;
  arguments = {flat_geometry(problem.images, problem.result, problem.padding)};
  arguments.images = images.source;
  arguments.masks = masks.source;
  arguments.result = problem.result.data;
  arguments.fill = problem.extension.fill;
  arguments.image_count = narrow(of_images.count());
  arguments.bank = narrow(bank.masks);
  arguments.mask_rows = common.shape.mask_rows;
  arguments.mask_cols = common.shape.mask_cols;
  for (int axis = 0; axis < of_images.rank; ++axis) {
    if (problem.masks.batch_strides[axis] != 0) common.images_share_masks = false;
  }
  return common;
}

bool needs_chunks(const Operand& masks) {
  return masks.pixels() > max_mask_pixels || std::max(masks.rows, masks.cols) > max_mask_side;
}

// Large banks all get one size of part, and so one kernel.
int bank_part(int bank, int most) {
  return bank > 4 * most ? narrow(std::bit_floor(static_cast<unsigned>(most)))
                         : part_length(bank, most);
}

int store_width(const device::CorrelateSmallShape& shape, const CorrelateProblem& problem,
                int whole_bank) {
  const std::int64_t item = problem.result.item_size();
  std::int64_t granule = item * shape.bank * shape.block_images;
  if (shape.bank != whole_bank) granule |= item * whole_bank;
  return pack_width(problem.result.data, problem.result.dtype, granule, device::widest_access);
}

// The fewest images that fill a block's warps and let it store whole packs.
int choose_block_images(device::CorrelateSmallShape shape) {
  const int one_image = shape.shared_bytes();
  ++shape.block_images;
  const int image_bytes = shape.shared_bytes() - one_image;
  const int tasks = shape.image_tasks();
  const int most = std::max(1, std::min({1 + (small_block_bytes - one_image) / image_bytes,
                                         most_small_threads / (tasks * shape.segments),
                                         most_small_threads / shape.bank}));
  const int least = std::min(divide_up(least_small_threads, tasks * shape.segments), most);
  const int image_outputs = shape.bank * shape.out_rows * shape.out_cols;

  int best = least;
  double best_score = 0;
  for (int images = std::max(least - 3, 1); images <= std::min(most, least + 12); ++images) {
    const int slots = round_up(images * tasks, warp_size);
    const bool stores_packs = images * image_outputs % device::full_width(shape.result) == 0;
    const double score = 1.0 * images * tasks * shape.segments /
                         std::max(slots * shape.segments, least_small_threads) *
                         (stores_packs ? 1 : 0.9);
    if (score > best_score + 0.04) {
      best = images;
      best_score = score;
    }
  }
  return best;
}

std::optional<Job<CorrelateArguments>> plan_small(const CorrelateProblem& problem,
                                                  const Common& common, const Limits& limits) {
  CorrelateArguments arguments = common.arguments;
  const int room = std::min(max_small_bytes, limits.shared_per_block);
  const std::int64_t row_terms = problem.result.cols * problem.masks.cols;
  if (needs_chunks(problem.masks) || row_terms > max_unrolled_terms ||
      problem.images.pixels() + problem.result.item_size() > room) {
    return std::nullopt;
  }
  device::CorrelateSmallShape shape{common.shape, device::Geometry{arguments}};
  shape.images_share_masks = common.images_share_masks ? 1 : 0;
  shape.stores_in_bulk = shape.mask_rows * shape.mask_cols >= least_bulk_terms ? 1 : 0;
  const bool is_full = shape.top == shape.mask_rows - 1 && shape.out_rows == shape.rows + shape.top;
  if (is_full && shape.boundary == boundaries::zero && shape.top <= shape.rows &&
      shape.top * shape.mask_cols >= least_folded_terms * words_of(shape.real)) {
    shape.folds = 1;
  }
  if (shape.shared_bytes() > room) return std::nullopt;

  const int words = words_of(shape.real);
  shape.segment_cols =
      round_up(part_length(shape.out_cols, std::max(max_segment_words / words, 24)), 4);
  shape.segment_cols = std::min(shape.segment_cols, shape.out_cols);
  shape.segments = divide_up(shape.out_cols, shape.segment_cols);

  const int mask_bytes = shape.shared_bytes() - shape.masks_start();
  const int masks_that_fit = (small_block_bytes - shape.masks_start()) / mask_bytes;
  const int masks_for_threads = most_small_threads / (shape.task_rows() * shape.segments);
  shape.bank = bank_part(arguments.bank, std::max(std::min(masks_that_fit, masks_for_threads), 1));
  if (shape.bank % 2 == 0 && 2 * shape.segment_cols * words <= max_paired_words &&
      2 * row_terms <= max_unrolled_terms) {
    shape.thread_masks = 2;
  }
  for (const int rows : {2, 3}) {
    const std::int64_t terms = rows * shape.thread_masks * row_terms;
    if (shape.folds != 0 && shape.stores_in_bulk != 0 && shape.mask_rows % rows == 0 &&
        2 * terms <= max_unrolled_terms) {
      shape.rows_at_once = rows;
    }
  }
  if (shape.bank == arguments.bank) shape.block_images = choose_block_images(shape);
  shape.store_width = store_width(shape, problem, arguments.bank);

  const int slots = shape.segments * round_up(shape.block_images * shape.image_tasks(), warp_size);
  const int registers = 28 + words * (shape.thread_masks * (shape.segment_cols + shape.mask_cols) +
                                      shape.mask_cols / 2);
  const int most_threads = std::min(most_small_threads, threads_with(registers));
  const int threads = std::max({part_length(slots, most_threads), least_small_threads,
                                shape.block_masks(), shape.block_images});
  shape.bounds = bounds(limits, round_up(threads, warp_size), shape.shared_bytes(), registers);

  arguments.bank_parts = divisor(divide_up(arguments.bank, shape.bank));
  const int groups = divide_up(arguments.image_count, shape.block_images);
  return {{make_plan("correlate_small", shape, groups * arguments.bank_parts.value), arguments}};
}

// A result a few tiles wide or high gets tiles that divide it evenly. All larger ones get the same
// tile, and so the same kernel.
void choose_tile(device::CorrelateTilesShape& shape, int out_rows, int out_cols) {
  const int tile_cols = tile_row_bytes / device::bytes_of(shape.real);
  if (shape.chunked != 0 || out_cols > 4 * tile_cols) {
    shape.segment_cols = shape.chunked != 0 ? 8 : tile_segment_cols;
    shape.segments = shape.chunked != 0 ? chunked_tile_cols / 8 : tile_cols / tile_segment_cols;
  } else {
    const int cols = part_length(out_cols, tile_cols + tile_cols / 4);
    shape.segment_cols = std::min(tile_segment_cols, round_up(cols, 4));
    for (const int other : {tile_segment_cols + 4, tile_segment_cols - 4}) {
      if (round_up(cols, other) < round_up(cols, shape.segment_cols)) shape.segment_cols = other;
    }
    shape.segments = divide_up(cols, shape.segment_cols);
  }
  const int rows = std::max(tile_height, round_up(128 / shape.segments, 8));
  shape.tile_rows = out_rows > 8 * rows ? rows : round_up(part_length(out_rows, rows), 4);
}

// `shape` says whether the mask comes in chunks, and the metric.
Job<CorrelateArguments> plan_tiles(std::string_view kernel, const CorrelateProblem& problem,
                                   device::CorrelateTilesShape shape, CorrelateArguments arguments,
                                   const Limits& limits) {
  shape.images.layout = std::min(shape.images.layout, device::layouts::rows);
  shape.skew = -arguments.left & (shape.images.width - 1);
  if (shape.chunked != 0) {
    shape.mask_rows = std::min(shape.mask_rows, chunk_side);
    shape.mask_cols = std::min(shape.mask_cols, chunk_side);
  } else {
    shape.bank = bank_part(arguments.bank, max_tile_bank);
  }
  choose_tile(shape, arguments.out_rows, arguments.out_cols);
  while (shape.shared_bytes() > limits.shared_per_block) shape.tile_rows /= 2;
  shape.store_width = pack_width(problem.result.data, problem.result.dtype, arguments.out_cols);

  const int sums = shape.chunked != 0 ? 3 * shape.segment_cols : shape.segment_cols;
  const int registers =
      std::max(16 + words_of(shape.real) * (sums + shape.segment_cols + shape.halo_cols() + 1), 56);
  shape.bounds = bounds(limits, round_up(shape.tile_rows * shape.segments, warp_size),
                        shape.shared_bytes(), registers);

  arguments.bank_parts = divisor(divide_up(arguments.bank, shape.bank));
  arguments.tiles_across = divisor(divide_up(arguments.out_cols, shape.tile_cols()));
  arguments.tiles_down = divisor(divide_up(arguments.out_rows, shape.tile_rows));
  const std::int64_t blocks = std::int64_t{arguments.image_count} * arguments.bank_parts.value *
                              arguments.tiles_across.value * arguments.tiles_down.value;
  arguments.tile_count = narrow(blocks);
  return {make_plan(kernel, shape, blocks), arguments};
}

Job<CorrelateArguments> plan_chunked(std::string_view kernel, const TransformProblem& problem,
                                     const Limits& limits) {
  const Common common = describe_common(problem, problem.result.dtype);
  device::CorrelateTilesShape shape{common.shape};
  shape.chunked = 1;
  shape.metric = code_of(problem.metric);
  return plan_tiles(kernel, problem, shape, common.arguments, limits);
}

Job<CorrelateArguments> plan_direct(const CorrelateProblem& problem, const Limits& limits) {
  if (needs_chunks(problem.masks)) return plan_chunks(TransformProblem::of(problem), limits);
  return plan_whole_masks(problem, problem.result.dtype, limits);
}

// On an H100, in float32.
constexpr double terms_a_nanosecond = 160;  // Of one multiprocessor.
constexpr double chunk_nanoseconds = 2'500;
constexpr double launch_nanoseconds = 7'000;

Way direct_way(const TransformProblem& problem, const Limits& limits) {
  if (needs_chunks(problem.masks)) return chunks_way(problem, limits);
  const double terms = static_cast<double>(result_bytes(problem.batch, problem.result)) / 4 *
                       static_cast<double>(problem.masks.pixels());
  return {"direct",
          launch_nanoseconds + terms / (0.85 * terms_a_nanosecond * limits.multiprocessors)};
}

}  // namespace

Job<CorrelateArguments> plan_whole_masks(const CorrelateProblem& problem, DType real,
                                         const Limits& limits) {
  const Common common = describe_common(problem, real);
  device::CorrelateTilesShape shape{common.shape};
  shape.channels = narrow(problem.result.channels);
  if (shape.channels == 1) {
    if (const auto small = plan_small(problem, common, limits)) return *small;
  }
  return plan_tiles("correlate_tiles", problem, shape, common.arguments, limits);
}

Way chunks_way(const TransformProblem& problem, const Limits& limits) {
  const Result& result = problem.result;
  const Size tile(tile_height, chunked_tile_cols);
  const auto met = [&](std::int64_t weights, std::int64_t pixels, std::int64_t outputs) {
    return problem.has_zero_padding() ? std::min(weights, pixels + outputs) : weights;
  };
  const std::int64_t rows = met(problem.masks.rows, problem.images.rows, tile.rows);
  const std::int64_t cols = met(problem.masks.cols, problem.images.cols, tile.cols);
  const double chunks = 1.0 * divide_up(rows, chunk_side) * divide_up(cols, chunk_side);
  const double tiles = 1.0 * problem.batch.count() * divide_up(result.rows, tile.rows) *
                       divide_up(result.cols, tile.cols);
  // Loading a chunk and adding up its sums takes as long as some terms.
  const double terms =
      (1.0 * rows * cols * (problem.metric == Metric::product ? 1 : 2) + 24 * chunks) *
      std::min(tile.rows, round_up(result.rows, 4)) * tile.cols * size_of(result.dtype) / 4;
  return {"direct", launch_nanoseconds +
                        std::max(tiles * terms / (terms_a_nanosecond * limits.multiprocessors),
                                 chunks * chunk_nanoseconds)};
}

Job<CorrelateArguments> plan_chunks(const TransformProblem& problem, const Limits& limits) {
  return plan_chunked("correlate_tiles", problem, limits);
}

void transform_products(const TransformProblem& problem, const Tiling& tiling,
                        const void* host_bytes, const Queue& queue) {
  const Limits& card = limits(queue.device);
  const std::shared_ptr<device::Marks> marks = run_transforms(problem, tiling, host_bytes, queue);
  Job job = plan_chunked("repair_tiles", problem, card);
  job.arguments.marks = marks.get();
  job.plan.blocks = std::min(job.plan.blocks, repair_blocks * card.multiprocessors);
  job.plan.starts_early = true;
  launch(job, queue, host_bytes);
}

void run(const CorrelateProblem& problem, const Queue& queue) {
  const Limits& card = limits(queue.device);
  TransformProblem needed = TransformProblem::of(problem);
  drop_idle_weights(needed);
  const Reachable masks(needed.batch, needed.masks, queue);
  if (may_gain_by_transform(needed.masks)) {
    const Method method = choose_method(needed, std::array{direct_way(needed, card)}, card);
    if (method.tiling) return transform_products(needed, *method.tiling, masks.parameter(), queue);
  }
  launch(plan_direct(needed, card), queue, masks.parameter());
}

}  // namespace tilewise::cuda
