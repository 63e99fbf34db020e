#pragma once

#include "core/picture/resize.hpp"

namespace tilewise::cpu {

// For `nearest` to the images' own type, whose bits stay as they are.
void copy_nearest(const ResizeProblem& problem);

}  // namespace tilewise::cpu
