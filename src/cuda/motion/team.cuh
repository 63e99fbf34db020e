// The GPU's teams for core/portable, and how they find a peak.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/motion/parameters.hpp"

namespace tilewise::device {

// One warp, or else the whole block, which then has `team_bytes` of shared memory.
template <int threads>
struct Team {
  static constexpr int size = threads;
  static constexpr int across = warp_size;
  const int rank = thread_index() % threads;

  TILEWISE_DEVICE static void sync() { threads == warp_size ? sync_warp() : sync_block(); }

  TILEWISE_DEVICE static bool any(bool condition) {
    return threads == warp_size ? any_in_warp(condition) : any_in_block(condition);
  }

  TILEWISE_DEVICE static double sum(double term) {
    const double total = sum_over_threads<threads>(term, shared_at<double>(0));
    if constexpr (threads > warp_size) sync_block();
    return total;
  }

  // A block needs a float of shared memory for each term and warp.
  template <int count>
  TILEWISE_DEVICE static void add_up(float (&terms)[count]) {
    static_assert(count <= warp_size);
    TILEWISE_UNROLL
    for (int i = 0; i < count; ++i) terms[i] = sum_over_lanes<warp_size>(terms[i]);
    if constexpr (threads > warp_size) {
      float* const slots = shared_at<float>(0);
      if (thread_index() % warp_size == 0) {
        TILEWISE_UNROLL
        for (int i = 0; i < count; ++i) slots[thread_index() / warp_size * count + i] = terms[i];
      }
      sync_block();
      float total = 0;
      TILEWISE_UNROLL
      for (int warp = 0; warp < threads / warp_size; ++warp)
        total += slots[warp * count + smaller(thread_index() % warp_size, count - 1)];
      TILEWISE_UNROLL
      for (int i = 0; i < count; ++i) terms[i] = shuffle(total, i);
      sync_block();
    }
  }

  template <class Real>
  TILEWISE_DEVICE static portable::Candidate<Real> best(portable::Candidate<Real> own) {
    own = best_in_warp(own);
    if constexpr (threads > warp_size) {
      auto* slots = shared_at<portable::Candidate<Real>>(0);
      if (thread_index() % warp_size == 0) slots[thread_index() / warp_size] = own;
      sync_block();
      own = best_in_warp(slots[thread_index() % (threads / warp_size)]);
      sync_block();
    }
    return own;
  }

 private:
  template <class Real>
  TILEWISE_DEVICE static portable::Candidate<Real> best_in_warp(portable::Candidate<Real> own) {
    TILEWISE_UNROLL
    for (int distance = warp_size / 2; distance > 0; distance /= 2) {
      const portable::Candidate<Real> other{shuffle_xor(own.merit, distance),
                                            shuffle_xor(own.index, distance)};
      if (other.beats(own)) own = other;
    }
    return own;
  }
};

template <class Real, Access access>
TILEWISE_DEVICE auto pixels_of(const Reader<access>& reader, int item) {
  return [reader, item](int y, int x) {
    return convert<Real>(reader.item(item)[reader.offset(y, x)]);
  };
}

}  // namespace tilewise::device
