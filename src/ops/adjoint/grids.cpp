// The adjoints of affine_grid and resize.
#include "core/cutting.hpp"
#include "ops/adjoint/derivative.hpp"
#include "tilewise/adjoint.hpp"

namespace tilewise::adjoint {
namespace {

using ops::Piece;
using ops::Target;
using ops::Temporary;
namespace cells = portable::cells;

void sum_grid(const Piece& piece) {
  const Operand& by_x = piece.inputs[0];
  Operand by_y = by_x;
  advance(by_y, by_x.plane_stride);
  const std::int64_t elements = piece.to.result.item_size();
  const Temporary rows(piece.to.sized({by_x.rows, elements}));
  rows.cells(cells::GridRows{static_cast<int>(by_x.cols)}, {by_x, by_y},
             static_cast<double>(by_x.cols));
  Operand matrices = piece.to.like(rows.result.data);
  matrices.batch_strides = rows.operand().batch_strides;
  piece.to.add_planes(matrices, by_x.rows, elements);
}

void resize_back(const Target& to, const Operand& gradient, bool is_down,
                 const ResizeOptions& options) {
  const portable::ResizeAxis axis{static_cast<int>(is_down ? to.result.rows : to.result.cols),
                                  static_cast<int>(is_down ? gradient.rows : gradient.cols),
                                  options.interpolation, options.antialias};
  const Temporary totals(to.sized({1, axis.outputs}, {}).in(DType::float64));
  totals.cells(cells::ResizeTotals{axis}, {}, axis.most_taps());
  const cells::ResizeTable weigh{axis};
  const Temporary table(totals.sized({weigh.most_outputs() + 1, axis.pixels}));
  table.cells(weigh, {totals.operand()}, 10);
  to.cells(cells::ResizeBack{is_down, weigh.most_outputs()}, {gradient, table.operand()},
           weigh.most_outputs());
}

}  // namespace

Array affine_grid_matrices(const ConstView& gradient, const Dims& matrices, Size shape,
                           const Context& context) {
  return named("affine_grid_matrices_adjoint", [&] {
    const ConstView result = ops::outline(matrices);
    const auto operation = [shape](const Context& query, const ConstView& input) {
      return affine_grid(input, shape, query);
    };
    ops::check_shape("gradient", gradient, "the result",
                     ops::result_of(context, operation, result));
    return ops::derive(
        {"matrices", result}, {{"gradient", gradient, Role::points}}, context,
        {.solve = sum_grid, .scratch_per_result = 9.0 * static_cast<double>(shape.rows)});
  });
}

Array resize_images(const ConstView& gradient, const Dims& images, Size shape,
                    const ResizeOptions& options, const Context& context) {
  return named("resize_images_adjoint", [&] {
    const ConstView result = ops::outline(images);
    const auto operation = [&](const Context& query, const ConstView& input) {
      return resize(input, shape, options, query);
    };
    ops::check_shape("gradient", gradient, "the result",
                     ops::result_of(context, operation, result));
    const Size size = ops::image_size(result, context);
    const bool is_down_first = size.rows * shape.cols <= shape.rows * size.cols;
    const Size between = is_down_first ? Size(size.rows, shape.cols) : Size(shape.rows, size.cols);
    const auto solve = [&](const Piece& piece) {
      const Temporary half(piece.to.sized(between));
      resize_back(half, piece.inputs[0], is_down_first, options);
      resize_back(piece.to, half.operand(), !is_down_first, options);
    };
    return ops::derive(
        ops::pictures("images", result), {ops::pictures("gradient", gradient)},
        ops::with_colours_from_end(context, result),
        {.solve = solve, .scratch_per_result = static_cast<double>(between.rows * between.cols)});
  });
}

}  // namespace tilewise::adjoint
