#include "core/matrix_product.hpp"

#include "core/cutting.hpp"

namespace tilewise {
namespace {

// The longest of the first `axes` batch axes along which `operand` stays the same.
std::optional<int> shared_axis(const Batch& batch, const Operand& operand, int axes) {
  std::optional<int> best;
  for (int axis = 0; axis < axes; ++axis) {
    if (operand.batch_strides[axis] != 0) continue;
    if (!best || batch.extents[axis] > batch.extents[*best]) best = axis;
  }
  return best;
}

// `left` is one row, and its items along `axis` become the rows of the left matrix.
MatrixProduct stacking_rows(const Batch& batch, int axis, const Operand& left, const Operand& right,
                            const Result& result) {
  MatrixProduct product{
      batch, left, right, {result.data, result.dtype, batch.extents[axis], right.cols}};
  product.left.rows = batch.extents[axis];
  product.left.row_stride = left.batch_strides[axis];
  std::int64_t stride = right.cols;
  for (int i = batch.rank - 1; i >= 0; stride *= batch.extents[i--]) {
    product.result_strides[i] = stride;
  }
  product.result_row_stride = product.result_strides[axis];
  product.batch.extents[axis] = 1;
  return product;
}

Fold fold_of(const Operand& image) {
  return flattened(image).rows == 1 ? Fold{} : Fold{image.cols, image.row_stride};
}

// The pixels as one row, with that fold.
Operand as_row(const Operand& image) {
  Operand row = flattened(image);
  row.cols = image.pixels();
  row.rows = 1;
  return row;
}

}  // namespace

std::optional<MatrixProduct> as_product(const WeightedSumProblem& problem) {
  const Batch& batch = problem.batch;
  const std::optional<int> axis = shared_axis(batch, problem.stack, batch.rank);
  if (!axis) return std::nullopt;
  Operand right = as_row(problem.stack);
  right.rows = right.planes;
  right.row_stride = right.plane_stride;
  MatrixProduct product = stacking_rows(batch, *axis, problem.weights, right, problem.result);
  product.right_cols = fold_of(problem.stack);
  return product;
}

std::optional<MatrixProduct> as_product(const DotProblem& problem) {
  if (problem.batch.rank < 2) return std::nullopt;
  const int last = problem.batch.rank - 1;
  const bool a_is_left = problem.a.batch_strides[last] == 0;
  const Operand& left = a_is_left ? problem.a : problem.b;
  const Operand& others = a_is_left ? problem.b : problem.a;
  const std::optional<int> axis = shared_axis(problem.batch, others, last);
  if (!axis || left.batch_strides[last] != 0) return std::nullopt;
  Operand right = as_row(others);
  right.rows = right.cols;
  right.row_stride = right.col_stride;
  right.cols = problem.batch.extents[last];
  right.col_stride = right.batch_strides[last];
  MatrixProduct product =
      stacking_rows({last, problem.batch.extents}, *axis, as_row(left), right, problem.result);
  product.left_cols = fold_of(left);
  product.right_rows = fold_of(others);
  return product;
}

}  // namespace tilewise
