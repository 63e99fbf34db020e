// From a problem to a kernel's plan and arguments, as pure functions. A batch has at most
// `max_items` items, and an operand that is still on the host fits in a kernel's parameters.
#pragma once

#include <array>
#include <optional>

#include "core/problem.hpp"
#include "cuda/kernels/box_parameters.hpp"
#include "cuda/kernels/correlate_parameters.hpp"
#include "cuda/kernels/match_parameters.hpp"
#include "cuda/kernels/reduce_parameters.hpp"
#include "cuda/kernels/sample_parameters.hpp"
#include "cuda/match_tiling.hpp"
#include "cuda/runtime/plan.hpp"

namespace tilewise::cuda {

template <class Arguments>
struct Job {
  Plan plan;
  Arguments arguments;
};

Job<device::CorrelateArguments> plan(const CorrelateProblem& problem, const Limits& limits);
Job<device::MatchArguments> plan(const MatchProblem& problem, const Limits& limits);
Job<device::GridArguments> plan(const GridProblem& problem, const Limits& limits);
Job<device::SampleArguments> plan(const RemapProblem& problem, const Limits& limits);
Job<device::SampleArguments> plan(const WarpProblem& problem, const Limits& limits);

// How `match` cuts its maps into tiles, for templates that fit in shared memory.
struct TiledMatch {
  device::MatchTilesShape shape;
  device::MatchArguments arguments;
};
std::optional<TiledMatch> tile_match(const MatchProblem& problem, MatchBlocks blocks,
                                     const Limits& limits);

// With more than one part, these write partial sums, which `plan_parts` adds into the result.
Job<device::WeightedSumArguments> plan(const WeightedSumProblem& problem, const Limits& limits);
Job<device::DotArguments> plan(const DotProblem& problem, const Limits& limits);
Job<device::PartsArguments> plan_parts(const void* partial_sums, std::int64_t items, int parts,
                                       const Result& result, const Limits& limits);

// Gives nothing for a window too large for one pass. Such a problem is solved a piece at a time,
// by two passes through scratch memory.
std::optional<Job<device::BoxArguments>> plan(const BoxProblem& problem, const Limits& limits);

struct BoxPiece {
  int first_item = 0;
  int items = 0;
  int first_row = 0;  // Of the result.
  int rows = 0;
};
std::array<Job<device::BoxLinesArguments>, 2> plan_passes(const BoxProblem& problem,
                                                          const BoxPiece& piece, void* scratch);

}  // namespace tilewise::cuda
