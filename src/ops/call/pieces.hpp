// Cuts a problem into pieces whose results are dense, and few enough for a back end.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "core/problem.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

using Solver = std::function<void(const Arrays&, const Worker&)>;

// For a solver whose scratch grows with the batch: calls `solve` for each `step` along its first
// axis, or each one if that is 0.
void for_each_slice(const Arrays& arrays, std::int64_t step,
                    const std::function<void(const Arrays&)>& solve);

class Pieces {
 public:
  // The worker is that of the device which has the results.
  Pieces(const Solver& solver, const Worker& worker, bool allows_bands)
      : solver_(solver), worker_(worker), allows_bands_(allows_bands) {}

  // `arrays` has every batch axis of the results `to`. These have any strides, and may have any
  // type where those of `arrays` are float32 or float64.
  void solve(const Arrays& arrays, std::span<const Array> to);

 private:
  void solve_in_bands(const Arrays& item, const View& to, std::int64_t most_outputs);
  void solve_piece(const Arrays& arrays, std::span<const Array> to);

  const Solver& solver_;
  Worker worker_;
  bool allows_bands_;
  std::array<std::shared_ptr<void>, Arrays::max_results> buffers_;
};

}  // namespace tilewise::ops
