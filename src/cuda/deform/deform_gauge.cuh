// deform::TakeGauge, a block a frame and a thread a sample.
#pragma once

#include "cuda/deform/tile.cuh"
#include "cuda/motion/team.cuh"

TILEWISE_KERNEL(Step::samples, 1)
deform_gauge(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  take_turn();
  deform::apply<TypeOf<shape.real>>(step, Team<Step::samples>{}, block_index());
}
