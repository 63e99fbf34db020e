// Adding many terms accurately, and adding across threads.
#pragma once

#include "cuda/device/elements.cuh"

namespace tilewise::device {

template <PackAccess access, class T>
TILEWISE_DEVICE Pack<T, access.width> read_pack(const T* from) {
  return access.is_aligned != 0 ? load_pack<access.width>(from) : gather_pack<access.width>(from);
}

// Kahan's sum, whose error does not grow with the number of terms.
template <class T>
class LongSum {
 public:
  TILEWISE_DEVICE void add(T term) {
    const T corrected = term - excess_;
    const T next = total_ + corrected;
    if constexpr (is_real<T>) {
      // The excess of an infinite total is NaN, and would turn the total into one.
      const T excess = (next - total_) - corrected;
      excess_ = excess * 0 == 0 ? excess : T{};
    }
    total_ = next;
  }

  TILEWISE_DEVICE T total() const { return total_; }

 private:
  T total_{};
  T excess_{};
};

// The sum over each aligned group of `lanes` lanes, a power of two, in every lane of the group.
template <int lanes, class T>
TILEWISE_DEVICE T sum_over_lanes(T value) {
  TILEWISE_UNROLL
  for (int distance = lanes / 2; distance > 0; distance /= 2) value += shuffle_xor(value, distance);
  return value;
}

// These take numbers that are not negative, whose bits are then in the same order as they are. Of
// a double they keep 20 bits of the fraction, and round away from the others.
TILEWISE_DEVICE float greatest_size_in_warp(float size) {
  return float_from_bits(greatest_in_warp(bits_of(size)));
}
TILEWISE_DEVICE float least_size_in_warp(float size) {
  return float_from_bits(~greatest_in_warp(~bits_of(size)));
}
TILEWISE_DEVICE double greatest_size_in_warp(double size) {
  const unsigned high = greatest_in_warp(high_bits_of(size));
  return double_from_bits(high, high == 0 ? 0 : ~0U);
}
TILEWISE_DEVICE double least_size_in_warp(double size) {
  const unsigned high = ~greatest_in_warp(~high_bits_of(size));
  return double_from_bits(high, high == high_bits_of(0x1.fffffp1023) ? ~0U : 0);
}

// The sum for groups that may span several warps. `slots` is shared memory with an element for
// each warp of the block, and needs a barrier before its next use.
template <int lanes, class T>
TILEWISE_DEVICE T sum_over_threads(T value, T* slots) {
  value = sum_over_lanes<smaller(lanes, warp_size)>(value);
  if constexpr (lanes > warp_size) {
    constexpr int warps = lanes / warp_size;
    if (thread_index() % warp_size == 0) slots[thread_index() / warp_size] = value;
    sync_block();
    value = sum_over_lanes<warps>(slots[thread_index() / lanes * warps + thread_index() % warps]);
  }
  return value;
}

}  // namespace tilewise::device
