#include "cuda/runtime/staging/packing.hpp"

#include <algorithm>
#include <cstring>

#include "core/cutting.hpp"
#include "core/parallel.hpp"
#include "core/system/copy.hpp"

namespace tilewise::cuda {
namespace {

template <int bytes>
void copy_strided(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t stride) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * bytes, from + i * stride * bytes, bytes);
  }
}

void copy_run(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t stride,
              int element_bytes) {
  if (stride == 1) return os::copy_past_caches(to, from, count * element_bytes);
  switch (element_bytes) {
    case 1:
      return copy_strided<1>(to, from, count, stride);
    case 2:
      return copy_strided<2>(to, from, count, stride);
    case 4:
      return copy_strided<4>(to, from, count, stride);
    default:
      return copy_strided<8>(to, from, count, stride);
  }
}

void gather_elements(const Source& source, std::byte* to, std::int64_t first, std::int64_t count) {
  std::array<std::int64_t, std::tuple_size_v<decltype(source.axes)>> index{};
  std::int64_t offset = 0;
  for (int axis = 0; axis < source.rank; ++axis) {
    index[axis] = first % source.axes[axis].extent;
    first /= source.axes[axis].extent;
    offset += index[axis] * source.axes[axis].stride;
  }
  const Source::Axis inner = source.axes[0];
  while (count > 0) {
    const std::int64_t run = std::min(count, inner.extent - index[0]);
    copy_run(to, static_cast<const std::byte*>(source.data) + offset * source.element_bytes, run,
             inner.stride, source.element_bytes);
    to += run * source.element_bytes;
    count -= run;

    offset -= index[0] * inner.stride;
    index[0] = 0;
    for (int axis = 1; axis < source.rank; ++axis) {
      offset += source.axes[axis].stride;
      if (++index[axis] < source.axes[axis].extent) break;
      offset -= index[axis] * source.axes[axis].stride;
      index[axis] = 0;
    }
  }
}

// Adds an outer axis, as a part of the last one if it continues that.
void append(Source& source, Source::Axis axis) {
  Source::Axis& last = source.axes[source.rank - 1];
  if (last.extent == 1) {
    last = axis;
  } else if (axis.stride == last.extent * last.stride) {
    last.extent *= axis.extent;
  } else {
    source.axes[source.rank++] = axis;
  }
}

}  // namespace

std::int64_t Source::bytes() const {
  std::int64_t total = element_bytes;
  for (int axis = 0; axis < rank; ++axis) total *= axes[axis].extent;
  return total;
}

void Source::gather(void* to, std::int64_t first, std::int64_t count) const {
  // Threads take whole blocks, which are long enough for a copy to reach its speed.
  constexpr std::int64_t block = 64 << 10;
  constexpr double block_nanoseconds = 8'000;
  parallel_for(divide_up(count, block), block_nanoseconds,
               [&](std::int64_t begin, std::int64_t end) {
                 const std::int64_t skipped = begin * block;
                 gather_elements(*this, static_cast<std::byte*>(to) + skipped,
                                 (first + skipped) / element_bytes,
                                 (std::min(end * block, count) - skipped) / element_bytes);
               });
}

Source dense_source(const void* data, std::int64_t bytes) {
  return {.data = data, .axes = {{{.extent = bytes}}}};
}

Packing::Packing(const Batch& batch, const Operand& operand)
    : source{.data = operand.data, .element_bytes = size_of(operand.dtype)}, packed_(operand) {
  // Counted in floating point, since windows may overlap more often than 64 bits can count.
  double dense_count = 1;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  const auto for_each_axis = [&](const auto& visit) {
    visit(packed_.cols, packed_.col_stride);
    visit(packed_.rows, packed_.row_stride);
    visit(packed_.planes, packed_.plane_stride);
    for (int axis = batch.rank - 1; axis >= 0; --axis) {
      visit(batch.extents[axis], packed_.batch_strides[axis]);
    }
  };
  for_each_axis([&](std::int64_t extent, std::int64_t stride) {
    if (stride != 0) dense_count *= static_cast<double>(extent);
    (stride < 0 ? lowest : highest) += (extent - 1) * stride;
  });

  if (static_cast<double>(highest - lowest + 1) <= dense_count) {
    source.data = static_cast<const std::byte*>(operand.data) + lowest * source.element_bytes;
    source.axes[0].extent = highest - lowest + 1;
    first_element_ = -lowest;
    return;
  }
  std::int64_t dense_stride = 1;
  for_each_axis([&](std::int64_t extent, std::int64_t& stride) {
    if (extent == 1 || stride == 0) return;
    append(source, {.extent = extent, .stride = stride});
    stride = dense_stride;
    dense_stride *= extent;
  });
}

Operand Packing::at(const void* device_data) const {
  Operand operand = packed_;
  operand.data = device_data;
  advance(operand, first_element_);
  operand.on_host = false;
  return operand;
}

}  // namespace tilewise::cuda
