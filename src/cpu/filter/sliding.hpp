// What correlation and matching share that is the same on every SIMD target.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/cutting.hpp"
#include "core/transform.hpp"
#include "cpu/runtime/blocks.hpp"

namespace tilewise::cpu {

// The most terms that one running sum may take within the error bound.
constexpr std::int64_t max_block_terms = 256;

// The ways to correlate. Each gives a guess of its time on one core, in cycles, by a formula that
// was fitted on an Ice Lake Xeon.
double cycles_along_rows(const CorrelateProblem& problem);
void correlate_along_rows(const CorrelateProblem& problem);

// Infinite where the images or masks are too large for it.
double cycles_across_batch(const CorrelateProblem& problem);
void correlate_across_batch(const CorrelateProblem& problem);

// Infinite unless tiny images share their masks. If a pixel is not finite, it returns false and may
// have written anything to the result.
double cycles_folded(const CorrelateProblem& problem);
bool correlate_folded(const CorrelateProblem& problem);

// A guess for the quickest way, on real pictures and not on noise.
double nanoseconds_to_correlate(const CorrelateProblem& problem);

// Consecutive items of a batch.
struct Items {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

constexpr double nanoseconds_a_cycle = 0.35;

// Signals that are columns would fill one lane. As rows they have the same result in memory.
inline void turn_columns_into_rows(CorrelateProblem& problem) {
  if (problem.images.cols > 1 || problem.masks.cols > 1) return;
  problem.images = flattened(problem.images);
  problem.masks = flattened(problem.masks);
  std::swap(problem.result.rows, problem.result.cols);
  std::swap(problem.padding.top, problem.padding.left);
}

}  // namespace tilewise::cpu
