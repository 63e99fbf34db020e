// What the CPU back end offers the operations. Every function is thread-safe, and reports a lack
// of memory as std::bad_alloc.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/problem.hpp"
#include "core/separable.hpp"

namespace tilewise::cpu {

void run(const CorrelateProblem& problem);
void run(const SeparableProblem& problem);
void run(const WeightedSumProblem& problem);
void run(const DotProblem& problem);
void run(const MatchProblem& problem);
void run(const BoxProblem& problem);
void run(const GridProblem& problem);
void run(const RemapProblem& problem);
void run(const WarpProblem& problem);
void run(const ResizeProblem& problem);
void run(const PictureFilterProblem& problem);
void run(const LocateProblem& problem);
void run(const FieldProblem& problem);
void run(const TeamProblem& problem);
void run(const MeanProblem& problem);
void run(const DeformProblem& problem);
void run(const MaskAdjointProblem& problem);
void run(const SampleAdjointProblem& problem);
void run(const CellProblem& problem);

// These read no values. A problem that does not suit is quicker a colour at a time, or too large.
SeparableTimes times_of(const SeparableProblem& problem);
bool suits(const PictureFilterProblem& problem);

// Copies a dense array into `to`, which has any strides. The types are equal, or float32 or float64
// is rounded to the other.
void scatter(const void* from, DType dtype, const View& to);

// Memory for a result, aligned to 64 bytes and not initialised.
std::shared_ptr<void> allocate(std::size_t bytes);

// For a result from another allocator. In small pages, a large one takes ten times as long to fill.
void prepare_for_writing(std::uintptr_t start, std::size_t bytes);

// The SIMD target in use, and all that this build and this machine share, best first.
std::string simd_target();
std::vector<std::string> simd_targets();

}  // namespace tilewise::cpu
