// Finds the peaks of score maps that were too large to stay on the chip, a block a map.
#pragma once

#include "cuda/motion/team.cuh"

using namespace tilewise;
using namespace tilewise::device;

constexpr LocateMapsShape shape = TILEWISE_CONSTANTS;

TILEWISE_KERNEL(shape.bounds.threads, 1)
locate_maps(TILEWISE_PARAMETER LocateArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  using Real = TypeOf<shape.real>;
  const Reader<shape.regions> regions(arguments.regions);
  const Reader<shape.templates> templates(arguments.templates);
  const int item = block_index();
  Real* scores = static_cast<Real*>(arguments.scores) +
                 Long{item} * arguments.search.rows * arguments.search.cols;
  tilewise::portable::PeakFinder(Team<shape.bounds.threads>{}, arguments.search, scores,
                                 pixels_of<Real>(regions, item), pixels_of<Real>(templates, item))
      .report(arguments.findings, item);
}
