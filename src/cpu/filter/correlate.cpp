// Chooses how to correlate. The choice depends on the problem and the SIMD target alone, never on
// the threads, since the ways add their terms in different orders.
#include <utility>

#include "cpu/backend.hpp"
#include "cpu/filter/sliding.hpp"

namespace tilewise::cpu {
namespace {

Operand column_as_row(Operand operand) {
  operand.col_stride = operand.row_stride;
  operand.row_stride = operand.cols = std::exchange(operand.rows, 1);
  return operand;
}

// Signals that are columns would fill one lane. As rows they have the same result in memory.
CorrelateProblem with_columns_as_rows(CorrelateProblem problem) {
  if (problem.images.cols > 1 || problem.masks.cols > 1) return problem;
  problem.images = column_as_row(problem.images);
  problem.masks = column_as_row(problem.masks);
  std::swap(problem.result.rows, problem.result.cols);
  std::swap(problem.padding.top, problem.padding.left);
  return problem;
}

void correlate(const CorrelateProblem& problem) {
  if (correlate_folded(problem)) return;
  const double along_rows = cycles_along_rows(problem);
  if (cycles_across_batch(problem) < along_rows) {
    correlate_across_batch(problem);
    return;
  }
  // Matching is made for a large mask with few positions, but knows no padding.
  const MatchProblem match{problem.batch, problem.images, problem.masks, problem.result,
                           Metric::product};
  const bool unpadded = problem.padding.top == 0 && problem.padding.left == 0 &&
                        problem.result.rows + problem.masks.rows - 1 == problem.images.rows &&
                        problem.result.cols + problem.masks.cols - 1 == problem.images.cols;
  if (unpadded && cycles_to_match(match) < along_rows) {
    run(match);
  } else {
    correlate_along_rows(problem);
  }
}

}  // namespace

void run(const CorrelateProblem& problem) { correlate(with_columns_as_rows(problem)); }

}  // namespace tilewise::cpu
