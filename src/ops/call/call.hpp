// What every operation does once its own arguments are checked: broadcast the batches, find the
// device, check or allocate the results, and hand the problem to a back end.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "core/problem.hpp"
#include "cuda/backend.hpp"
#include "ops/call/inputs.hpp"
#include "ops/call/outputs.hpp"
#include "ops/call/pieces.hpp"
#include "ops/call/placement.hpp"

namespace tilewise::ops {

class Call {
 public:
  // The first input decides where work runs. `purpose` leads to the remedy for batches that do not
  // broadcast. The context must outlive the call.
  Call(Inputs inputs, std::initializer_list<Output> outputs, const Context& context,
       std::string_view purpose = "for each with each");

  [[nodiscard]] const Array& result(int index) const { return results_[index]; }
  [[nodiscard]] bool has_work() const {
    return !context_.shapes_only && results_.front().shape().product() > 0;
  }

  // For choices that must be made before the inputs move.
  [[nodiscard]] const Arrays& arrays() const { return arrays_; }
  [[nodiscard]] const std::optional<cuda::Queue>& queue() const { return queue_; }

  // Puts in the place of an input another of the same batch shape, or after the last one without a
  // batch.
  void substitute(int index, const Input& input);
  void drop_last_input() { --arrays_.input_count; }

  // `make_problem(const Arrays&)` returns one of the structs of core/problem.hpp. It is called
  // for each piece of the batch, or band of an item. This returns the first result.
  template <class MakeProblem>
  Array run(const MakeProblem& make_problem) const {
    return solve([&make_problem](const Arrays& arrays, const Worker& worker) {
      worker.run(make_problem(arrays));
    });
  }

  // The same for an operation of several steps, which may be repeated.
  Array solve(const Solver& solver) const;  // NOLINT(modernize-use-nodiscard): `result` has it too.

  // Whether the one result is rounded, or has its last batch axis between its pixels.
  [[nodiscard]] bool is_picture() const {
    return result(0).dtype() != arrays_.results[0].dtype || is_interleaved();
  }

  // The same arrays for a problem of pictures, in which the one result has its own type. If its
  // last batch axis is interleaved, that becomes its channels and the planes of the first
  // `coloured` inputs, provided that the others stay the same along it.
  [[nodiscard]] Arrays pictures(int coloured) const;

  // As `solve`, for a solver that takes those.
  [[nodiscard]] Array solve_pictures(int coloured, const Solver& solver) const;

  // The worker of the device that has the results. Calls that are solved within its `run_together`
  // compile their kernels side by side.
  [[nodiscard]] Worker home() const;
  void solve(const Solver& solver, const Worker& home) const;

  // For sums of no terms.
  [[nodiscard]] Array zeros() const;

  // Memory for this call's own use, on the host or on the GPU that does the work.
  [[nodiscard]] Array scratch(const Dims& shape, DType dtype, Device device) const;

 private:
  [[nodiscard]] bool is_interleaved() const;

  // The results with the axes of `arrays_`.
  [[nodiscard]] std::span<const Array> targets() const {
    return with_colours_moved_.empty() ? std::span<const Array>(results_) : with_colours_moved_;
  }
  void solve(const Solver& solver, const Worker& home, const Arrays& arrays,
             std::span<const Array> to) const;

  const Context& context_;
  Interruptible interruptible_;
  Arrays arrays_;  // With every batch axis of the results, not yet merged.
  std::array<Array, Arrays::max_results> results_;
  std::vector<Array> with_colours_moved_;
  int batch_axes_ = 0;                // Before that of the colours.
  std::optional<cuda::Queue> queue_;  // If a GPU does the work.
  bool allows_bands_;
};

}  // namespace tilewise::ops
