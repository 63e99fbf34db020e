// Filters whose results have interleaved colours or a narrow type.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

#include "core/picture/filter.hpp"
#include "cuda/filter/plan.hpp"
#include "cuda/planning/colours.hpp"
#include "cuda/separable/plan.hpp"

namespace tilewise::cuda {
namespace {

// Larger masks are quicker by a transform, even with a second pass for the result.
constexpr int most_weights = 169;
constexpr int most_side = 17;

// With more, the terms of a row lie too far apart for a thread to share their loads.
constexpr int most_flat_channels = 4;

// For correlate_packs.
constexpr int most_register_weights = 49;
constexpr int most_pack_terms = 2800;
constexpr int most_pack_rows = 8;
constexpr int most_small_pixels = 8192;  // Such planes are quicker in `correlate_small`.

// For correlate_channels.
constexpr int most_patch_cols = 8;
constexpr int most_patch_rows = 4;
constexpr int most_unrolled_terms = 1600;

bool has_few_colours(const PictureFilterProblem& problem) {
  return problem.result.channels <= most_flat_channels && problem.colours_share_masks();
}

// Nothing unless the mask fits in registers, and all rows are whole packs. The sums have the same
// order as in `correlate_tiles`, so the addresses change no bit.
std::optional<Job<device::CorrelatePacksArguments>> plan_packs(const PictureFilterProblem& problem,
                                                               const Limits& limits) {
  const Result& result = problem.result;
  const Operand& masks = problem.masks;
  const std::int64_t halo = (masks.cols - 1) * result.channels;
  const bool fits = problem.real == DType::float32 && masks.pixels() <= most_register_weights &&
                    masks.rows <= 7 && halo <= 24;
  const bool is_small = result.channels == 1 && problem.images.pixels() <= most_small_pixels;
  if (!fits || is_small || problem.extension.boundary != Boundary::constant ||
      !has_flat_rows(problem.images, result.channels) ||
      std::abs(problem.images.row_stride) >= 1 << 30) {
    return std::nullopt;
  }
  const int most_width = pack_width(result.data, result.dtype, result.cols * result.channels, 8);
  const Described images =
      describe(problem.batch, flat_rows(problem.images, result.channels), most_width);
  const Described weights = describe(problem.batch, masks, 1);
  const int width = images.access.width;
  device::CorrelatePacksArguments arguments{flat_geometry(problem.images, result, problem.padding)};
  const int most_rows = std::min(most_pack_terms / narrow(masks.pixels() * width), most_pack_rows);
  device::CorrelatePacksShape shape{.images = images.access,
                                    .masks = weights.access,
                                    .result = code_of(result.dtype),
                                    .boundary = boundary_code(problem.extension),
                                    .mask_rows = narrow(masks.rows),
                                    .mask_cols = narrow(masks.cols),
                                    .channels = narrow(result.channels),
                                    .skew = -arguments.left & (width - 1),
                                    .patch_rows = part_length(result.rows, most_rows)};
  const std::int64_t patches = problem.batch.count() * divide_up(result.rows, shape.patch_rows) *
                               (arguments.out_cols / width);
  if (width < 4 || patches > max_items) return std::nullopt;
  shape.images.layout = device::layouts::rows;
  constexpr int threads = 128;
  // On an H100, photos by 5² take 191 µs with 64 registers, and 216 with 96.
  const int registers = narrow(3 + masks.pixels() + (masks.rows + 1) * width + halo);
  shape.bounds = bounds(limits, threads, 0, std::max(registers, 48));

  arguments.images = images.source;
  arguments.masks = weights.source;
  arguments.result = result.data;
  arguments.fill = problem.extension.fill;
  arguments.patches = narrow(patches);
  arguments.patches_across = divisor(arguments.out_cols / width);
  arguments.patches_down = divisor(divide_up(result.rows, shape.patch_rows));
  return {{make_plan("correlate_packs", shape, divide_up(patches, threads)), arguments}};
}

Job<device::CorrelateChannelsArguments> plan_channels(const PictureFilterProblem& problem,
                                                      const Limits& limits) {
  using Shape = device::CorrelateChannelsShape;
  const Result& result = problem.result;
  const Described images = describe(problem.batch, problem.images, 1);
  const Described masks = describe(problem.batch, problem.masks, 1);
  const auto channels = static_cast<unsigned>(result.channels);
  Shape shape{.images = images.access,
              .masks = masks.access,
              .real = code_of(problem.real),
              .result = code_of(result.dtype),
              .boundary = boundary_code(problem.extension),
              .mask_rows = narrow(problem.window.rows),
              .mask_cols = narrow(problem.window.cols),
              .lanes = std::min<int>(narrow(std::bit_ceil(channels)), warp_size),
              .patch_cols = part_length(result.cols, most_patch_cols)};
  shape.images.layout = device::layouts::strided;
  const int words = words_of(shape.real);
  const int rows = most_unrolled_terms / (shape.mask_rows * shape.mask_cols * shape.patch_cols);
  shape.patch_rows = std::clamp(rows, 1, most_patch_rows / words);
  const int span = shape.patch_cols + shape.mask_cols;
  const int registers = 24 + span + words * (shape.patch_rows * span + 2 * span);
  shape.bounds = bounds(limits, Shape::threads, shape.shared_bytes(), registers);

  device::CorrelateChannelsArguments arguments{
      geometry_of(problem.images, result, problem.padding)};
  arguments.images = images.source;
  arguments.masks = masks.source;
  arguments.result = result.data;
  arguments.fill = problem.extension.fill;
  arguments.channels = narrow(result.channels);
  arguments.patches_across = divisor(divide_up(result.cols, shape.patch_cols));
  arguments.patches =
      narrow(arguments.patches_across.value * divide_up(result.rows, shape.patch_rows));
  arguments.channel_groups = divisor(divide_up(result.channels, shape.lanes));
  arguments.patch_groups = divisor(divide_up(arguments.patches, Shape::threads / shape.lanes));
  const std::int64_t blocks =
      problem.batch.count() * arguments.patch_groups.value * arguments.channel_groups.value;
  return {make_plan("correlate_channels", shape, blocks), arguments};
}

}  // namespace

bool suits(const PictureFilterProblem& problem, const Queue& /*queue*/) {
  const auto [rows, cols] = problem.window;
  if (problem.is_factored) return has_few_colours(problem) && suits_separable(problem);
  if (rows * cols > most_weights || std::max(rows, cols) > most_side) return false;
  // `correlate_channels` counts an item's patches and a row's elements with ints.
  return has_few_colours(problem) ||
         (problem.result.rows * problem.result.cols < 1 << 30 &&
          std::abs(problem.images.col_stride) * problem.images.cols < 1 << 30);
}

void run(const PictureFilterProblem& problem, const Queue& queue) {
  if (problem.is_factored) return run_separable(problem, queue);
  const Limits& card = limits(queue.device);
  PictureFilterProblem reached = problem;
  const Reachable masks(reached.batch, reached.masks, queue);
  if (!has_few_colours(reached))
    return launch(plan_channels(reached, card), queue, masks.parameter());
  if (const auto job = plan_packs(reached, card)) return launch(*job, queue, masks.parameter());
  const CorrelateProblem whole{reached.batch,  reached.images,  reached.masks,
                               reached.result, reached.padding, reached.extension};
  launch(plan_whole_masks(whole, reached.real, card), queue, masks.parameter());
}

}  // namespace tilewise::cuda
