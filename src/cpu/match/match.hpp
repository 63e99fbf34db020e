// Matching a batch piece by piece.
#pragma once

#include "cpu/transform/transform.hpp"

namespace tilewise::cpu {

Choice choose_match(const MatchProblem& problem);

// Writes the scores of some items to the start of the result, with the bits that they get as part
// of the whole batch.
void match_items(const MatchProblem& problem, const Choice& choice, Items items);

}  // namespace tilewise::cpu
