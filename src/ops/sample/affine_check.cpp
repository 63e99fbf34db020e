#include "ops/sample/affine_check.hpp"

#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "core/matrices.hpp"
#include "core/portable/perspective.hpp"

namespace tilewise::ops {
namespace {

using portable::Projective;

Projective transposed(const Projective& matrix) {
  const auto& [x, y] = matrix.affine;
  return {{{x.per_x, y.per_x, matrix.last.per_x}, {x.per_y, y.per_y, matrix.last.per_y}},
          {x.constant, y.constant, matrix.last.constant}};
}

void check(const Projective& matrix, Size size, int axes) {
  if (matrix.is_affine(xy_of(size)) || !is_invertible(matrix)) return;
  const auto [g, h, i] = matrix.last;
  const std::string_view remedy =
      transposed(matrix).is_affine(xy_of(size)) ? "its transpose is; pass matrices.swapaxes(-1, -2)"
      : g == 0 && h == 0 ? "a multiple of it is; divide it by its last element"
                         : "a homography; pass it to warp_perspective";
  // MATLAB's matrices have been moved to other coordinates by now, which hides their transposes.
  throw Error(
      Error::Kind::value,
      fmt::format("matrices has one whose last row is ({:.6g}, {:.6g}, {:.6g}). It is not "
                  "affine, but {}",
                  g, h, i, remedy),
      fmt::format(
          "matrices has one whose last row is not [0 0 1]. If it is transposed, as affine2d's T "
          "is, pass permute(matrices, [2 1{}]). For a homography, call warp_perspective",
          axes > 3 ? fmt::format(" 3:{}", axes) : " 3"));
}

void check_from(const Input& matrices, int axis, std::int64_t offset, Size size) {
  if (axis == matrices.batch_axes) return check(read_matrix(matrices.item, offset), size, axis + 2);
  const std::int64_t stride = matrices.view->strides[axis];
  const std::int64_t extent = matrices.view->shape[axis];
  for (std::int64_t i = 0; i < extent && (i == 0 || stride != 0); ++i) {
    if (i % 1024 == 1) stop_if_interrupted();
    check_from(matrices, axis + 1, offset + i * stride, size);
  }
}

}  // namespace

void check_affine(const Input& matrices, Size size) {
  if (matrices.item.rows == 3 && matrices.item.on_host) check_from(matrices, 0, 0, size);
}

}  // namespace tilewise::ops
