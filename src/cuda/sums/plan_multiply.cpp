#include "cuda/sums/plan_multiply.hpp"

#include <algorithm>

#include "cuda/sums/plan_parts.hpp"
#include "cuda/sums/product_tiling.hpp"

namespace tilewise::cuda {
namespace {

using device::FactorShape;
using device::MultiplyArguments;

// A matrix whose rows are its lines, and whose columns are its terms.
struct Lines {
  Operand matrix;
  Fold lines;
  Fold terms;
};

device::Axis axis_of(std::int64_t stride, const Fold& fold) {
  return {stride, fold.stride, divisor(std::max<std::int64_t>(fold.length, 1))};
}

// Also completes the factor's shape.
device::Factor describe_factor(const Batch& batch, const Lines& factor, int depth,
                               FactorShape& shape) {
  const bool by_terms = shape.by_terms != 0;
  // Packs must be aligned in every fold, and cross none.
  Operand packs = by_terms ? factor.matrix : transposed(factor.matrix);
  if (const Fold& fold = by_terms ? factor.terms : factor.lines; fold.length != 0)
    packs.cols = fold.length;
  packs.planes = 2;
  packs.plane_stride = factor.lines.stride | factor.terms.stride;
  const Described described = describe(batch, packs, std::min(4, by_terms ? depth : shape.lines()));
  shape.access = described.access;
  shape.access.layout = device::layouts::strided;
  shape.folds_lines = factor.lines.length != 0 ? 1 : 0;
  shape.folds_terms = factor.terms.length != 0 ? 1 : 0;
  return {.items = described.source,
          .lines = axis_of(factor.matrix.row_stride, factor.lines),
          .terms = axis_of(factor.matrix.col_stride, factor.terms),
          .line_count = narrow(factor.matrix.rows)};
}

Job<MultiplyArguments> plan(const MatrixProduct& product, const ProductTiling& tiling,
                            const Limits& limits) {
  const Batch& batch = product.batch;
  const Result& result = product.result;
  device::MultiplyShape shape = tiling.shape;
  const std::int64_t down = divide_up(result.rows, shape.left.lines());
  const std::int64_t across = divide_up(result.cols, shape.right.lines());
  const std::int64_t parts = divide_up(product.left.cols, tiling.part_terms);
  const Described results =
      describe(batch, {.data = result.data, .batch_strides = product.result_strides});
  const MultiplyArguments arguments{
      .left =
          describe_factor(batch, {product.left, {}, product.left_cols}, shape.depth, shape.left),
      .right = describe_factor(batch,
                               {transposed(product.right), product.right_cols, product.right_rows},
                               shape.depth, shape.right),
      .result = result.data,
      .result_items = results.source,
      .result_row_stride = product.result_row_stride,
      .part_stride = batch.count() * result.item_size(),
      .terms = narrow(product.left.cols),
      .part_terms = narrow(tiling.part_terms),
      .rows_are_near = down <= across ? 1 : 0,
      .near_tiles = divisor(std::min(down, across)),
      .far_tiles = divisor(std::max(down, across)),
      .parts = divisor(parts)};
  shape.result_rank = results.access.batch_rank;
  shape.store_width = pack_width(result.data, result.dtype, result.cols, shape.run_of(shape.right));
  shape.bounds = bounds_of(shape, limits);
  return {make_plan("multiply", shape, batch.count() * down * across * parts), arguments};
}

}  // namespace

bool multiply_if_quicker(const MatrixProduct& product, const Queue& queue, const void* host_bytes) {
  const Limits& card = limits(queue.device);
  const std::optional<ProductTiling> tiling = choose_tiling(product, card);
  if (!tiling) return false;
  const Job<MultiplyArguments> job = plan(product, *tiling, card);
  // Each part writes a copy of the whole result.
  const Result whole{.data = product.result.data,
                     .dtype = product.result.dtype,
                     .cols = job.arguments.part_stride};
  launch_in_parts(job, 1, whole, queue, host_bytes);
  return true;
}

}  // namespace tilewise::cuda
