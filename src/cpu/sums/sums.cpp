// Chooses how to compute `weighted_sum` and `dot`. The choice depends on the problem alone, since
// the ways add their terms in different orders.
#include "cpu/sums/sums.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/choice.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t max_colours = 4;  // These mix quicker than other terms that lie together.

// Estimates in nanoseconds, fitted on a Zen 3 with AVX2.

double real(std::int64_t count) { return static_cast<double>(count); }

// Both sides are first copied into panels, which pays only if they are used often.
double time_to_multiply(const std::optional<MatrixProduct>& product) {
  if (!product) return never;
  const Result& result = product->result;
  const std::int64_t lanes = lane_count(result.dtype);
  const double terms = real(product->left.cols);
  const auto runs = [](const Fold& fold) { return fold.length == 0 ? 0 : 5 / real(fold.length); };
  const double column = (product->right.col_stride == 1 ? 0.15 * terms : 2 + 0.25 * terms) +
                        terms * (runs(product->right_rows) + runs(product->right_cols));
  const double copies = terms * (2 + real(result.rows) * (0.25 + runs(product->left_cols))) +
                        real(result.cols) * column;
  const double vectors = real(round_up(result.rows, 4) * divide_up(result.cols, lanes));
  return real(product->batch.count()) * (100 + copies + vectors * (1 + 0.2 * terms));
}

double time_to_sum(const DotProblem& problem) {
  const std::int64_t vectors = divide_up(problem.a.pixels(), lane_count(problem.result.dtype));
  return real(problem.batch.count()) * (3 + 0.6 * real(vectors));
}

double time_to_sum(const WeightedSumProblem& problem) {
  const Operand stack = flattened(problem.stack);
  const double packed = stack.planes <= max_colours ? 0.8 : 2;
  const double vector = stack.col_stride == 1 ? 0.5 : has_packed_terms(stack) ? packed : 5;
  const double vectors = real(stack.pixels()) / real(lane_count(problem.result.dtype));
  return real(problem.batch.count()) * (40 + vectors + real(stack.planes) * (1 + vector * vectors));
}

// A spectral cube with the bands last, whose pixels become items.
std::optional<DotProblem> as_dot(const WeightedSumProblem& problem) {
  const Operand& stack = problem.stack;
  if (stack.plane_stride != 1 || problem.batch.rank + 2 > max_batch_axes) {
    return std::nullopt;
  }
  DotProblem dot{.batch = problem.batch,
                 .a = {.data = stack.data,
                       .dtype = stack.dtype,
                       .cols = stack.planes,
                       .row_stride = stack.planes,
                       .batch_strides = stack.batch_strides},
                 .b = problem.weights,
                 .result = {.data = problem.result.data, .dtype = problem.result.dtype}};
  const auto add_axis = [&dot](std::int64_t extent, std::int64_t stride) {
    if (extent == 1) return;
    dot.a.batch_strides[dot.batch.rank] = stride;
    dot.b.batch_strides[dot.batch.rank] = 0;
    dot.batch.extents[dot.batch.rank++] = extent;
  };
  add_axis(stack.rows, stack.row_stride);
  add_axis(stack.cols, stack.col_stride);
  return dot;
}

// Colour frames with the channels last are summed as they lie, as wider frames. Returns how many
// channels it has moved from the batch to the columns.
std::int64_t merge_channels(WeightedSumProblem& problem) {
  constexpr std::int64_t max_channels = 256;
  const int last = problem.batch.rank - 1;
  Operand& stack = problem.stack;
  if (last < 0 || stack.batch_strides[last] != 1 || problem.weights.batch_strides[last] != 0 ||
      stack.col_stride != problem.batch.extents[last] || stack.col_stride > max_channels) {
    return 1;
  }
  stack.cols *= stack.col_stride;
  stack.col_stride = 1;
  return problem.batch.extents[--problem.batch.rank];
}

}  // namespace

void run(const WeightedSumProblem& problem) {
  const auto product = as_product(problem);
  const auto dot = as_dot(problem);
  const Way ways[] = {{"product", time_to_multiply(product)},
                      {"dots", dot ? time_to_sum(*dot) : never},
                      {"planes", time_to_sum(problem)}};
  const std::size_t way = choose("weighted_sum", ways);
  if (product && way == 0) return multiply(*product);
  if (dot && way == 1) return sum_products(*dot);
  WeightedSumProblem merged = problem;
  merged.stack = flattened(problem.stack);
  const std::int64_t channels = merge_channels(merged);
  sum_planes(merged, channels);
}

void run(const DotProblem& problem) {
  const auto product = as_product(problem);
  const Way ways[] = {{"product", time_to_multiply(product)}, {"dots", time_to_sum(problem)}};
  if (choose("dot", ways) == 0 && product) return multiply(*product);
  sum_products(problem);
}

void add_chunks(const void* copies, std::int64_t chunks, std::int64_t outputs,
                const Result& result) {
  static constexpr float one = 1;
  sum_planes({.batch = {},
              .stack = {.data = copies,
                        .dtype = result.dtype,
                        .planes = chunks,
                        .cols = outputs,
                        .plane_stride = outputs,
                        .row_stride = outputs},
              .weights = {.data = &one, .cols = chunks, .col_stride = 0},
              .result = {.data = result.data, .dtype = result.dtype, .cols = outputs}},
             1);
}

}  // namespace tilewise::cpu
