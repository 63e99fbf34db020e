// One of the steps of core/portable that a team takes, a block an item.
#pragma once

#include "core/portable/motion/fit.hpp"
#include "cuda/motion/line_transform.cuh"
#include "cuda/motion/team.cuh"

using namespace tilewise;
using namespace tilewise::device;
namespace portable = tilewise::portable;

constexpr TeamShape shape = TILEWISE_CONSTANTS;

// In the order of TeamProblem's variant.
using Step = Pick<shape.step, portable::Expose, portable::Survey, portable::FitOf<2>,
                  portable::FitOf<6>, portable::Score, portable::Draft>::Type;

template <int threads>
struct Block : Team<threads> {
  // Neighbouring lanes share a cell, so that their loads coalesce.
  template <bool may_turn>
  TILEWISE_DEVICE static void tally_cells(const portable::CellReader& reader,
                                          const portable::CellGrid& grid,
                                          portable::CellMatch* matches) {
    using Reader = portable::CellReader;
    constexpr int width = 2;  // On an H100, 1 and 4 are slower.
    constexpr int lanes = portable::cell_side / width;
    const int cells = grid.cells();
    TILEWISE_UNROLL_BY(1)
    for (int i = thread_index(); i < round_up(cells * lanes, warp_size); i += threads) {
      const auto [cell, lane] = divide<lanes>(i);
      float sums[Reader::terms] = {};
      reader.read<may_turn, width>(grid.corner(smaller(cell, cells - 1)), lane * width, sums);
      TILEWISE_UNROLL
      for (float& sum : sums) sum = sum_over_lanes<lanes>(sum);
      if (lane == 0 && cell < cells) matches[cell].tally = Reader::tally(sums);
    }
  }

  TILEWISE_DEVICE static void correlate(float* line, float* others, int count, Long length) {
    const LineTransform<threads> transform(length);
    transform.run(line, nullptr);
    for (int i = 0; i < count; ++i) transform.run(others + i * length, line);
  }
};

TILEWISE_KERNEL(shape.bounds.threads, 1)
team_step(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  wait_for_previous_kernel();
  portable::apply<TypeOf<shape.real>>(step, Block<shape.bounds.threads>{}, block_index());
}
