// Where a block of match keeps its tiles in shared memory.
#pragma once

#include "cuda/device/load_stack.cuh"
#include "cuda/match/metrics.cuh"

namespace tilewise::device {

// Deals out `each` tasks for `count` tiles, of at most `most`, to the threads by their rank. Where
// one round is enough, no loop is left to hold registers.
template <int threads, int most, int each, class Body>
TILEWISE_DEVICE void for_each_task(int rank, int count, const Body& body) {
  TILEWISE_UNROLL_BY(1)
  for (int first = 0; first < most * each && first + rank < count * each; first += threads) {
    const Division place = divide<each>(first + rank);
    body(place.quotient, place.remainder);
  }
}

template <MatchTilesShape shape>
struct TileMemory {
  using Pixel = TypeOf<shape.pixel_type()>;
  using Sum = Either<shape.in_bytes(), unsigned, Pixel>;

  static constexpr Stack region_stack{shape.block_tiles, shape.region_rows(), shape.region_cols(),
                                      shape.region_pitch(), shape.regions_apart()};
  static constexpr Stack template_stack{shape.block_templates(), shape.template_rows,
                                        shape.template_cols, shape.template_pitch(),
                                        shape.templates_apart()};

  TILEWISE_DEVICE static Pixel* region(int tile) {
    return shared_at<Pixel>(0) + tile * region_stack.item_pitch;
  }
  TILEWISE_DEVICE static int template_of(int tile) { return shape.one_template != 0 ? 0 : tile; }
  TILEWISE_DEVICE static Pixel* pattern(int index) {
    return shared_at<Pixel>(shape.templates_start()) + index * template_stack.item_pitch;
  }
  TILEWISE_DEVICE static Sum* sums(int thread) {
    return shared_at<Sum>(0) + thread * shape.sums_pitch();
  }
};

}  // namespace tilewise::device
