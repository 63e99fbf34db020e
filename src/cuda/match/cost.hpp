// What a tiling of match costs a multiprocessor.
#pragma once

#include "cuda/match/parameters.hpp"

namespace tilewise::cuda {

constexpr int instructions_a_term(int metric) {
  return metric == metrics::ssd || metric == metrics::sad ? 2 : 1;
}

// Enough for a thread to spill none.
int registers_of(const device::MatchTilesShape& shape);

// The cycles that shared memory takes to give each lane of a warp a pack. The defaults are about
// the least that there can be.
struct LoadCycles {
  double regions = 4;
  double templates = 2;
};

LoadCycles load_cycles(const device::MatchTilesShape& shape);

// In cycles, for that many blocks on a multiprocessor.
double estimate_time(const device::MatchTilesShape& shape, const LoadCycles& cycles, double blocks);

}  // namespace tilewise::cuda
