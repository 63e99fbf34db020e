// The steps that derivatives are made of. Most are the operations' own problems.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>

#include "core/adjoint/problems.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

inline Size size_of(const Operand& operand) { return {operand.rows, operand.cols}; }
using tilewise::size_of;

// The same images, whose first pixel now stands for all.
inline Operand everywhere(Operand operand) {
  operand.row_stride = operand.col_stride = 0;
  return operand;
}

// An absent operand is 1.
struct Product {
  Operand a{};
  Operand b{};
  double factor = 1;
};

// A dense result that steps write. Its batch may have axes of extent 1, and operands have a stride
// for each.
struct Target {
  Worker worker;
  Batch batch;
  Result result;

  [[nodiscard]] Size size() const { return {result.rows, result.cols}; }

  // The result as the input of a later step, and other memory of its layout.
  [[nodiscard]] Operand operand() const { return like(result.data); }
  [[nodiscard]] Operand like(const void* data) const;

  // The same memory, with the channels among the columns.
  [[nodiscard]] Target flattened() const;

  // Targets for a Temporary. It has an item only where one of `sources` has, or else everywhere.
  [[nodiscard]] Target sized(Size shape) const;
  [[nodiscard]] Target sized(Size shape, std::initializer_list<Operand> sources) const;
  [[nodiscard]] Target in(DType dtype) const;

  void cells(const CellProblem::Step& step, std::initializer_list<Operand> inputs,
             double terms = 1) const;
  void combine(std::initializer_list<Product> products) const;

  void correlate(const Operand& images, const Operand& masks, Padding padding = {},
                 const Extension& extension = {}) const;
  void box(const Operand& images, Size window, Padding padding = {}, bool mean = false) const;
  void dot(const Operand& a, const Operand& b) const;
  void match(const Operand& regions, const Operand& templates, Metric metric) const;
  void weighted_sum(const Operand& stack, const Operand& weights) const;
  void add_planes(Operand stack, std::int64_t count, std::int64_t stride) const;

  // A correlation with a column times a row.
  void separable(const Operand& images, std::span<const double> column, std::span<const double> row,
                 Padding padding, const Extension& extension) const;
};

// Scratch of a target's shape, for the steps that are run while it lives.
class Temporary : public Target {
 public:
  explicit Temporary(const Target& like);
  Temporary(Temporary&&) = default;  // A copy would pass for a second one.

 private:
  std::shared_ptr<void> memory_;
};

// The operand as float64 on the worker's device, with the axes of `like`'s batch.
Temporary copy_of(const Operand& operand, const Target& like);

}  // namespace tilewise::ops
