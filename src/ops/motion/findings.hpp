// What Call is to the other operations, for the two that return a shift, a score and a status.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "core/motion.hpp"
#include "ops/call/inputs.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

// Findings in `memory`, as one record of four `real`s an item.
portable::Findings records_at(void* memory, DType real);

class Finder {
 public:
  // It is called for each piece of the batch, and may be repeated.
  using Solver = std::function<void(const Pairs&, const portable::Findings&, const Worker&)>;

  // The first input decides where work runs.
  Finder(const Input& first, const Input& second, const Context& context,
         std::string_view batch_advice);

  // The type to compute in, which holds the pixels exactly.
  [[nodiscard]] DType real() const { return real_; }

  // A result, and where it is computed: in itself, unless its strides or its type forbid that.
  struct Target {
    Array result;
    std::shared_ptr<void> buffer;
    DType computed;

    [[nodiscard]] void* data() const { return buffer ? buffer.get() : result.view().data; }
    void deliver(const Worker& worker) const;
  };

  // For `real` values.
  [[nodiscard]] Target target(const Dims& shape) const { return target(shape, dtype_, real_); }

  // Each item of the batch has findings of the shape `lattice`, which is [] or [rows, cols].
  // `besides` is a step for the device of the results, whose kernels compile with the solver's.
  [[nodiscard]] Location find(const Dims& lattice, const Solver& solver,
                              const std::function<void(const Worker&)>& besides = {}) const;

 private:
  [[nodiscard]] Worker at_home() const { return {home_.is_cuda() ? &*queue_ : nullptr}; }
  [[nodiscard]] Target target(const Dims& shape, DType dtype, DType computed) const;
  void find_staged(std::int64_t lattice_size, const portable::Findings& findings,
                   const Solver& solver) const;

  const Context& context_;
  Device home_;
  DType dtype_;
  DType real_;
  Dims batch_shape_;
  Arrays arrays_;
  std::optional<cuda::Queue> queue_;
};

}  // namespace tilewise::ops
