// A field as an input, to `points` or as the guess of `track`.
#pragma once

#include <memory>

#include "core/motion.hpp"
#include "ops/call/inputs.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

// Throws unless there are vectors of float32 or float64, and the lattice can be used.
void check_field(const Input& vectors, const Lattice& lattice);

// A step that reads these vectors. Here and below the batch has at most one axis.
portable::FillGaps vectors_of(const Batch& batch, const Operand& shift);

// Gives the vectors, dense and with their gaps filled.
std::shared_ptr<void> fill_gaps(const Batch& batch, const Operand& shift, DType real,
                                const Worker& worker);

}  // namespace tilewise::ops
