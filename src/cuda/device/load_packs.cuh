// Copying from global to shared memory with many loads in flight.
#pragma once

#include "cuda/device/indexing.cuh"

namespace tilewise::device {

template <class T, class Element>
struct Move {
  bool wanted;
  const Element* from;
  T* to;
};

// Copies the packs `move(0)` to `move(count - 1)` to shared memory with all their loads in flight
// at once: asynchronously where the bits stay as they are, else through registers.
template <int count, int width, class T, Access access, class MakeMove>
TILEWISE_DEVICE void load_packs(const MakeMove& move) {
  using Element = TypeOf<access.type>;
  if constexpr (same_bits<T, Element> && sizeof(T) * width >= 4 && access.in_parameters == 0) {
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      if (wanted) load_async<sizeof(T) * width>(to, from);
    }
  } else if constexpr (width == 1 && is_short_integer<Element>) {
    // As shorts, they would be masked again after the load has widened them.
    int loaded[count];
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      loaded[k] = wanted ? opaque(int{*from}) : 0;
    }
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      if (wanted) *to = static_cast<T>(loaded[k]);
    }
  } else {
    Pack<Element, width> loaded[count];
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      loaded[k] = wanted ? load_pack<width>(from) : Pack<Element, width>{};
    }
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      if (wanted) store_pack(to, convert_pack<T>(loaded[k]));
    }
  }
}

// How many of `count` loads a thread has in flight, so that the last batch is not mostly empty.
constexpr int loads_at_once(int count, int width) {
  return divide_up(count, divide_up(count, width == 1 ? 16 : 8));
}

// Makes everything that this block has started to load visible to all its threads.
TILEWISE_DEVICE void finish_loads() {
  commit_loads();
  wait_for_loads();
  sync_block();
}

}  // namespace tilewise::device
