#include "ops/call/pieces.hpp"

#include <algorithm>
#include <span>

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

bool needs_buffer(const Arrays& arrays, const View& to) {
  return !is_dense(to) || to.dtype != arrays.result.dtype;
}

}  // namespace

void Pieces::solve_piece(const Arrays& arrays, const View& to) {
  Arrays piece = merged(arrays);
  if (!needs_buffer(piece, to)) {
    piece.result.data = to.data;
    return solver_(piece, worker_);
  }
  const DType dtype = piece.result.dtype;
  // The first piece is the largest.
  if (!buffer_)
    buffer_ = worker_.scratch(static_cast<std::int64_t>(dense_bytes(to.shape, dtype, to.device)));
  piece.result.data = buffer_.get();
  solver_(piece, worker_);
  worker_.scatter(buffer_.get(), dtype, to);
}

// A band is whole rows, or else a part of one.
void Pieces::solve_in_bands(const Arrays& item, const View& to, std::int64_t most_outputs) {
  const Result& whole = item.result;
  const std::int64_t most_pixels = most_outputs / whole.channels;
  const std::int64_t cols = part_length(whole.cols, most_pixels);
  const std::int64_t rows = part_length(whole.rows, most_pixels / cols);
  const int row_axis = item.batch.rank;
  Arrays band = item;
  for (band.first.rows = 0; band.first.rows < whole.rows; band.first.rows += rows) {
    for (band.first.cols = 0; band.first.cols < whole.cols; band.first.cols += cols) {
      const View part =
          slice(slice(to, row_axis, band.first.rows, rows), row_axis + 1, band.first.cols, cols);
      band.result.rows = part.shape[row_axis];
      band.result.cols = part.shape[row_axis + 1];
      solve_piece(band, part);
    }
  }
}

void Pieces::solve(const Arrays& arrays, const View& to) {
  const Result& item = arrays.result;
  const bool is_buffered = needs_buffer(arrays, to);
  const std::int64_t most_outputs =
      is_buffered ? buffer_bytes / size_of(item.dtype) : cuda::max_outputs;
  const std::int64_t most_items =
      std::clamp<std::int64_t>(most_outputs / item.item_size(), 1, cuda::max_items);
  const std::int64_t items = arrays.batch.count();
  if (items == 1 && is_buffered && allows_bands_ && item.item_size() > most_outputs) {
    return solve_in_bands(arrays, to, most_outputs);
  }
  if (items <= most_items) return solve_piece(arrays, to);

  int axis = 0;
  while (arrays.batch.extents[axis] == 1) ++axis;
  const std::int64_t extent = arrays.batch.extents[axis];
  const std::int64_t step = std::max<std::int64_t>(most_items / (items / extent), 1);
  for (std::int64_t start = 0; start < extent; start += step) {
    Arrays piece = arrays;
    const View part = slice(to, axis, start, step);
    piece.batch.extents[axis] = part.shape[axis];
    for (Operand& input : std::span(piece.inputs.data(), piece.input_count)) {
      advance(input, start * input.batch_strides[axis]);
    }
    solve(piece, part);
  }
}

}  // namespace tilewise::ops
