// A correlation whose result has interleaved colours or a narrow type.
#pragma once

#include "core/problem.hpp"

namespace tilewise {

// As a CorrelateProblem, or with `is_factored` as a SeparableProblem whose factors are the masks.
// Each colour meets its own plane of those. A row has fewer than 2^30 elements.
struct PictureFilterProblem {
  Batch batch;
  Operand images;
  Operand masks;
  Result result;
  DType real = DType::float32;
  Size window;
  Padding padding;
  Extension extension;
  bool is_factored = false;
  std::int64_t divisor = 1;  // Of each sum, if the masks are factors.

  [[nodiscard]] bool colours_share_masks() const {
    return result.channels == 1 || masks.plane_stride == 0;
  }
};

}  // namespace tilewise
