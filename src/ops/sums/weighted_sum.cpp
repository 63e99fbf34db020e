#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {
namespace {

WeightedSumProblem make_problem(const Arrays& arrays) {
  const Size size(arrays.results[0].rows, arrays.results[0].cols);
  return {arrays.batch, cropped(arrays.inputs[0], arrays.first, size), arrays.inputs[1],
          arrays.results[0]};
}

// Σ weights[..., k] as an array [..., 1], computed where the weights are. It is itself a weighted
// sum: of 1 x 1 matrices, by ones.
Array total_weight(const ConstView& weights, DType dtype, const ops::Call& call,
                   const Context& context) {
  ConstView terms = weights;
  Dims total_shape;
  for (int axis = 0; axis < weights.shape.size() - 1; ++axis) {
    if (weights.strides[axis] == 0) terms.shape[axis] = 1;  // Repeated weights are added up once.
    total_shape.push_back(terms.shape[axis]);
  }
  for (Dims* dims : {&terms.shape, &terms.strides, &total_shape}) {
    dims->push_back(1);
    dims->push_back(1);
  }
  static constexpr float one = 1;
  const ConstView ones{.data = &one, .shape = {weights.shape[-1]}, .strides = {0}};
  const Array total = call.scratch(total_shape, dtype, weights.device);
  const Context inner{
      .out = total, .stream = context.stream, .allocate_scratch = context.allocate_scratch};
  ops::Call({ops::stack_input(terms), ops::weights_input(ones)}, {{{1, 1}, dtype}}, inner)
      .run(make_problem);

  View view = total.view();
  view.shape = weights.shape;
  view.shape[-1] = 1;
  view.strides = weights.strides;
  for (int axis = 0; axis < weights.shape.size(); ++axis) {
    if (weights.strides[axis] != 0) view.strides[axis] = total.view().strides[axis];
  }
  return Array(view, total.owner());
}

Array sum_stack(const ConstView& stack_view, const ConstView& weight_view, const Context& context) {
  ops::Input stack = ops::stack_input(stack_view, context.channel_axis);
  const ops::Input weights = ops::weights_input(weight_view);
  const std::int64_t terms = weights.item.cols;
  if (stack.item.planes != terms && stack.item.planes != 1) {
    fail_value("stack {} has K = {} and weights {} has K = {}; give each matrix a weight",
               describe(stack_view.shape), stack.item.planes, describe(weight_view.shape), terms);
  }
  const ops::Output output = ops::rounded({stack.item.rows, stack.item.cols},
                                          ops::natural_dtype({stack_view.dtype}), context);
  ops::Call call({stack, weights}, {output}, context);
  if (terms == 0 || !call.has_work()) return call.zeros();

  const bool repeats_one_matrix = stack.item.planes == 1 || stack.item.plane_stride == 0;
  if (terms == 1 || !repeats_one_matrix) return call.run(make_problem);

  const Array total = total_weight(weight_view, output.real(), call, context);
  const ConstView total_view = total;
  stack.item.planes = 1;
  stack.item.plane_stride = stack.item.pixels();
  call.substitute(0, stack);
  call.substitute(1, ops::weights_input(total_view));
  return call.run(make_problem);
}

}  // namespace

Array weighted_sum(const ConstView& stack, const ConstView& weights, const Context& context) {
  return named("weighted_sum", [&] { return sum_stack(stack, weights, context); });
}

}  // namespace tilewise
