// Chooses how to correlate. The choice depends on the problem and the SIMD target alone, never on
// the threads, since the ways add their terms in different orders.
#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/choice.hpp"
#include "cpu/backend.hpp"
#include "cpu/filter/sliding.hpp"
#include "cpu/match/match_plan.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/transform/transform.hpp"

namespace tilewise::cpu {
namespace {

// With zero padding, the images may as well slide over the masks.
TransformProblem swapped(TransformProblem problem) {
  problem.padding.top += problem.images.rows - problem.masks.rows;
  problem.padding.left += problem.images.cols - problem.masks.cols;
  problem.images = flipped(std::exchange(problem.masks, flipped(problem.images)));
  return problem;
}

bool has_finite_images(const CorrelateProblem& problem) {
  const Operand& images = problem.images;
  const Batch batch = find_bank(problem).images;
  const auto test = problem.result.dtype == DType::float32 ? is_finite<float> : is_finite<double>;
  for (std::int64_t item = 0, count = batch.count(); item < count; ++item) {
    if (!test(images, batch.offset(images.batch_strides, item))) return false;
  }
  return true;
}

// Matching is made for a large mask with few positions, but knows no padding.
MatchProblem as_match(const CorrelateProblem& problem) {
  return {problem.batch, problem.images, problem.masks, problem.result, Metric::product};
}

bool is_unpadded(const CorrelateProblem& problem) {
  return problem.padding.top == 0 && problem.padding.left == 0 &&
         problem.result.rows + problem.masks.rows - 1 == problem.images.rows &&
         problem.result.cols + problem.masks.cols - 1 == problem.images.cols;
}

enum WayIndex : std::uint8_t { along_rows, across_batch, in_lanes, folded, exchanged, way_count };

std::array<Way, way_count> ways_of(const TransformProblem& problem) {
  const auto way = [](std::string_view name, double cycles) {
    return Way{name, cycles * nanoseconds_a_cycle};
  };
  std::array ways{
      way("rows", cycles_along_rows(problem)), way("batch", cycles_across_batch(problem)),
      way("lanes", is_unpadded(problem) ? plan_match(as_match(problem)).cycles() : never),
      way("folded", cycles_folded(problem)), way("swapped", never)};
  if (is_zero(problem.extension) && problem.masks.pixels() > problem.images.pixels()) {
    const TransformProblem other = swapped(problem);
    const auto checked =
        static_cast<double>(find_bank(problem).images.count() * problem.images.pixels());
    ways[exchanged].nanoseconds = 100 + checked + least_nanoseconds(other, ways_of(other));
  }
  return ways;
}

void correlate(const TransformProblem& problem) {
  std::array ways = ways_of(problem);
  // Folding and swapping would spread a pixel that is not finite, and then give way to the others.
  for (;;) {
    const Choice choice = choose_with_transforms("correlate", problem, ways);
    const Items all{0, problem.batch.count()};
    if (choice.transform) return transform_items(problem, *choice.transform, all);
    if (choice.way == along_rows) return correlate_along_rows(problem);
    if (choice.way == across_batch) return correlate_across_batch(problem);
    if (choice.way == in_lanes)
      return match_in_lanes(as_match(problem), plan_match(as_match(problem)), all);
    if (choice.way == folded && correlate_folded(problem)) return;
    if (choice.way == exchanged && has_finite_images(problem)) return correlate(swapped(problem));
    ways[choice.way].nanoseconds = never;
  }
}

TransformProblem simplified(const CorrelateProblem& whole) {
  TransformProblem problem = TransformProblem::of(whole);
  turn_columns_into_rows(problem);
  drop_idle_weights(problem);
  return problem;
}

}  // namespace

double nanoseconds_to_correlate(const CorrelateProblem& problem) {
  constexpr double doubt = 3;  // What a photograph's black parts cost a Gaussian's transform.
  const TransformProblem plain = simplified(problem);
  const std::array ways = ways_of(plain);
  return std::min(std::ranges::min(ways, {}, &Way::nanoseconds).nanoseconds,
                  doubt * least_nanoseconds(plain, ways));
}

void run(const CorrelateProblem& problem) { correlate(simplified(problem)); }

}  // namespace tilewise::cpu
