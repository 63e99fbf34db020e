// The pieces that plans are made of: operands, divisors and block sizes as kernels see them.
#pragma once

#include <cstdint>

#include "core/cutting.hpp"
#include "cuda/device/parameters.hpp"
#include "cuda/runtime/plan.hpp"

namespace tilewise::cuda {

using device::warp_size;

int boundary_code(const Extension& extension);

// For sides, which the operations limit to 2^30, and for counts that a plan has bounded.
constexpr int narrow(std::int64_t value) { return static_cast<int>(value); }

device::Geometry geometry_of(const Operand& images, const Result& result, const Padding& padding);

device::Divisor divisor(std::int64_t value);

// The widest pack of at most `most` elements and 16 bytes that is aligned at `data`, and at every
// multiple of `granule` elements from it.
int pack_width(const void* data, DType dtype, std::int64_t granule, int most = 4);

struct Described {
  device::Access access;
  device::Source source;
};

Described describe(const Batch& batch, const Operand& operand, int max_width = 4);

// The same with the width that the operand would allow at an aligned address.
Described describe_as_if_aligned(const Batch& batch, Operand operand, int max_width);

// Whether packs of `width` elements are aligned at the operand's real address.
inline int is_aligned(const Operand& operand, int width) {
  return pack_width(operand.data, operand.dtype, 0, width) == width ? 1 : 0;
}

// Asks for as many blocks on a multiprocessor as fit if a thread takes about `registers`.
device::Bounds bounds(const Limits& limits, int threads, int shared_bytes, int registers);

// How many threads of that many registers a multiprocessor holds.
int threads_with(int registers);

// Registers that one value takes.
constexpr int words_of(int type) { return device::bytes_of(type) / 4; }

template <class Shape>
Plan make_plan(std::string_view kernel, const Shape& shape, std::int64_t blocks) {
  return {.kernel = specialise(kernel, shape),
          .blocks = narrow(blocks),
          .threads = shape.bounds.threads,
          .shared_bytes = shape.shared_bytes()};
}

}  // namespace tilewise::cuda
