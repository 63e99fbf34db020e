// Finding the matrix product in a `weighted_sum` or a `dot` whose items share their operands.
#pragma once

#include <cstdint>
#include <optional>

#include "core/problem.hpp"

namespace tilewise {

// An axis of a matrix that runs through the pixels of an image whose rows do not follow one
// another: after every `length` elements, the next one is `stride` from the first of those.
struct Fold {
  std::int64_t length = 0;  // 0 if the axis is evenly spaced.
  std::int64_t stride = 0;
};

// result[i, j] = Σ left[i, k] right[k, j], for each item of the batch. A side may exceed 2^30.
struct MatrixProduct {
  Batch batch;
  Operand left;
  Operand right;
  Result result;  // Dense as a whole, but the rows of several items may take turns.
  BatchStrides result_strides{};
  std::int64_t result_row_stride = 0;
  Fold left_cols{};
  Fold right_rows{};
  Fold right_cols{};
};

// Several sets of weights on one stack.
std::optional<MatrixProduct> as_product(const WeightedSumProblem& problem);

// Every image of one set with every image of another.
std::optional<MatrixProduct> as_product(const DotProblem& problem);

}  // namespace tilewise
