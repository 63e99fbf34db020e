#include "cuda/runtime/staging/chunks.hpp"

#include <algorithm>
#include <span>

#include "core/cutting.hpp"
#include "cuda/runtime/staging/packing.hpp"

namespace tilewise::cuda {
namespace {

std::int64_t items_from(const Batch& batch, int first_axis) {
  std::int64_t items = 1;
  for (int axis = first_axis; axis < batch.rank; ++axis) items *= batch.extents[axis];
  return items;
}

void drop_axes(std::array<std::int64_t, max_batch_axes>& values, int count) {
  std::fill(std::shift_left(values.begin(), values.end(), count), values.end(), 0);
}

}  // namespace

Chunks::Chunks(const Arrays& arrays, std::int64_t max_bytes) : arrays_(arrays) {
  const Batch& batch = arrays.batch;
  if (batch.rank == 0) return;
  const auto fits = [&](std::int64_t length) {
    return staged_bytes(slice(0, length)) <= max_bytes;
  };
  while (axis_ < batch.rank - 1 && !fits(1)) ++axis_;

  const std::int64_t extent = batch.extents[axis_];
  for (std::int64_t too_long = extent + 1; too_long - length_ > 1;) {
    const std::int64_t middle = (length_ + too_long) / 2;
    (fits(middle) ? length_ : too_long) = middle;
  }
  length_ = part_length(extent, length_);
  count_ = divide_up(extent, length_) * (batch.count() / items_from(batch, axis_));
}

Arrays Chunks::operator[](std::int64_t index) const {
  const Batch& batch = arrays_.batch;
  if (batch.rank == 0) return arrays_;
  const std::int64_t extent = batch.extents[axis_];
  const std::int64_t along_axis = divide_up(extent, length_);
  const std::int64_t start = index % along_axis * length_;
  return slice((index / along_axis * extent + start) * items_from(batch, axis_ + 1),
               std::min(length_, extent - start));
}

Arrays Chunks::slice(std::int64_t first, std::int64_t length) const {
  const int dropped = length == 1 ? axis_ + 1 : axis_;
  Arrays chunk = arrays_;
  chunk.batch.extents[axis_] = length;
  chunk.batch.rank -= dropped;
  drop_axes(chunk.batch.extents, dropped);
  for (Operand& input : std::span(chunk.inputs).first(chunk.input_count)) {
    advance(input, arrays_.batch.offset(input.batch_strides, first));
    drop_axes(input.batch_strides, dropped);
  }
  for (Result& result : std::span(chunk.results).first(chunk.result_count)) {
    result = from_item(result, first);
  }
  return chunk;
}

std::int64_t received_bytes(const Arrays& arrays) {
  std::int64_t bytes = 0;
  for (int i = 0; i < arrays.result_count; ++i)
    bytes += result_bytes(arrays.batch, arrays.results[i]);
  return bytes;
}

std::int64_t staged_bytes(const Arrays& arrays) {
  std::int64_t bytes = received_bytes(arrays);
  for (const Operand& input : std::span(arrays.inputs).first(arrays.input_count)) {
    if (input.on_host) bytes += Packing(arrays.batch, input).source.bytes();
  }
  return bytes;
}

}  // namespace tilewise::cuda
