// The adjoints of weighted_sum and dot, each of which is made of the two.
#include <algorithm>

#include "ops/adjoint/derivative.hpp"
#include "tilewise/adjoint.hpp"

namespace tilewise::adjoint {
namespace {

using ops::Part;
using ops::Piece;
using ops::Temporary;

// The sum of images times numbers.
void add_scaled(const Piece& piece, Operand images, Operand numbers) {
  const std::int64_t terms = piece.batch.terms();
  if (terms == 1) return piece.to.weighted_sum(images, numbers);
  if (piece.batch.term_stride(images) == 0) {  // One image, which needs only the numbers' sum.
    const Temporary each = ops::copy_of(numbers, {piece.to.worker, piece.batch, {}});
    const Temporary total(piece.to.sized(1, {numbers}));
    total.add_planes(each.operand(), terms, piece.batch.term_stride(each.operand()));
    return piece.to.weighted_sum(images, total.operand());
  }
  images.planes = numbers.cols = numbers.row_stride = terms;
  images.plane_stride = piece.batch.term_stride(images);
  numbers.col_stride = piece.batch.term_stride(numbers);
  piece.to.weighted_sum(images, numbers);
}

// The gradient as a stack of one, with its colours where the stack has them.
Part checked(const ConstView& gradient, const ConstView& stack, const ConstView& weights,
             const Context& context) {
  const auto operation = [](const Context& query, const auto&... inputs) {
    return weighted_sum(inputs..., query);
  };
  ops::check_shape("gradient", gradient, "the result",
                   ops::result_of(context, operation, stack, weights));
  const int colours = ops::with_colours_from_end(context, stack).channel_axis.value_or(-4);
  const int after = colours >= -3 ? 3 : 2;
  ConstView one = gradient;
  for (Dims* dims : {&one.shape, &one.strides}) {
    dims->push_back(1);
    for (int back = 1; back <= after; ++back) std::swap((*dims)[-back], (*dims)[-back - 1]);
  }
  return {"gradient", one, Role::stack, /*has_colours=*/true};
}

Array of_dot(const ConstView& gradient, const ConstView& a, const ConstView& b, bool by_a,
             const Context& context) {
  const auto operation = [](const Context& query, const auto&... inputs) {
    return dot(inputs..., query);
  };
  ops::check_shape("gradient", gradient, "the result", ops::result_of(context, operation, a, b));
  const Part first{"a", a};
  const Part second{"b", b};
  const auto solve = [](const Piece& piece) {
    add_scaled(piece, piece.inputs[1], piece.inputs[0]);
  };
  return ops::derive(by_a ? first : second,
                     {{"gradient", gradient, Role::number}, by_a ? second : first}, context,
                     {.solve = solve, .sums = true});
}

}  // namespace

Array weighted_sum_stack(const ConstView& gradient, const Dims& stack, const ConstView& weights,
                         const Context& context) {
  return named("weighted_sum_stack_adjoint", [&] {
    const ConstView result = ops::outline(stack);
    const auto solve = [](const Piece& piece) {
      add_scaled(piece, piece.inputs[0], piece.inputs[1]);
    };
    return ops::derive({"stack", result, Role::stack, /*has_colours=*/true},
                       {checked(gradient, result, weights, context),
                        {"weights", weights, Role::weights, false, /*may_stay_on_host=*/true}},
                       ops::with_colours_from_end(context, result), {.solve = solve, .sums = true});
  });
}

Array weighted_sum_weights(const ConstView& gradient, const ConstView& stack, const Dims& weights,
                           const Context& context) {
  return named("weighted_sum_weights_adjoint", [&] {
    const ConstView result = ops::outline(weights);
    const auto solve = [](const Piece& piece) {
      const Operand& images = piece.inputs[0];
      const Operand& planes = piece.inputs[1];
      const ops::Target distinct = piece.to.sized(1, {images, planes});
      if (distinct.batch.count() == piece.batch.count()) return piece.to.dot(images, planes);
      const Temporary once(distinct);  // A stack whose K is 1 stands for K equal matrices.
      once.dot(images, planes);
      piece.to.combine({{once.operand()}});
    };
    return ops::derive({"weights", result, Role::weights},
                       {checked(gradient, stack, result, context),
                        {"stack", stack, Role::stack, /*has_colours=*/true}},
                       ops::with_colours_from_end(context, stack), {.solve = solve});
  });
}

Array dot_a(const ConstView& gradient, const Dims& a, const ConstView& b, const Context& context) {
  return named("dot_a_adjoint",
               [&] { return of_dot(gradient, ops::outline(a), b, true, context); });
}

Array dot_b(const ConstView& gradient, const ConstView& a, const Dims& b, const Context& context) {
  return named("dot_b_adjoint",
               [&] { return of_dot(gradient, a, ops::outline(b), false, context); });
}

}  // namespace tilewise::adjoint
