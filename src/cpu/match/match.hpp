// Matching a batch piece by piece.
#pragma once

#include "cpu/match/match_plan.hpp"
#include "cpu/transform/transform.hpp"

namespace tilewise::cpu {

struct MatchChoice : Choice {
  MatchPlan lanes;
};

MatchChoice choose_match(const MatchProblem& problem);

// Writes the scores of some items to the start of the result, with the bits that they get as part
// of the whole batch.
void match_items(const MatchProblem& problem, const MatchChoice& choice, Items items);

}  // namespace tilewise::cpu
