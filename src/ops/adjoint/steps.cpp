#include "ops/adjoint/steps.hpp"

#include <algorithm>
#include <vector>

#include "core/cutting.hpp"
#include "ops/call/placement.hpp"

namespace tilewise::ops {
namespace {

// As the back ends want them.
Arrays arrays_of(const Target& to, const Operand& first, const Operand& second) {
  return merged({.batch = to.batch, .inputs = {first, second}, .input_count = 2, .results = {}});
}

template <class Real>
void run_factors(const Target& to, const Operand& images, const std::vector<Real>& factors,
                 Size window, Padding padding, const Extension& extension) {
  const Operand operand{.data = factors.data(),
                        .dtype = dtype_of<Real>(),
                        .cols = std::ssize(factors),
                        .row_stride = std::ssize(factors)};
  const Arrays arrays = arrays_of(to, images, operand);
  to.worker.run(SeparableProblem{arrays.batch, arrays.inputs[0], arrays.inputs[1], to.result,
                                 window, padding, extension});
}

}  // namespace

Operand Target::like(const void* data) const {
  Operand operand{.data = data,
                  .dtype = result.dtype,
                  .on_host = worker.queue == nullptr,
                  .rows = result.rows,
                  .cols = result.cols,
                  .plane_stride = result.item_size(),
                  .row_stride = result.cols};
  std::int64_t stride = result.item_size();
  for (int axis = batch.rank - 1; axis >= 0; --axis) {
    operand.batch_strides[axis] = batch.extents[axis] == 1 ? 0 : stride;
    stride *= batch.extents[axis];
  }
  return operand;
}

Target Target::flattened() const {
  return {worker, batch, {result.data, result.dtype, result.rows, result.cols * result.channels}};
}

Target Target::sized(Size shape) const {
  return {worker, batch, {nullptr, result.dtype, shape.rows, shape.cols}};
}

Target Target::sized(Size shape, std::initializer_list<Operand> sources) const {
  Target other = sized(shape);
  for (int axis = 0; axis < batch.rank; ++axis) {
    const auto stays = [axis](const Operand& source) { return source.batch_strides[axis] == 0; };
    if (std::ranges::all_of(sources, stays)) other.batch.extents[axis] = 1;
  }
  return other;
}

Target Target::in(DType dtype) const {
  Target other = *this;
  other.result.dtype = dtype;
  return other;
}

void Target::cells(const CellProblem::Step& step, std::initializer_list<Operand> inputs,
                   double terms) const {
  CellProblem problem{.step = step, .batch = batch, .inputs = {}, .result = result, .terms = terms};
  std::ranges::copy(inputs, problem.inputs.begin());
  worker.run(problem);
}

void Target::combine(std::initializer_list<Product> products) const {
  std::array<Product, 3> all{{{.factor = 0}, {.factor = 0}, {.factor = 0}}};
  std::ranges::copy(products, all.begin());
  const auto& [one, two, three] = all;
  cells(portable::cells::Combine{{one.factor, two.factor, three.factor}},
        {one.a, one.b, two.a, two.b, three.a, three.b});
}

void Target::correlate(const Operand& images, const Operand& masks, Padding padding,
                       const Extension& extension) const {
  const Arrays arrays = arrays_of(*this, images, masks);
  worker.run(CorrelateProblem{arrays.batch, arrays.inputs[0], arrays.inputs[1], result, padding,
                              extension});
}

void Target::box(const Operand& images, Size window, Padding padding, bool mean) const {
  const Arrays arrays = arrays_of(*this, images, {});
  worker.run(BoxProblem{arrays.batch, arrays.inputs[0], result, window, padding, {}, mean});
}

void Target::dot(const Operand& a, const Operand& b) const {
  const Arrays arrays = arrays_of(*this, a, b);
  worker.run(DotProblem{arrays.batch, arrays.inputs[0], arrays.inputs[1], result});
}

void Target::match(const Operand& regions, const Operand& templates, Metric metric) const {
  const Arrays arrays = arrays_of(*this, regions, templates);
  worker.run(MatchProblem{arrays.batch, arrays.inputs[0], arrays.inputs[1], result, metric});
}

void Target::weighted_sum(const Operand& stack, const Operand& weights) const {
  const Arrays arrays = arrays_of(*this, stack, weights);
  worker.run(WeightedSumProblem{arrays.batch, arrays.inputs[0], arrays.inputs[1], result});
}

void Target::add_planes(Operand stack, std::int64_t count, std::int64_t stride) const {
  static constexpr float one = 1;
  stack.planes = count;
  stack.plane_stride = count == 1 ? stack.pixels() : stride;
  weighted_sum(
      stack, {.data = &one, .cols = count, .row_stride = count, .col_stride = count == 1 ? 1 : 0});
}

void Target::separable(const Operand& images, std::span<const double> column,
                       std::span<const double> row, Padding padding,
                       const Extension& extension) const {
  std::vector<double> factors(column.begin(), column.end());
  factors.insert(factors.end(), row.begin(), row.end());
  const Size window(std::ssize(column), std::ssize(row));
  if (std::min(window.rows, window.cols) == 1 && std::ssize(factors) > max_running_weights) {
    const double scale = window.rows == 1 ? column[0] : row[0];
    factors.erase(window.rows == 1 ? factors.begin() : factors.end() - 1);
    for (double& factor : factors) factor *= scale;
    const Operand mask{.data = factors.data(),
                       .dtype = DType::float64,
                       .rows = window.rows,
                       .cols = window.cols,
                       .row_stride = window.cols};
    return correlate(images, mask, padding, extension);
  }
  if (result.dtype == DType::float64) {
    return run_factors(*this, images, factors, window, padding, extension);
  }
  run_factors(*this, images, std::vector<float>(factors.begin(), factors.end()), window, padding,
              extension);
}

Temporary::Temporary(const Target& like)
    : Target(like), memory_(worker.scratch(result_bytes(batch, result))) {
  result.data = memory_.get();
}

Temporary copy_of(const Operand& operand, const Target& like) {
  Temporary copy(like.sized(size_of(operand), {operand}).in(DType::float64));
  copy.combine({{operand}});
  return copy;
}

}  // namespace tilewise::ops
