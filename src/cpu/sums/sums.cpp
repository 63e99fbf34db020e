// Chooses how to compute `weighted_sum` and `dot`. The choice depends on the problem alone, since
// the ways add their terms in different orders.
#include "cpu/sums/sums.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "cpu/backend.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {
namespace {

// Below these, an operand is not used often enough to pay for copying it into panels.
constexpr Size min_sets_and_pixels{4, 4};
constexpr Size min_pairs{8, 8};

// With fewer, most lanes would idle.
constexpr std::int64_t min_dot_terms = 8;

// Colours are quicker to mix anew for each set of weights than to sort into panels.
constexpr std::int64_t max_colours = 4;

bool is_worth_multiplying(const MatrixProduct& product, Size least) {
  return !product.is_folded() && product.result.rows >= least.rows &&
         product.result.cols >= least.cols;
}

// A spectral cube with the bands last, whose pixels become items.
std::optional<DotProblem> as_dot(const WeightedSumProblem& problem) {
  const Operand& stack = problem.stack;
  if (stack.plane_stride != 1 || stack.planes < min_dot_terms ||
      has_packed_terms(flattened(stack)) || problem.batch.rank + 2 > max_batch_axes) {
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
  if (product && is_worth_multiplying(*product, min_sets_and_pixels) &&
      !(has_packed_terms(flattened(problem.stack)) && problem.stack.planes <= max_colours)) {
    return multiply(*product);
  }
  if (const auto dot = as_dot(problem)) return sum_products(*dot);
  WeightedSumProblem merged = problem;
  merged.stack = flattened(problem.stack);
  const std::int64_t channels = merge_channels(merged);
  sum_planes(merged, channels);
}

void run(const DotProblem& problem) {
  const auto product = as_product(problem);
  if (product && is_worth_multiplying(*product, min_pairs)) return multiply(*product);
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
