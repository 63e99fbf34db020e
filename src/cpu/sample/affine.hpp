// Affine matrices as the kernels use them: in float64, and all NaN if they are unusable.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace tilewise::cpu {

// One row of a matrix: per_x * x + per_y * y + constant.
struct Linear {
  double per_x;
  double per_y;
  double constant;
};

struct Affine {
  Linear x;
  Linear y;
};

// NaN unless the matrix is finite, and any third row is (0, 0, 1).
Affine read_affine(const Batch& batch, const Operand& matrices, std::int64_t item);

inline bool is_translation(const Affine& matrix) {
  return matrix.x.per_x == 1 && matrix.x.per_y == 0 && matrix.y.per_x == 0 && matrix.y.per_y == 1;
}

// NaN if the matrix is singular.
Affine inverse(const Affine& matrix);

}  // namespace tilewise::cpu
