#include <algorithm>
#include <array>

#include "cuda/filter/plan.hpp"
#include "cuda/match/cost.hpp"
#include "cuda/match/tiling.hpp"
#include "cuda/transform/plan.hpp"

namespace tilewise::cuda {
namespace {

using device::MatchArguments;
using device::MatchTilesShape;

// A template's row is summed in one run, which the error bound limits.
constexpr int max_template_side = 192;

int skips_flat(const MatchProblem& problem) {
  return problem.skips_flat && problem.metric == Metric::zncc ? 1 : 0;
}

MatchArguments describe_arguments(const MatchProblem& problem, const Described& regions,
                                  const Described& templates) {
  return {.regions = regions.source,
          .templates = templates.source,
          .result = problem.result.data,
          .out_rows = narrow(problem.result.rows),
          .out_cols = narrow(problem.result.cols),
          .template_rows = narrow(problem.templates.rows),
          .template_cols = narrow(problem.templates.cols),
          .outputs = problem.batch.count() * problem.result.item_size()};
}

// With `marks`, only for the outputs that a transform has marked.
Job<MatchArguments> plan_singly(const MatchProblem& problem, const device::Marks* marks,
                                const Limits& limits) {
  const Described regions = describe(problem.batch, problem.regions, 1);
  const Described templates = describe(problem.batch, problem.templates, 1);
  MatchArguments arguments = describe_arguments(problem, regions, templates);
  arguments.marks = marks;
  using Shape = device::MatchDirectShape;
  const Shape shape{regions.access,          templates.access,    code_of(problem.result.dtype),
                    code_of(problem.metric), skips_flat(problem), marks != nullptr ? 1 : 0};
  const int blocks = (marks != nullptr ? 4 : 64) * limits.multiprocessors;
  return {{.kernel = specialise("match_direct", shape),
           .blocks = narrow(std::min<std::int64_t>(arguments.outputs, blocks)),
           .threads = Shape::threads,
           .shared_bytes = Shape::shared_bytes,
           .starts_early = marks != nullptr},
          arguments};
}

// The constants of these two are an H100's.
Way singly_way(const MatchProblem& problem, const Limits& limits) {
  const auto outputs = static_cast<double>(problem.batch.count() * problem.result.item_size());
  // A thread's terms, in a template whose rows may be too few or too short to fill the block.
  const double terms =
      1.0 * divide_up(problem.templates.rows, 8) * divide_up(problem.templates.cols, warp_size);
  const double turns = std::max(outputs / (4.0 * limits.multiprocessors), 1.0);
  return {"singly",
          3'000 + turns * (1'500 + (is_centred(code_of(problem.metric)) ? 260 : 150) * terms)};
}

Way tiles_way(const std::optional<TiledMatch>& tiled, const Limits& limits) {
  constexpr double cycles_a_nanosecond = 2.1;  // As `estimate_time` counts them.
  if (!tiled) return {"tiles"};
  const int blocks = divide_up(tiled->arguments.tile_count, tiled->shape.block_tiles);
  return {"tiles",
          5'000 + estimate_time(tiled->shape, {}, divide_up(blocks, limits.multiprocessors)) /
                      cycles_a_nanosecond};
}

void run_transformed(const MatchProblem& problem, const Tiling& tiling, const Queue& queue) {
  const TransformProblem transform = TransformProblem::of(problem);
  if (problem.metric == Metric::product)
    return transform_products(transform, tiling, nullptr, queue);
  const std::shared_ptr<device::Marks> marks = run_transforms(transform, tiling, nullptr, queue);
  launch(plan_singly(problem, marks.get(), limits(queue.device)), queue);
}

}  // namespace

std::optional<TiledMatch> tile_match(const MatchProblem& problem, MatchBlocks blocks,
                                     const Limits& limits) {
  if (std::max(problem.templates.rows, problem.templates.cols) > max_template_side) {
    return std::nullopt;
  }
  MatchTilesShape given{.regions = {.type = code_of(problem.regions.dtype)},
                        .templates = {.type = code_of(problem.templates.dtype)},
                        .real = code_of(problem.result.dtype),
                        .metric = code_of(problem.metric),
                        .skips_flat = skips_flat(problem),
                        .template_rows = narrow(problem.templates.rows),
                        .template_cols = narrow(problem.templates.cols)};
  const int most_width = 4 * given.terms_at_once();
  // The tiling decides the order of the sums, which the addresses must not.
  const Described regions = describe_as_if_aligned(problem.batch, problem.regions, most_width);
  const Described templates = describe_as_if_aligned(problem.batch, problem.templates, most_width);
  given.regions = regions.access;
  given.templates = templates.access;
  std::optional<MatchTilesShape> shape =
      choose_tiling(given, problem.batch.count(), problem.result, blocks, limits);
  if (!shape) return std::nullopt;
  shape->regions.width =
      pack_width(problem.regions.data, problem.regions.dtype, 0, shape->regions.width);
  shape->templates.width =
      pack_width(problem.templates.data, problem.templates.dtype, 0, shape->templates.width);

  MatchArguments arguments = describe_arguments(problem, regions, templates);
  const int across = divide_up(arguments.out_cols, shape->tile_cols);
  const int down = divide_up(arguments.out_rows, shape->tile_rows);
  const std::int64_t tiles = problem.batch.count() * across * down;
  if (tiles > max_items) return std::nullopt;
  arguments.tile_count = narrow(tiles);
  arguments.tiles_across = divisor(across);
  arguments.tiles_down = divisor(down);
  return {{*shape, arguments}};
}

void run(const MatchProblem& problem, const Queue& queue) {
  const Limits& card = limits(queue.device);
  const std::optional<TiledMatch> tiled = tile_match(problem, MatchBlocks::of_tiles, card);
  if (!tiled || may_gain_by_transform(problem.templates)) {
    const TransformProblem transform = TransformProblem::of(problem);
    const bool has_chunks = !is_centred(code_of(problem.metric));
    const std::array ways{tiles_way(tiled, card), singly_way(problem, card),
                          has_chunks ? chunks_way(transform, card) : Way{}};
    const auto [direct, tiling] = choose_method(transform, ways, card);
    if (tiling) return run_transformed(problem, *tiling, queue);
    if (direct == 1) return launch(plan_singly(problem, nullptr, card), queue);
    if (direct == 2) return launch(plan_chunks(transform, card), queue);
  }
  const auto& [shape, arguments] = *tiled;
  launch(make_plan("match_tiles", shape, divide_up(arguments.tile_count, shape.block_tiles)),
         &arguments, nullptr, queue);
}

}  // namespace tilewise::cuda
