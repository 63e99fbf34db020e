// One of the steps of core/portable that a team takes, a block an item.
#pragma once

#include "core/portable/motion/fit.hpp"
#include "cuda/motion/team.cuh"

using namespace tilewise;
using namespace tilewise::device;
namespace portable = tilewise::portable;

constexpr TeamShape shape = TILEWISE_CONSTANTS;

// In the order of TeamProblem's variant.
using Step = Pick<shape.step, portable::Expose, portable::CutSurvey, portable::ReadSurvey,
                  portable::Fit, portable::Score>::Type;

TILEWISE_KERNEL(shape.bounds.threads, 1)
team_step(TILEWISE_PARAMETER Step step, TILEWISE_PARAMETER HostBytes<0>) {
  portable::apply<TypeOf<shape.real>>(step, Team<shape.bounds.threads>{}, block_index());
}
