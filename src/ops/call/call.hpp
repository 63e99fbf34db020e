// What every operation does once its own arguments are checked: broadcast the batches, find the
// device, check or allocate the result, and hand the problem to a back end.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "core/errors.hpp"
#include "core/problem.hpp"
#include "cuda/backend.hpp"
#include "ops/call/inputs.hpp"
#include "ops/call/pieces.hpp"

namespace tilewise::ops {

// One item of the result.
struct Output {
  Dims shape;  // [], [rows, cols] or [rows, cols, channels]
  DType dtype = DType::float32;
  bool computed_in_float64 = false;  // And then rounded to `dtype`.
  bool allows_bands = false;         // Whether the operation heeds `Arrays::first`.
};

class Call {
 public:
  // The first input decides where work runs. `batch_advice` ends the message for batches that do
  // not broadcast.
  Call(std::initializer_list<Input> inputs, const Output& output, const Context& context,
       std::string_view batch_advice = "each axis must be equal in both, or 1 in one");

  [[nodiscard]] bool is_empty() const { return result_.shape().product() == 0; }

  // Puts in the place of an input another of the same batch shape.
  void substitute(int index, const Input& input);

  // `make_problem(const Arrays&)` returns one of the structs of core/problem.hpp. It is called
  // for each piece of the batch, or band of an item.
  template <class MakeProblem>
  Array run(const MakeProblem& make_problem) const {
    return solve([&make_problem](const Arrays& arrays, const Worker& worker) {
      worker.run(make_problem(arrays));
    });
  }

  // The same for an operation of several steps, which may be repeated.
  [[nodiscard]] Array solve(const Solver& solver) const;

  // For sums of no terms.
  [[nodiscard]] Array zeros() const;

  // Memory for this call's own use, on the host or on the GPU that does the work.
  [[nodiscard]] Array scratch(const Dims& shape, DType dtype, Device device) const;

 private:
  Arrays arrays_;  // With every batch axis of the result, not yet merged.
  Array result_;
  std::optional<cuda::Queue> queue_;  // If a GPU does the work.
  bool allows_bands_;
};

}  // namespace tilewise::ops
