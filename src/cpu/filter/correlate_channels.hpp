#pragma once

#include "core/picture/filter.hpp"

namespace tilewise::cpu {

// For at least a vector of channels, whose masks are whole and need one running sum.
void correlate_channels(const PictureFilterProblem& problem);

}  // namespace tilewise::cpu
