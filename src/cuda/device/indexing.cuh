// Finding an operand's elements, inside and beyond its edges.
#pragma once

#include "core/portable/boundary.hpp"
#include "cuda/device/elements.cuh"

namespace tilewise::device {

struct Division {
  int quotient;
  int remainder;
};

TILEWISE_DEVICE Division divide(int value, const Divisor& divisor) {
  const auto bits = static_cast<unsigned>(value);
  const auto quotient =
      static_cast<int>((multiply_high(bits, divisor.magic) + bits) >> divisor.shift);
  return {quotient, value - quotient * divisor.value};
}

// Division by a constant, which is cheapest without a sign.
template <int divisor>
TILEWISE_DEVICE Division divide(int value) {
  const auto bits = static_cast<unsigned>(value);
  return {static_cast<int>(bits / divisor), static_cast<int>(bits % divisor)};
}

// With several `channels`, the columns are the elements of a row, colour by colour.
template <Access access, int channels = 1>
class Reader {
 public:
  using Element = TypeOf<access.type>;

  TILEWISE_DEVICE explicit Reader(const Source& source, const void* host_bytes = nullptr)
      : source_(source),
        data_(static_cast<const Element*>(access.in_parameters != 0 ? host_bytes : source.data)) {}

  TILEWISE_DEVICE const Element* item(int index) const {
    Long offset = 0;
    TILEWISE_UNROLL
    for (int axis = access.batch_rank - 1; axis > 0; --axis) {
      const Division place = divide(index, source_.batch_extents[axis]);
      offset += place.remainder * source_.batch_strides[axis];
      index = place.quotient;
    }
    return data_ + (access.batch_rank == 0 ? 0 : offset + index * source_.batch_strides[0]);
  }

  TILEWISE_DEVICE Long offset(Long row, Long col) const {
    if constexpr (channels > 1 && access.layout == layouts::strided) {
      const auto [pixel, colour] = divide<channels>(static_cast<int>(col));
      return row * source_.row_stride + pixel * source_.col_stride + colour * source_.plane_stride;
    }
    return row * source_.row_stride +
           (access.layout == layouts::strided ? col * source_.col_stride : col);
  }

  TILEWISE_DEVICE Long plane_stride() const { return source_.plane_stride; }

 private:
  const Source& source_;
  const Element* data_;
};

constexpr bool has_fill(int boundary) {
  return boundary == boundaries::constant || boundary == boundaries::zero;
}

constexpr bool is_inside(int index, int size) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(size);
}

constexpr Boundary boundary_of(int code) {
  return code == boundaries::zero ? Boundary::constant : static_cast<Boundary>(code);
}

template <int boundary>
TILEWISE_DEVICE int extended_index(int index, int size) {
  if constexpr (has_fill(boundary)) return is_inside(index, size) ? index : -1;
  return tilewise::extended_index(index, size, boundary_of(boundary));
}

// The same for the elements of a row of so many interleaved colours.
template <int boundary, int channels>
TILEWISE_DEVICE int extended_element(int index, int size) {
  if constexpr (channels == 1 || has_fill(boundary)) return extended_index<boundary>(index, size);
  const int pixel = (index < 0 ? index - channels + 1 : index) / channels;
  return extended_index<boundary>(pixel, size / channels) * channels + (index - pixel * channels);
}

template <int number>
struct Constant {
  static constexpr int value = number;
};

// Calls `body(Constant<index>{})`, for an index in [first, end).
template <int end, int first = 0, class Body>
TILEWISE_DEVICE void with_constant(int index, const Body& body) {
  if constexpr (first + 1 == end) {
    body(Constant<first>{});
  } else if (index == first) {
    body(Constant<first>{});
  } else {
    with_constant<end, first + 1>(index, body);
  }
}

// Shares `tasks` tasks for each of a row's `segments` among a block, calling
// `body(Constant<segment>{}, task)`. Each segment has its own code, in which the boundary costs
// nothing, so a warp works on one segment at a time.
template <int segments, int tasks, int threads, class Body>
TILEWISE_DEVICE void for_each_segment(int live_tasks, const Body& body) {
  constexpr int slots = round_up(tasks, warp_size);
  TILEWISE_UNROLL_BY(1)
  for (int slot = thread_index(); slot < segments * slots; slot += threads) {
    const Division place = divide<slots>(slot);
    if (place.remainder < live_tasks) {
      with_constant<segments>(place.quotient,
                              [&](auto segment) { body(segment, place.remainder); });
    }
    if constexpr (threads >= segments * slots) break;
  }
}

}  // namespace tilewise::device
