// What Call is to the other operations, for the two that return a shift, a score and a status.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "core/motion.hpp"
#include "ops/inputs.hpp"
#include "ops/worker.hpp"

namespace tilewise::ops {

// Findings in `memory`, as one record of four `real`s an item.
portable::Findings records_at(void* memory, DType real);

class Finder {
 public:
  // It is called once for each piece of the batch.
  using Solver = std::function<void(const Pairs&, const portable::Findings&, const Worker&)>;

  // The first input decides where work runs.
  Finder(const Input& first, const Input& second, const Context& context,
         std::string_view batch_advice);

  // The type to compute in, which holds the pixels exactly.
  [[nodiscard]] DType real() const { return real_; }

  // A result whose shape ignores the batch. `write(dense memory, worker)` gives it `real` values.
  [[nodiscard]] Array make(const Dims& shape,
                           const std::function<void(void*, const Worker&)>& write) const;

  // Each item of the batch has findings of the shape `lattice`, which is [] or [rows, cols].
  [[nodiscard]] Location find(const Dims& lattice, const Solver& solver) const;

 private:
  // A result, and where it is computed: in itself, unless its strides or its type forbid that.
  struct Target {
    Array result;
    std::shared_ptr<void> buffer;
    DType computed;

    [[nodiscard]] void* data() const { return buffer ? buffer.get() : result.view().data; }
  };

  [[nodiscard]] Worker at_home() const { return {home_.is_cuda() ? &*queue_ : nullptr}; }
  [[nodiscard]] Target target(const Dims& shape, DType dtype, DType computed) const;
  [[nodiscard]] Array deliver(const Target& target) const;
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
