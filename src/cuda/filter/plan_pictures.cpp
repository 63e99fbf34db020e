// Filters whose results have interleaved colours or a narrow type.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/picture/filter.hpp"
#include "cuda/filter/plan.hpp"
#include "cuda/separable/plan.hpp"

namespace tilewise::cuda {
namespace {

// Larger masks are quicker by a transform, even with a second pass for the result.
constexpr int most_weights = 169;
constexpr int most_side = 17;

// With more, the terms of a row lie too far apart for a thread to share their loads.
constexpr int most_flat_channels = 4;

constexpr int most_patch_cols = 8;
constexpr int most_patch_rows = 4;
constexpr int most_unrolled_terms = 1600;

bool has_few_colours(const PictureFilterProblem& problem) {
  return problem.result.channels <= most_flat_channels && problem.colours_share_masks();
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
  if (!has_few_colours(problem))
    return run_with(problem, &PictureFilterProblem::masks, plan_channels, queue);
  const auto plan = [&problem](const CorrelateProblem& whole, const Limits& card) {
    return plan_whole_masks(whole, problem.real, card);
  };
  run_with(CorrelateProblem{problem.batch, problem.images, problem.masks, problem.result,
                            problem.padding, problem.extension},
           &CorrelateProblem::masks, plan, queue);
}

}  // namespace tilewise::cuda
