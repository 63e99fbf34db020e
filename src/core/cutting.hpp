// For code that cuts a problem into parts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/portable/arithmetic.hpp"
#include "core/problem.hpp"

namespace tilewise {

// Moves the start of an operand, a result or a view.
template <class Array>
void advance(Array& array, std::int64_t elements) {
  const auto* start = static_cast<const std::byte*>(array.data) + elements * size_of(array.dtype);
  array.data = const_cast<std::byte*>(start);
}

// The same pixels as one long row, if they are evenly spaced.
inline Operand flattened(Operand operand) {
  if (operand.cols == 1) operand.col_stride = operand.row_stride;
  if (operand.rows > 1 && operand.row_stride != operand.cols * operand.col_stride) return operand;
  operand.cols = operand.pixels();
  operand.rows = 1;
  operand.row_stride = operand.cols;
  return operand;
}

inline Operand flipped(Operand operand) {
  advance(operand,
          (operand.rows - 1) * operand.row_stride + (operand.cols - 1) * operand.col_stride);
  if (operand.rows > 1) operand.row_stride = -operand.row_stride;
  if (operand.cols > 1) operand.col_stride = -operand.col_stride;
  return operand;
}

// The part of each image that has this size and starts at this row and column.
inline Operand cropped(Operand images, Size start, Size size) {
  advance(images, start.rows * images.row_stride + start.cols * images.col_stride);
  images.rows = size.rows;
  images.cols = size.cols;
  if (size.cols == 1) images.col_stride = 1;
  if (size.rows == 1) images.row_stride = size.cols;
  if (images.planes == 1) images.plane_stride = images.pixels();
  return images;
}

inline Operand transposed(Operand operand) {
  std::swap(operand.rows, operand.cols);
  std::swap(operand.row_stride, operand.col_stride);
  return operand;
}

// A batch as images that each meet `masks` masks in a row, so that they are loaded once for all.
struct Bank {
  Batch images;
  std::int64_t masks = 1;
  std::int64_t mask_stride = 0;
};

// A last batch axis along which the image stays is a bank.
inline Bank find_bank(const Batch& batch, const Operand& images, const Operand& masks) {
  const int last = batch.rank - 1;
  if (last < 0 || images.batch_strides[last] != 0) return {.images = batch};
  return {.images = {.rank = last, .extents = batch.extents},
          .masks = batch.extents[last],
          .mask_stride = masks.batch_strides[last]};
}

inline Bank find_bank(const CorrelateProblem& problem) {
  return find_bank(problem.batch, problem.images, problem.masks);
}

// The results from that item of the batch on.
inline Result from_item(Result result, std::int64_t item) {
  advance(result, item * result.item_size());
  return result;
}

inline std::int64_t result_bytes(const Batch& batch, const Result& result) {
  return batch.count() * result.item_size() * size_of(result.dtype);
}

}  // namespace tilewise
