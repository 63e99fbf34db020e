#include <algorithm>
#include <type_traits>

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
  device::TeamShape shape{static_cast<int>(problem.step.index()), code_of(problem.real)};
  shape.transforms = std::holds_alternative<portable::Survey>(problem.step) ? 1 : 0;
  // Between its passes each thread of a fit does the same arithmetic, and needs many registers.
  const bool is_fit = std::visit(
      []<class Step>(const Step&) { return std::is_base_of_v<portable::Fit, Step>; }, problem.step);
  shape.bounds.threads = is_fit ? 256 : 512;
  Plan plan = make_plan("team_step", shape, problem.items);
  plan.starts_early = true;
  return plan;
}

Job<device::BandsArguments> plan_bands(const portable::Bands& step, const TeamProblem& problem,
                                       const Limits& limits) {
  using device::BandsShape;
  const portable::Xy<int> size = step.frames.size;
  BandsShape shape{code_of(problem.real)};
  shape.bounds = bounds(limits, BandsShape::warps * warp_size, BandsShape::shared_bytes(),
                        80 * words_of(shape.real));
  const auto has_packs = [&](const portable::Planes& planes) {
    const std::int64_t granule =
        size.x | (planes.data != nullptr ? planes.item_stride | planes.row_stride : 0);
    return granule % BandsShape::lane_cols == 0 &&
           reinterpret_cast<std::uintptr_t>(planes.data) % device::widest_access == 0;
  };
  const device::BandsArguments arguments{step, divisor(divide_up(size.x, BandsShape::tile_cols)),
                                         divisor(divide_up(size.y, BandsShape::tile_rows)),
                                         has_packs(step.frames.pixels) &&
                                             has_packs(step.frames.mask) &&
                                             has_packs({step.cleaned}) && has_packs({step.bands})};
  Job job{make_plan("bands", shape,
                    problem.items * arguments.tiles_across.value * arguments.tiles_down.value),
          arguments};
  job.plan.starts_early = true;
  return job;
}

device::StackArguments describe_arguments(const MeanProblem& problem, const Operand& small,
                                          void* warps) {
  return {.images = describe(problem.batch, problem.images).source,
          .small = describe(problem.batch, small).source,
          .warps = static_cast<portable::Warp*>(warps),
          .result = problem.result.data,
          .items = narrow(problem.batch.count()),
          .frames = narrow(problem.images.planes),
          .rows = narrow(problem.images.rows),
          .cols = narrow(problem.images.cols)};
}

Job<device::StackArguments> plan_warps(const MeanProblem& problem, void* warps) {
  const device::StackWarpsShape shape{pixel_access(problem.batch, problem.matrices),
                                      narrow(problem.matrices.rows)};
  return {make_plan("stack_warps", shape,
                    divide_up(problem.batch.count() * problem.images.planes, shape.bounds.threads)),
          describe_arguments(problem, problem.matrices, warps)};
}

// Where pixels are too few to fill the card, tiles are lower, and warps share the frames.
Job<device::StackArguments> plan_stack(const MeanProblem& problem, void* warps,
                                       const Limits& limits) {
  using device::StackShape;
  StackShape shape;
  shape.images = pixel_access(problem.batch, problem.images);
  shape.weights = pixel_access(problem.batch, problem.weights);
  shape.real = code_of(problem.result.dtype);
  shape.interpolation = code_of(problem.interpolation);
  shape.boundary = boundaries::constant;
  shape.bounds = bounds(limits, StackShape::warps * warp_size, StackShape::shared_bytes(),
                        80 * words_of(shape.real));
  device::StackArguments arguments = describe_arguments(problem, problem.weights, warps);
  arguments.tiles_across = divisor(divide_up(arguments.cols, warp_size));
  const auto blocks = [&] {
    return problem.batch.count() * arguments.tiles_across.value *
           divide_up(arguments.rows, arguments.tile_rows);
  };
  arguments.tile_rows = StackShape::warps * StackShape::thread_rows;
  while (arguments.tile_rows > StackShape::thread_rows &&
         blocks() < std::int64_t{4} * shape.bounds.resident_blocks * limits.multiprocessors &&
         16 * StackShape::sharers(arguments.tile_rows) <= arguments.frames) {
    arguments.tile_rows /= 2;
  }
  arguments.tiles_down = divisor(divide_up(arguments.rows, arguments.tile_rows));
  return {make_plan("stack", shape, blocks()), arguments};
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
  if (const auto* const step = std::get_if<portable::Bands>(&problem.step))
    return launch(plan_bands(*step, problem, limits(queue.device)), queue);
  std::visit([&](const auto& step) { launch(plan(problem), &step, nullptr, queue); }, problem.step);
}

void run(const MeanProblem& problem, const Queue& queue) {
  const std::shared_ptr<void> warps = allocate_scratch(
      problem.batch.count() * problem.images.planes * sizeof(portable::Warp), queue);
  run_with(
      problem, &MeanProblem::matrices,
      [&](const MeanProblem& own, const Limits&) { return plan_warps(own, warps.get()); }, queue);
  run_with(
      problem, &MeanProblem::weights,
      [&](const MeanProblem& own, const Limits& card) {
        return plan_stack(own, warps.get(), card);
      },
      queue);
}

}  // namespace tilewise::cuda
