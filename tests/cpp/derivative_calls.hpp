// Calls of derivatives, for tests that record their plans.
#pragma once

#include "recorded_plans.hpp"
#include "tilewise/adjoint.hpp"

namespace tilewise::cuda {

// They reach every kernel that only derivatives have.
inline Array differentiate() {
  const View images = imaginary({4, 3, 56, 56});
  adjoint::correlate_masks(images, images, {3, 7, 7}, {Mode::same});
  adjoint::remap_images(images, images.shape, imaginary({4, 1, 56, 56, 2}));
  adjoint::warp_affine_images(images, images.shape, imaginary({4, 1, 2, 3}));
  return adjoint::warp_affine_matrices(images, images, imaginary({4, 1, 2, 3}));
}

}  // namespace tilewise::cuda
