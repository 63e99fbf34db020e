// Chooses how to match. As for a correlation, the threads have no say in it.
#include "cpu/match/match.hpp"

#include "cpu/backend.hpp"

namespace tilewise::cpu {
namespace {

// A tile's rows are what a transform's scans fill their lanes with.
TransformProblem for_transforms(const MatchProblem& match) {
  TransformProblem problem = TransformProblem::of(match);
  turn_columns_into_rows(problem);
  return problem;
}

}  // namespace

MatchChoice choose_match(const MatchProblem& problem) {
  const MatchPlan lanes = plan_match(problem);
  const Way direct[] = {{"lanes", lanes.cycles() * nanoseconds_a_cycle}};
  return {choose_with_transforms("match", for_transforms(problem), direct), lanes};
}

void match_items(const MatchProblem& problem, const MatchChoice& choice, Items items) {
  if (!choice.transform) return match_in_lanes(problem, choice.lanes, items);
  transform_items(for_transforms(problem), *choice.transform, items);
}

void run(const MatchProblem& problem) {
  match_items(problem, choose_match(problem), {0, problem.batch.count()});
}

}  // namespace tilewise::cpu
