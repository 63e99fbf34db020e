// Storing results from shared memory, with all of a block's threads.
#pragma once

#include "cuda/device/indexing.cuh"

namespace tilewise::device {

// Once all threads have written them, stores `rows` rows of shared memory as one dense run. `to` is
// aligned to `width` elements, and `width` divides `cols` unless the rows are dense already. This
// is a block's last act.
template <int max_rows, int cols, int pitch, int width, int threads, bool prefers_bulk = false,
          class T>
TILEWISE_DEVICE void store_run(T* to, const T* shared, int rows) {
  constexpr bool in_bulk =
      prefers_bulk && has_bulk_stores && pitch == cols && width * sizeof(T) == widest_access;
  if constexpr (in_bulk) publish_to_bulk_stores();
  sync_block();

  const auto in_shared = [shared](int index) {
    return shared + (index + divide<cols>(index).quotient * (pitch - cols));
  };
  // Single elements start at a line of global memory, so that a warp writes whole sectors.
  constexpr int line = 128 / sizeof(T);
  const int lead = width > 1 ? 0 : static_cast<int>(reinterpret_cast<Long>(to) / sizeof(T) % line);
  constexpr int rounds = divide_up(max_rows * cols + (width > 1 ? 0 : line), threads * width);
  const int count = rows * cols;
  const int in_packs = count / width * width;
  if constexpr (in_bulk) {
    if (thread_index() == 0 && in_packs > 0) {
      store_bulk(to, shared, in_packs * static_cast<int>(sizeof(T)));
      wait_for_bulk_stores();
    }
  } else {
    TILEWISE_UNROLL_BY(smaller(rounds, 12))
    for (int round = 0; round < rounds; ++round) {
      const int index = (round * threads + thread_index()) * width - lead;
      if (is_inside(index, in_packs)) store_result(to + index, load_pack<width>(in_shared(index)));
    }
  }
  if (cols % width != 0 && thread_index() < count % width) {
    const int index = count - 1 - thread_index();
    to[index] = *in_shared(index);
  }
}

}  // namespace tilewise::device
