// Fits `align`'s motions, a block an item.
#pragma once

#include "core/portable/fit.hpp"
#include "cuda/motion/team.cuh"

using namespace tilewise;
using namespace tilewise::device;

constexpr FitShape shape = TILEWISE_CONSTANTS;

TILEWISE_KERNEL(shape.bounds.threads, 1)
fit_motions(TILEWISE_PARAMETER tilewise::portable::Fit fit, TILEWISE_PARAMETER HostBytes<0>) {
  tilewise::portable::fit_motion<TypeOf<shape.real>>(Team<shape.bounds.threads>{}, fit,
                                                     block_index());
}
