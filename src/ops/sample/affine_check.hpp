#pragma once

#include "ops/call/inputs.hpp"

namespace tilewise::ops {

// Throws for a 3 x 3 matrix on the host that is not affine on an image of this size. Those that are
// not finite or singular pass, and give NaN as they do on a GPU. It reads every matrix, so it
// comes once a Call lives, which can be interrupted.
void check_affine(const Input& matrices, Size size);

}  // namespace tilewise::ops
