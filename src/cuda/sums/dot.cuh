// Sums the products of two images.
//
// A group of `lanes` threads strides through an item, or through one part of a large item, with
// several loads in flight. An operand that neighbouring items share comes from the L1 cache.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/sums/parameters.hpp"

namespace tilewise::device {

constexpr DotShape shape = TILEWISE_CONSTANTS;
constexpr int width = shape.a.width;
using Real = TypeOf<shape.real>;
using Index = Either<shape.long_offsets != 0, Long, int>;

// The pack that lies `ahead` of `first`. In a dense item that is a constant distance from an
// address which a round of loads computes once.
template <PackAccess access, class T>
TILEWISE_DEVICE Pack<T, width> pack_at(const T* item, Index first, int ahead, const Source& source,
                                       const Divisor& row_packs) {
  if constexpr (access.layout >= layouts::dense) {
    return read_pack<access>(item + Long{first} * width + ahead * width);
  } else {
    const Index pack = first + ahead;
    const Index row = shape.long_offsets != 0 ? pack / row_packs.value
                                              : divide(static_cast<int>(pack), row_packs).quotient;
    const Index col = (pack - row * row_packs.value) * width;
    return read_pack<access>(
        item +
        (row * static_cast<Index>(source.row_stride) +
         (access.layout == layouts::strided ? col * static_cast<Index>(source.col_stride) : col)));
  }
}

TILEWISE_DEVICE void dot_block(const DotArguments& arguments) {
  // Neighbouring blocks take the same part of different items, which may share an operand.
  const auto [part, group] = divide(block_index(), arguments.groups);
  const auto [block_item, lane] = divide<shape.lanes>(thread_index());
  const int item = group * (shape.bounds.threads / shape.lanes) + block_item;
  const auto* a = Reader<Access(shape.a)>(arguments.a).item(item);
  const auto* b = Reader<Access(shape.b)>(arguments.b).item(item);
  const auto begin = static_cast<Index>(part * arguments.part_packs);
  const auto end = static_cast<Index>(
      item < arguments.items ? smaller(begin + arguments.part_packs, arguments.packs) : 0);

  let_next_kernel_start();
  LongSum<Real> total;
  TILEWISE_UNROLL_BY(1)
  for (Index first = begin + lane; first < end; first += shape.packs_at_once * shape.lanes) {
    Pack<TypeOf<shape.a.type>, width> from_a[shape.packs_at_once] = {};
    Pack<TypeOf<shape.b.type>, width> from_b[shape.packs_at_once] = {};
    TILEWISE_UNROLL
    for (int k = 0; k < shape.packs_at_once; ++k) {
      const int ahead = k * shape.lanes;
      if (ahead >= end - first) continue;
      from_a[k] = pack_at<shape.a>(a, first, ahead, arguments.a, arguments.row_packs);
      from_b[k] = pack_at<shape.b>(b, first, ahead, arguments.b, arguments.row_packs);
    }
    Real sum = 0;
    TILEWISE_UNROLL
    for (int k = 0; k < shape.packs_at_once; ++k) {
      const Pack<Real, width> of_a = convert_pack<Real>(from_a[k]);
      const Pack<Real, width> of_b = convert_pack<Real>(from_b[k]);
      TILEWISE_UNROLL
      for (int i = 0; i < width; ++i) sum += of_a.values[i] * of_b.values[i];
    }
    total.add(sum);
  }

  const Real sum = sum_over_threads<shape.lanes>(total.total(), shared_at<Real>(0));
  if (lane == 0 && item < arguments.items) {
    static_cast<Real*>(arguments.result)[Long{item} * arguments.parts.value + part] = sum;
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
dot(TILEWISE_PARAMETER DotArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  dot_block(arguments);
}
