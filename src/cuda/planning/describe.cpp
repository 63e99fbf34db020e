#include "cuda/planning/describe.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tilewise::cuda {

int boundary_code(const Extension& extension) {
  const bool is_zero = extension.boundary == Boundary::constant && extension.fill == 0;
  return is_zero ? boundaries::zero : code_of(extension.boundary);
}

device::Geometry geometry_of(const Operand& images, const Result& result, const Padding& padding) {
  return {.rows = narrow(images.rows),
          .cols = narrow(images.cols),
          .out_rows = narrow(result.rows),
          .out_cols = narrow(result.cols),
          .top = narrow(padding.top),
          .left = narrow(padding.left)};
}

device::Divisor divisor(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  const int shift = static_cast<int>(std::bit_width(bits - 1));
  const std::uint64_t magic = (((std::uint64_t{1} << shift) - bits) << 32) / bits + 1;
  return {.value = narrow(value), .magic = static_cast<unsigned>(magic), .shift = shift};
}

int pack_width(const void* data, DType dtype, std::int64_t granule, int most) {
  // The lowest bit that is set in any of them is the largest power of two that divides them all.
  const std::uint64_t bits = reinterpret_cast<std::uintptr_t>(data) / size_of(dtype) |
                             static_cast<std::uint64_t>(granule | most) |
                             static_cast<std::uint64_t>(device::full_width(code_of(dtype)));
  return 1 << std::countr_zero(bits);
}

Described describe(const Batch& batch, const Operand& operand, int max_width) {
  device::Source source{.data = operand.data,
                        .plane_stride = operand.plane_stride,
                        .row_stride = operand.row_stride,
                        .col_stride = operand.col_stride};
  std::array<std::int64_t, max_batch_axes> extents{};
  int rank = 0;
  std::int64_t granule =
      operand.cols | operand.row_stride | (operand.planes > 1 ? operand.plane_stride : 0);
  for (int axis = 0; axis < batch.rank; ++axis) {
    const std::int64_t stride = operand.batch_strides[axis];
    const bool joins = rank > 0 && source.batch_strides[rank - 1] == stride * batch.extents[axis];
    if (!joins) extents[rank++] = 1;
    extents[rank - 1] *= batch.extents[axis];
    source.batch_strides[rank - 1] = stride;
    granule |= stride;
  }
  if (rank == 1 && source.batch_strides[0] == 0) rank = 0;
  for (int axis = 1; axis < rank; ++axis) source.batch_extents[axis] = divisor(extents[axis]);

  device::Access access{
      .type = code_of(operand.dtype), .batch_rank = rank, .in_parameters = operand.on_host ? 1 : 0};
  if (operand.col_stride == 1) {
    const bool is_packed = rank == 1 && source.batch_strides[0] == operand.pixels();
    access.layout = !operand.has_dense_planes() ? device::layouts::rows
                    : is_packed                 ? device::layouts::packed
                                                : device::layouts::dense;
    if (!operand.on_host)
      access.width = pack_width(operand.data, operand.dtype, granule, max_width);
  }
  return {access, source};
}

Described describe_as_if_aligned(const Batch& batch, Operand operand, int max_width) {
  const void* data = std::exchange(operand.data, nullptr);
  Described described = describe(batch, operand, max_width);
  described.source.data = data;
  return described;
}

int threads_with(int registers) {
  // Every card so far has four banks of 16,384 registers, and deals them out 8 a thread at a time.
  constexpr int banks = 4;
  return banks * warp_size * (16384 / warp_size / round_up(std::min(registers, 255), 8));
}

device::Bounds bounds(const Limits& limits, int threads, int shared_bytes, int registers) {
  constexpr int reserved_bytes = 1024;  // The driver's own, in each block.
  constexpr int max_blocks = 16;        // The least that any card allows.
  const int blocks = std::min(
      {limits.shared_per_multiprocessor / (shared_bytes + reserved_bytes),
       std::min(limits.threads_per_multiprocessor, threads_with(registers)) / threads, max_blocks});
  return {.threads = threads, .resident_blocks = std::max(blocks, 1)};
}

}  // namespace tilewise::cuda
