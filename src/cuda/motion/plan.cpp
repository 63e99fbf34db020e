#include <algorithm>

#include "core/motion.hpp"
#include "cuda/match/tiling.hpp"
#include "cuda/motion/parameters.hpp"
#include "cuda/planning/job.hpp"

namespace tilewise::cuda {
namespace {

using device::LocateArguments;

// A block scores an item's tiles one after the other, so a few items with more tiles than this
// would leave the card idle.
constexpr int max_serial_tiles = 16;

// Maps that do not fit on the chip are scored in pieces of this size, which stay in the L2 cache.
constexpr std::int64_t map_scratch_bytes = 16 << 20;

LocateArguments describe_arguments(const LocateProblem& problem) {
  const Pairs& pairs = problem.pairs;
  return {.regions = describe(pairs.batch, pairs.regions).source,
          .templates = describe(pairs.batch, pairs.templates).source,
          .findings = problem.findings,
          .search = problem.search(),
          .items = narrow(pairs.batch.count())};
}

// For kernels that read one pixel at a time, and so need fewer variants.
device::Access pixel_access(const Batch& batch, const Operand& operand) {
  device::Access access = describe(batch, operand, 1).access;
  access.layout = std::min(access.layout, device::layouts::rows);
  return access;
}

// Scores and peaks in one kernel, if the maps are best kept on the chip.
std::optional<Job<LocateArguments>> plan_on_chip(const LocateProblem& problem,
                                                 const Limits& limits) {
  if (problem.map_bytes() > limits.shared_per_block / 4) return std::nullopt;
  const std::optional<TiledMatch> tiled =
      tile_match(problem.matching(nullptr), MatchBlocks::of_items, limits);
  if (!tiled) return std::nullopt;
  const LocateArguments arguments = describe_arguments(problem);
  const int item_tiles = tiled->arguments.tile_count / arguments.items;
  if (item_tiles > max_serial_tiles && arguments.items < limits.multiprocessors)
    return std::nullopt;

  device::LocateTilesShape shape{tiled->shape, arguments.search, tiled->shape.bounds};
  if (shape.shared_bytes() > limits.shared_per_block) return std::nullopt;
  return {{make_plan("locate_tiles", shape, divide_up(arguments.items, shape.tiles.block_tiles)),
           arguments}};
}

// The peaks of the maps that `problem.matching(scores)` has written.
Job<LocateArguments> plan_peaks(const LocateProblem& problem, void* scores) {
  const Pairs& pairs = problem.pairs;
  LocateArguments arguments = describe_arguments(problem);
  arguments.scores = scores;
  const bool is_large = problem.map_bytes() > 64 << 10;
  const device::LocateMapsShape shape{.regions = pixel_access(pairs.batch, pairs.regions),
                                      .templates = pixel_access(pairs.batch, pairs.templates),
                                      .real = code_of(problem.real),
                                      .bounds = {.threads = is_large ? 1024 : 128}};
  return {make_plan("locate_maps", shape, arguments.items), arguments};
}

Job<LocateArguments> plan_refinement(const LocateProblem& problem, const Limits& limits) {
  const Pairs& pairs = problem.pairs;
  const Operand& templates = pairs.templates;
  device::RefineShape shape{.regions = pixel_access(pairs.batch, pairs.regions),
                            .templates = pixel_access(pairs.batch, templates),
                            .real = code_of(problem.real),
                            .piece_rows = part_length(templates.rows, warp_size),
                            .piece_cols = part_length(templates.cols, warp_size),
                            .one_piece = std::max(templates.rows, templates.cols) <= warp_size};
  const int registers = (shape.one_piece != 0 ? 128 : 168) * words_of(shape.real);
  shape.bounds = bounds(limits, warp_size, shape.shared_bytes(), registers);
  Job job{make_plan("refine", shape, pairs.batch.count()), describe_arguments(problem)};
  job.plan.starts_early = true;
  return job;
}

// The kernel's arguments are the step itself.
Plan plan(const FieldProblem& problem) {
  using Shape = device::FieldShape;
  const std::int64_t cells =
      std::visit([](const auto& step) { return step.cells.count(); }, problem.step);
  return {.kernel = specialise(
              "field_step", Shape{static_cast<int>(problem.step.index()), code_of(problem.real)}),
          .blocks = narrow(divide_up(cells, Shape::threads)),
          .threads = Shape::threads,
          .starts_early = true};
}

Plan plan(const TeamProblem& problem) {
  const device::TeamShape shape{static_cast<int>(problem.step.index()), code_of(problem.real)};
  return make_plan("team_step", shape, problem.items);
}

Job<device::MeanArguments> plan_mean(const MeanProblem& problem, const Limits& /*limits*/) {
  const device::MeanShape shape{pixel_access(problem.batch, problem.weights),
                                code_of(problem.real)};
  const std::int64_t outputs = problem.batch.count() * problem.mean.pixels;
  return {make_plan("running_mean", shape, divide_up(outputs, shape.bounds.threads)),
          {describe(problem.batch, problem.weights).source, problem.mean, outputs}};
}

void find_peaks(const LocateProblem& problem, const Queue& queue) {
  if (const auto job = plan_on_chip(problem, limits(queue.device))) return launch(*job, queue);
  std::shared_ptr<void> scores;
  for_each_piece(problem.pairs, map_scratch_bytes / problem.map_bytes(), max_batch_axes,
                 [&](const Pairs& piece, std::int64_t first) {
                   // The first piece is the largest.
                   if (!scores) {
                     scores = allocate_scratch(piece.batch.count() * problem.map_bytes(), queue);
                   }
                   const LocateProblem part = problem.part(piece, first);
                   run(part.matching(scores.get()), queue);
                   launch(plan_peaks(part, scores.get()), queue);
                 });
}

}  // namespace

void run(const LocateProblem& problem, const Queue& queue) {
  for_each_piece(problem.pairs, max_items, max_batch_axes,
                 [&](const Pairs& piece, std::int64_t first) {
                   const LocateProblem part = problem.part(piece, first);
                   find_peaks(part, queue);
                   if (part.refine == Refine::gradient)
                     launch(plan_refinement(part, limits(queue.device)), queue);
                 });
}

void run(const FieldProblem& problem, const Queue& queue) {
  std::visit([&](const auto& step) { launch(plan(problem), &step, nullptr, queue); }, problem.step);
}

void run(const TeamProblem& problem, const Queue& queue) {
  std::visit([&](const auto& step) { launch(plan(problem), &step, nullptr, queue); }, problem.step);
}

void run(const MeanProblem& problem, const Queue& queue) {
  run_with(problem, &MeanProblem::weights, plan_mean, queue);
}

}  // namespace tilewise::cuda
