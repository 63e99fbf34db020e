#include "cpu/transform/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <span>

#include "cpu/fourier/fourier.hpp"
#include "cpu/runtime/target.hpp"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t max_points = std::int64_t{1} << 29;

// A tile has about four lines of scratch, which may always take this much.
constexpr double free_scratch_bytes = 8 << 20;

constexpr double call_cycles = 4000;
constexpr double row_cycles = 40;

struct Axis {
  std::int64_t outputs;
  std::int64_t window;

  // The zeros before an image also serve as those after it, since a line goes on into its next row
  // and then into its start.
  std::int64_t shared_zeros;

  static Axis of(std::int64_t outputs, std::int64_t window, std::int64_t pixels,
                 std::int64_t padding, bool is_zero) {
    const std::int64_t after = outputs + window - 1 - pixels - padding;
    return {outputs, window, is_zero ? std::max<std::int64_t>(std::min(padding, after), 0) : 0};
  }

  [[nodiscard]] std::int64_t side(std::int64_t tiles) const {
    return std::max(divide_up(outputs, tiles) + window - 1 - (tiles == 1 ? shared_zeros : 0),
                    window);
  }

  // The fewest whose side is at most `most`, or 0 if there are none.
  [[nodiscard]] std::int64_t tiles(std::int64_t most) const {
    if (most < window) return 0;
    return most >= side(1) ? 1 : divide_up(outputs, most - window + 1);
  }
};

// The cheapest cut into tiles of at most `pixels`. Its tiles have about the window's shape, or span
// an axis.
std::optional<TransformPlan> cut(const Axis& down, const Axis& across, std::int64_t pixels) {
  const std::int64_t fewest = across.tiles(pixels / down.window);
  if (fewest == 0) return std::nullopt;
  const double aspect = static_cast<double>(across.window + 16) / static_cast<double>(down.window);
  const std::int64_t ideal =
      across.tiles(std::llround(std::sqrt(aspect * static_cast<double>(pixels))));
  std::optional<TransformPlan> best;
  double least = 0;
  for (std::int64_t columns : {fewest, ideal - 2, ideal - 1, ideal, ideal + 1, ideal + 2,
                               across.tiles(pixels / down.side(1))}) {
    columns = std::clamp(columns, fewest, across.outputs);
    const std::int64_t rows = down.tiles(pixels / across.side(columns));
    if (rows == 0) continue;
    const double cycles =
        static_cast<double>(rows * columns) *
        (4.0 * static_cast<double>(pixels) + row_cycles * static_cast<double>(down.side(rows)));
    if (best && cycles >= least) continue;
    least = cycles;
    best = {.tile = {down.side(rows), across.side(columns)},
            .outputs = {{down.outputs, across.outputs},
                        {divide_up(down.outputs, rows), divide_up(across.outputs, columns)}},
            .points = pixels / 2};
  }
  return best;
}

// Fitted on a Zen 3 with AVX2, in the cycles of the direct ways' formulas.
void estimate(const TransformProblem& problem, const Sets& sets, TransformPlan& plan) {
  const auto lanes = static_cast<double>(lane_count(problem.result.dtype));
  const auto bytes = static_cast<double>(size_of(problem.result.dtype));
  const auto points = static_cast<double>(plan.points);
  const auto pixels = static_cast<double>(plan.tile.rows * plan.tile.cols);
  const auto outputs = static_cast<double>(plan.outputs.tile_pixels());
  const auto terms = static_cast<double>(problem.masks.pixels());
  const bool is_product = problem.metric == Metric::product;

  const double uncached_bits = std::max(std::log2(2 * points * bytes / (96 << 10)), 0.0);
  const double transform = points * (1.7 * std::log2(points) / lanes + 0.1 * bytes * uncached_bits);
  const double rows = row_cycles * static_cast<double>(plan.tile.rows);
  const double moments = is_product   ? 0
                         : bytes == 4 ? 36 / lanes + 0.4 * uncached_bits
                                      : 64 / lanes + uncached_bits;
  const double image = 2000 + rows + transform + pixels * (0.25 * bytes + moments);
  const double sums = 1000 + transform + outputs * (0.25 * bytes + (is_product ? 8 : 12) / lanes);
  const double measures = is_product || bytes == 8 ? 8 : 2;
  const double mask = 1000 + transform + 0.1 * bytes * points + measures * terms;

  // Windows that zero padding cuts have less support, and few weights make that tell.
  const Rect core = core_of(problem);
  const auto all = static_cast<double>(problem.result.item_size());
  const auto beyond = all - static_cast<double>(core.rows * core.cols);
  const bool is_cut = problem.has_zero_padding() && problem.padding.top + problem.padding.left > 0;
  double probed = beyond;
  if (is_cut && terms < 400) probed += std::min(all, 4 * outputs);
  if (terms < 200 && !is_centred(code_of(problem.metric))) probed = all;
  const double probes = probed * (40 + std::sqrt(terms)) / lanes + (beyond > 0 ? 6000 : 0);

  const auto masks = static_cast<double>(sets.masks.count());
  const auto tiles = static_cast<double>(sets.images.count() * plan.outputs.per_item());
  plan.tile_cycles = image + sums;
  plan.cycles =
      call_cycles + static_cast<double>(problem.batch.count()) * probes +
      static_cast<double>(sets.sets.count()) * (masks * mask + tiles * (image + masks * sums));
}

}  // namespace

Rect core_of(const TransformProblem& problem) {
  const auto along = [&](std::int64_t outputs, std::int64_t window, std::int64_t pixels,
                         std::int64_t padding) {
    if (!problem.has_zero_padding()) return portable::Range{0, static_cast<int>(outputs)};
    if (window > pixels) return portable::Range{};
    return portable::weights_inside(window / 2 - padding, static_cast<int>(outputs),
                                    static_cast<int>(pixels + 1 - window % 2));
  };
  const auto rows =
      along(problem.result.rows, problem.masks.rows, problem.images.rows, problem.padding.top);
  const auto cols =
      along(problem.result.cols, problem.masks.cols, problem.images.cols, problem.padding.left);
  return {rows.begin, cols.begin, rows.size(), cols.size()};
}

double least_transform_cycles(const TransformProblem& problem) {
  return call_cycles + static_cast<double>(problem.batch.count() * problem.result.item_size()) / 2;
}

std::vector<TransformPlan> plan_transforms(const TransformProblem& problem) {
  const Operand& masks = problem.masks;
  const bool is_zero = problem.has_zero_padding();
  const Axis down =
      Axis::of(problem.result.rows, masks.rows, problem.images.rows, problem.padding.top, is_zero);
  const Axis across =
      Axis::of(problem.result.cols, masks.cols, problem.images.cols, problem.padding.left, is_zero);
  const Sets sets = Sets::of(problem, problem.batch.count());
  const double most_bytes = std::max(
      free_scratch_bytes, 2.0 * static_cast<double>(result_bytes(problem.batch, problem.result)));
  const auto most_points = std::max<std::int64_t>(
      std::llround(most_bytes / 8) / size_of(problem.result.dtype), 2 * masks.pixels());

  std::vector<TransformPlan> plans;
  for (std::int64_t points = min_points; points <= std::min(most_points, max_points);
       points += std::max<std::int64_t>(min_points, std::bit_floor(std::uint64_t(points)) / 4)) {
    std::optional<TransformPlan> plan = cut(down, across, 2 * points);
    if (!plan || (!plans.empty() && plans.back().tile == plan->tile)) continue;
    estimate(problem, sets, *plan);
    plans.push_back(*plan);
    if (plan->outputs.per_item() == 1) break;
  }
  return plans;
}

Sets Sets::of(const TransformProblem& problem, std::int64_t count) {
  const Batch& batch = problem.batch;
  Sets sets;
  if (count < batch.count()) {
    const auto strides = std::span(problem.masks.batch_strides).first(batch.rank);
    (std::ranges::count(strides, 0) == batch.rank ? sets.images : sets.sets).add(count, 1);
    return sets;
  }
  for (int axis = 0; axis < batch.rank; ++axis) {
    count /= batch.extents[axis];
    Axes& axes = problem.masks.batch_strides[axis] == 0    ? sets.images
                 : problem.images.batch_strides[axis] == 0 ? sets.masks
                                                           : sets.sets;
    axes.add(batch.extents[axis], count);
  }
  return sets;
}

}  // namespace tilewise::cpu
