// Finding that host masks are each a column times a row.
#pragma once

#include <optional>

#include "ops/call/inputs.hpp"
#include "tilewise/array.hpp"

namespace tilewise::ops {

// The factors of a SeparableProblem, [batch..., 1, h + w], if their products are so near to every
// weight that the error bound holds. Where a mask is such a product exactly, so are its factors,
// and sums of whole numbers stay whole.
std::optional<Array> find_factors(const Input& masks, bool flip, DType real);

// A guess of its time if it finds them.
double nanoseconds_to_factor(const Input& masks);

}  // namespace tilewise::ops
