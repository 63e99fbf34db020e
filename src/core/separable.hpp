// A correlation with masks that are each a column times a row.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace tilewise {

// result[y, x] = Σ row[j] Σ column[i] images[y - top + i, x - left + j], with the inner sums first.
// The factors are one dense row of the result's type: the column's weights, and then the row's.
struct SeparableProblem {
  Batch batch;
  Operand images;
  Operand factors;
  Result result;
  Size window;
  Padding padding;
  Extension extension;

  // With the `constant` boundary: whether an inner sum beside the image is `fill` itself, as when
  // one filter follows another.
  bool refills = false;
};

// The shapes of the same work with the factors' products as masks, which have no values.
inline CorrelateProblem multiplied(const SeparableProblem& problem) {
  Operand masks = problem.factors;
  masks.rows = problem.window.rows;
  masks.cols = masks.row_stride = problem.window.cols;
  return {problem.batch, problem.images, masks, problem.result, problem.padding, problem.extension};
}

// Where the two factors have more weights than this between them, one running sum for each would
// leave the error bound no room. A back end then adds in blocks, or declines the problem.
inline constexpr std::int64_t max_running_weights = 240;

// Guesses of a problem's time in nanoseconds: as it is, which is `never` if the factors are too
// long, and as a CorrelateProblem with their product.
struct SeparableTimes {
  double factored = 0;
  double multiplied = 0;
};

}  // namespace tilewise
