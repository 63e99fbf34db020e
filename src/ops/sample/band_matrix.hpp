#pragma once

#include <memory>

#include "core/problem.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

// The matrices that put the result's pixel `first` at (0, 0), for a band of one item.
struct BandMatrix {
  // With `invert` they lead to the result, and else from it.
  BandMatrix(const Operand& whole, Size first, bool invert, const Worker& worker);

  Operand matrices;
  std::shared_ptr<void> memory;
};

}  // namespace tilewise::ops
