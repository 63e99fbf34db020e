// Direct sums of the outputs that no transform has settled.
#pragma once

#include "core/transform.hpp"
#include "cpu/transform/marks.hpp"

namespace tilewise::cpu {

// A guess of what `sum_patches` takes, if nothing is black.
double cycles_to_patch(const TransformProblem& problem, const Marks& doubts);

// The same for a whole rectangle of outputs.
double cycles_to_patch(const TransformProblem& problem, Size outputs);

// `tile` has one item, whose result starts at the first of `out`.
template <class Real>
void sum_patches(const TransformProblem& tile, const Marks& doubts, const Plane<Real>& out);

}  // namespace tilewise::cpu
