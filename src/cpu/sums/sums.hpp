// The ways to compute `weighted_sum` and `dot`, between which sums.cpp chooses.
#pragma once

#include <cstdint>

#include "core/matrix_product.hpp"
#include "core/problem.hpp"

namespace tilewise::cpu {

// Whether each pixel's few terms lie together, and the pixels of a long row follow one another.
inline bool has_packed_terms(const Operand& stack) {
  constexpr std::int64_t max_terms = 8;  // More are as quick to sum as dot products.
  constexpr std::int64_t min_cols = 64;
  return stack.plane_stride == 1 && stack.col_stride == stack.planes && stack.planes > 1 &&
         stack.planes <= max_terms && stack.cols >= min_cols;
}

// Each of the stack's pixels is `channels` neighbouring columns, which go to as many consecutive
// items of the result.
void sum_planes(const WeightedSumProblem& problem, std::int64_t channels);

void sum_products(const DotProblem& problem);

// The product is not folded.
void multiply(const MatrixProduct& product);

// Completes a long sum that threads took in chunks, each into a copy of the result of its own.
void add_chunks(const void* copies, std::int64_t chunks, std::int64_t outputs,
                const Result& result);

}  // namespace tilewise::cpu
