// Where a block of match keeps its tiles in shared memory.
#pragma once

#include "load_stack.cuh"
#include "metrics.cuh"

namespace tilewise::device {

template <MatchTilesShape shape>
struct TileMemory {
  using Real = TypeOf<shape.real>;

  static constexpr Stack region_stack{shape.block_tiles, shape.region_rows(), shape.region_cols(),
                                      shape.region_pitch(),
                                      shape.region_rows() * shape.region_pitch()};
  static constexpr Stack template_stack{shape.block_templates(), shape.template_rows,
                                        shape.template_cols, shape.template_pitch(),
                                        shape.template_rows * shape.template_pitch()};

  struct alignas(16) CentredTemplate {
    Real residue;  // The small sum that rounding leaves.
    Real spread;
  };

  TILEWISE_DEVICE static Real* region(int tile) {
    return shared_at<Real>(0) + tile * region_stack.item_pitch;
  }
  TILEWISE_DEVICE static int template_of(int tile) { return shape.one_template != 0 ? 0 : tile; }
  TILEWISE_DEVICE static Real* pattern(int index) {
    return shared_at<Real>(shape.templates_start()) + index * template_stack.item_pitch;
  }
  TILEWISE_DEVICE static Moments* window_moments(int row) {
    return shared_at<Moments>(shape.window_moments_start()) + row * shape.moments_pitch();
  }
  TILEWISE_DEVICE static CentredTemplate* centred_templates() {
    return shared_at<CentredTemplate>(shape.template_moments_start());
  }
  TILEWISE_DEVICE static Real* scores() { return shared_at<Real>(shape.scores_start()); }
};

}  // namespace tilewise::device
