// Chooses how to correlate. The choice depends on the problem and the SIMD target alone, never on
// the threads, since the two ways add their terms in different orders.
#include "cpu/backend.hpp"
#include "cpu/sliding.hpp"

namespace tilewise::cpu {

void run(const CorrelateProblem& problem) {
  if (cycles_across_batch(problem) < cycles_along_rows(problem)) {
    correlate_across_batch(problem);
  } else {
    correlate_along_rows(problem);
  }
}

}  // namespace tilewise::cpu
