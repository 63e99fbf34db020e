// What correlation and matching share that is the same on every SIMD target.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/cutting.hpp"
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

// Returns false, and may have written anything to the result, unless many tiny images share their
// masks and have only finite pixels.
bool correlate_folded(const CorrelateProblem& problem);

double cycles_to_match(const MatchProblem& problem);

// Consecutive items of a batch.
struct Items {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

// Writes the scores of some items to the start of the result, with the bits that they get as part
// of the whole batch.
void match_items(const MatchProblem& problem, Items items);

constexpr double nanoseconds_a_cycle = 0.35;

}  // namespace tilewise::cpu
