// Chooses how to correlate. The choice depends on the problem and the SIMD target alone, never on
// the threads, since the ways add their terms in different orders.
#include "cpu/backend.hpp"
#include "cpu/sliding.hpp"

namespace tilewise::cpu {

void run(const CorrelateProblem& problem) {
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

}  // namespace tilewise::cpu
