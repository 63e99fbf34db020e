#include "ops/call/pieces.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "core/cutting.hpp"
#include "ops/call/layout.hpp"
#include "ops/call/placement.hpp"

namespace tilewise::ops {
namespace {

// A strided result is computed in dense pieces of about this size, which bounds its scratch.
constexpr std::int64_t buffer_bytes = 8 << 20;

// At most `length` steps along an axis.
View slice(View view, int axis, std::int64_t start, std::int64_t length) {
  advance(view, start * view.strides[axis]);
  view.shape[axis] = std::min(length, view.shape[axis] - start);
  return view;
}

bool needs_buffer(const Result& result, const Array& to) {
  return to.dtype() != result.dtype || !is_dense(to);
}

}  // namespace

void for_each_slice(const Arrays& arrays, std::int64_t step,
                    const std::function<void(const Arrays&)>& solve) {
  const std::int64_t extent = arrays.batch.extents[0];
  step = std::max<std::int64_t>(step, 1);
  for (std::int64_t start = 0; start < extent; start += step) {
    Arrays piece = arrays;
    piece.batch.extents[0] = std::min(step, extent - start);
    for (Operand& input : std::span(piece.inputs).first(piece.input_count)) {
      advance(input, start * input.batch_strides[0]);
    }
    piece.results[0] = from_item(piece.results[0], start * (arrays.batch.count() / extent));
    solve(merged(piece));
  }
}

void Pieces::solve_piece(const Arrays& arrays, std::span<const Array> to) {
  Arrays piece = merged(arrays);
  for (int i = 0; i < piece.result_count; ++i) {
    Result& result = piece.results[i];
    result.data = to[i].view().data;
    if (!needs_buffer(result, to[i])) continue;
    if (!buffers_[i]) {  // The first piece is the largest.
      const std::size_t bytes = dense_bytes(to[i].shape(), result.dtype, to[i].device());
      buffers_[i] = worker_.scratch(static_cast<std::int64_t>(bytes));
    }
    result.data = buffers_[i].get();
  }
  solver_(piece, worker_);
  for (int i = 0; i < piece.result_count; ++i) {
    const Result& result = piece.results[i];
    if (result.data != to[i].view().data) worker_.scatter(result.data, result.dtype, to[i]);
  }
}

// A band is whole rows, or else a part of one.
void Pieces::solve_in_bands(const Arrays& item, const View& to, std::int64_t most_outputs) {
  const Result& whole = item.results[0];
  const std::int64_t most_pixels = std::max<std::int64_t>(most_outputs / whole.channels, 1);
  const std::int64_t cols = part_length(whole.cols, most_pixels);
  const std::int64_t rows = part_length(whole.rows, most_pixels / cols);
  const int row_axis = item.batch.rank;
  Arrays band = item;
  for (band.first.rows = 0; band.first.rows < whole.rows; band.first.rows += rows) {
    for (band.first.cols = 0; band.first.cols < whole.cols; band.first.cols += cols) {
      const Array part(
          slice(slice(to, row_axis, band.first.rows, rows), row_axis + 1, band.first.cols, cols));
      band.results[0].rows = part.shape()[row_axis];
      band.results[0].cols = part.shape()[row_axis + 1];
      solve_piece(band, {&part, 1});
    }
  }
}

void Pieces::solve(const Arrays& arrays, std::span<const Array> to) {
  const std::int64_t items = arrays.batch.count();
  std::int64_t most_items = cuda::max_items;
  for (int i = 0; i < arrays.result_count; ++i) {
    const Result& item = arrays.results[i];
    const bool is_buffered = needs_buffer(item, to[i]);
    const std::int64_t most_outputs =
        is_buffered ? buffer_bytes / size_of(item.dtype) : cuda::max_outputs;
    if (items == 1 && is_buffered && allows_bands_ && item.item_size() > most_outputs) {
      return solve_in_bands(arrays, to[i], most_outputs);
    }
    most_items = std::clamp<std::int64_t>(most_outputs / item.item_size(), 1, most_items);
  }
  if (items <= most_items) return solve_piece(arrays, to);

  int axis = 0;
  while (arrays.batch.extents[axis] == 1) ++axis;
  const std::int64_t extent = arrays.batch.extents[axis];
  const std::int64_t step = std::max<std::int64_t>(most_items / (items / extent), 1);
  for (std::int64_t start = 0; start < extent; start += step) {
    Arrays piece = arrays;
    std::vector<Array> parts;
    for (int i = 0; i < piece.result_count; ++i)
      parts.emplace_back(slice(to[i], axis, start, step));
    piece.batch.extents[axis] = parts[0].shape()[axis];
    for (Operand& input : std::span(piece.inputs.data(), piece.input_count)) {
      advance(input, start * input.batch_strides[axis]);
    }
    solve(piece, parts);
  }
}

}  // namespace tilewise::ops
