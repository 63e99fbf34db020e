// What the CUDA back end offers the operations: the runtime's interface, and on the same terms a
// function for each problem.
#pragma once

#include <cstdint>

#include "core/problem.hpp"
#include "core/separable.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tilewise::cuda {

// Kernels count a batch's items with an int, and so does a launch its blocks, which may have as few
// as eight outputs each. So the operations cut larger batches into pieces.
inline constexpr std::int64_t max_items = std::int64_t{1} << 30;
inline constexpr std::int64_t max_outputs = std::int64_t{1} << 33;

// These queue the work and return.
void run(const CorrelateProblem& problem, const Queue& queue);
void run(const SeparableProblem& problem, const Queue& queue);
void run(const WeightedSumProblem& problem, const Queue& queue);
void run(const DotProblem& problem, const Queue& queue);
void run(const MatchProblem& problem, const Queue& queue);
void run(const BoxProblem& problem, const Queue& queue);
void run(const GridProblem& problem, const Queue& queue);
void run(const RemapProblem& problem, const Queue& queue);
void run(const WarpProblem& problem, const Queue& queue);
void run(const ResizeProblem& problem, const Queue& queue);
void run(const PictureFilterProblem& problem, const Queue& queue);
void run(const LocateProblem& problem, const Queue& queue);
void run(const FieldProblem& problem, const Queue& queue);
void run(const TeamProblem& problem, const Queue& queue);
void run(const MeanProblem& problem, const Queue& queue);
void run(const DeformProblem& problem, const Queue& queue);
void run(const MaskAdjointProblem& problem, const Queue& queue);
void run(const SampleAdjointProblem& problem, const Queue& queue);
void run(const CellProblem& problem, const Queue& queue);

// These read no values. A problem that does not suit is quicker a colour at a time, or too large.
SeparableTimes times_of(const SeparableProblem& problem, const Queue& queue);
bool suits(const PictureFilterProblem& problem, const Queue& queue);

// Copies a dense array into `to`, which has any strides. The types are equal, or float32 or float64
// is rounded to the other.
void scatter(const void* from, DType dtype, const View& to, const Queue& queue);

}  // namespace tilewise::cuda
