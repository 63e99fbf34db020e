// What every operation does once its own arguments are checked: broadcast the batches, find the
// device, check or allocate the result, and hand the problem to a back end.
#pragma once

#include <initializer_list>
#include <new>
#include <optional>
#include <string_view>

#include "core/errors.hpp"
#include "core/problem.hpp"
#include "cuda/backend.hpp"
#include "ops/inputs.hpp"
#include "ops/worker.hpp"

namespace tilewise::ops {

// Runs an operation's body, and puts the operation's name before the message of any error.
template <class Body>
auto named(std::string_view operation, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", operation, Phrase{error.what(), error.what_in_matlab()});
  } catch (const std::bad_alloc&) {
    fail(Error::Kind::memory, "{}: out of host memory", operation);
  }
}

// One item of the result.
struct Output {
  Dims shape;  // [], [rows, cols] or [rows, cols, channels]
  DType dtype = DType::float32;
  bool computed_in_float64 = false;  // And then rounded to `dtype`.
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
  // once for each piece of the batch.
  template <class MakeProblem>
  Array run(const MakeProblem& make_problem) const {
    return solve([&make_problem](const Arrays& arrays, const Worker& worker) {
      worker.run(make_problem(arrays));
    });
  }

  // The same for an operation of several steps.
  using Solver = std::function<void(const Arrays&, const Worker&)>;
  [[nodiscard]] Array solve(const Solver& solver) const;

  // For sums of no terms.
  [[nodiscard]] Array zeros() const;

  // Memory for this call's own use, on the host or on the GPU that does the work.
  [[nodiscard]] Array scratch(const Dims& shape, DType dtype, Device device) const;

 private:
  void solve_in_pieces(const Arrays& arrays, const View& to, const Solver& solver) const;
  void solve_piece(const Arrays& arrays, const View& to, const Solver& solver) const;
  void solve_dense(const Arrays& arrays, const Solver& solver) const;

  Arrays arrays_;  // With every batch axis of the result, not yet merged.
  Array result_;
  std::optional<cuda::Queue> queue_;  // If a GPU does the work.
};

}  // namespace tilewise::ops
