#include "cpu/transform/patches.hpp"

#include <algorithm>
#include <vector>

#include "cpu/filter/sliding.hpp"
#include "cpu/match/match_plan.hpp"
#include "cpu/runtime/target.hpp"

namespace tilewise::cpu {
namespace {

// Tall and wide enough for the direct kernels to reach their speed.
std::vector<Rect> patches_of(const TransformProblem& problem, const Marks& doubts) {
  constexpr std::int64_t max_rows = 64;
  std::vector<Rect> patches;
  for (const Rect& band : doubts.cover(problem.metric == Metric::product ? 16 : 32, 16)) {
    Rect* const last = patches.empty() ? nullptr : &patches.back();
    if (last != nullptr && last->rows + band.rows <= max_rows &&
        band == Rect{last->top + last->rows, last->left, band.rows, last->cols}) {
      last->rows += band.rows;
    } else {
      patches.push_back(band);
    }
  }
  return patches;
}

}  // namespace

double cycles_to_patch(const TransformProblem& problem, Size outputs) {
  const std::int64_t lanes = lane_count(problem.result.dtype);
  const auto vectors =
      static_cast<double>(round_up(outputs.rows, 4) * divide_up(outputs.cols, lanes));
  const double loads = problem.metric == Metric::product ? 8 : 24;
  return 3000 + 20 * vectors +
         static_cast<double>(problem.masks.pixels()) * (0.55 * vectors + loads);
}

double cycles_to_patch(const TransformProblem& problem, const Marks& doubts) {
  double cycles = 0;
  for (const Rect& patch : patches_of(problem, doubts)) {
    cycles += cycles_to_patch(problem, Size{patch.rows, patch.cols});
  }
  return cycles;
}

template <class Real>
void sum_patches(const TransformProblem& tile, const Marks& doubts, const Plane<Real>& out) {
  const auto sum_patch = [&](const Rect& patch) {
    const Scratch<Real> sums(patch.rows * patch.cols);
    const Result result{sums.data(), tile.result.dtype, patch.rows, patch.cols};
    const Padding padding{tile.padding.top - patch.top, tile.padding.left - patch.left};
    if (tile.metric == Metric::product) {
      correlate_along_rows({{}, tile.images, tile.masks, result, padding, tile.extension});
    } else {
      const Operand region =
          cropped(tile.images, {-padding.top, -padding.left},
                  {patch.rows + tile.masks.rows - 1, patch.cols + tile.masks.cols - 1});
      const MatchProblem match{{}, region, tile.masks, result, tile.metric, tile.skips_flat};
      match_in_lanes(match, plan_match(match), {0, 1});
    }
    for (std::int64_t y = 0; y < patch.rows; ++y) {
      std::copy_n(&sums[y * patch.cols], patch.cols, out.part(patch).row(y));
    }
  };
  const std::vector<Rect> patches = patches_of(tile, doubts);
  parallel_for(std::ssize(patches), cycles_to_patch(tile, Size{16}) * nanoseconds_a_cycle,
               [&](std::int64_t begin, std::int64_t end) {
                 std::for_each(patches.begin() + begin, patches.begin() + end, sum_patch);
               });
}

template void sum_patches(const TransformProblem&, const Marks&, const Plane<float>&);
template void sum_patches(const TransformProblem&, const Marks&, const Plane<double>&);

}  // namespace tilewise::cpu
