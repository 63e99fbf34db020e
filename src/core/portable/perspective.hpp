// Homographies as the kernels use them: in float64, and all NaN if they are unusable.
#pragma once

#include "core/portable/affine.hpp"

namespace tilewise::portable {

// False also for a matrix that is not finite, or whose determinant is all rounding.
inline bool is_invertible(const Projective& matrix) {
  const auto [a, b, c] = matrix.affine.x;
  const auto [d, e, f] = matrix.affine.y;
  const auto [g, h, i] = matrix.last;
  const double terms[] = {a * e * i, b * f * g, c * d * h, -c * e * g, -b * d * i, -a * f * h};
  double sum = 0;
  double size = 0;
  for (const double term : terms) {
    sum += term;
    size += fabs(term);
  }
  return fabs(sum) > 0x1p-49 * size;
}

// The same homography, with its largest element near 1 so that products stay in range.
inline Projective normalised(const Projective& matrix) {
  const auto size = [](const AffineRow& row) {
    return fabs(row.per_x) + fabs(row.per_y) + fabs(row.constant);
  };
  const double total = size(matrix.affine.x) + size(matrix.affine.y) + size(matrix.last);
  const double scale = total * 0 == 0 ? scalbn(1.0, -ilogb(max(total, 0x1p-1000))) : nan("");
  const auto scaled = [scale](const AffineRow& row) {
    return AffineRow{row.per_x * scale, row.per_y * scale, row.constant * scale};
  };
  return {{scaled(matrix.affine.x), scaled(matrix.affine.y)}, scaled(matrix.last)};
}

// A multiple of the inverse, which is the same homography.
inline Projective adjugate(const Projective& matrix) {
  const auto [a, b, c] = matrix.affine.x;
  const auto [d, e, f] = matrix.affine.y;
  const auto [g, h, i] = matrix.last;
  return {{{determinant(e, f, h, i), determinant(c, b, i, h), determinant(b, c, e, f)},
           {determinant(f, d, i, g), determinant(a, c, g, i), determinant(c, a, f, d)}},
          {determinant(d, e, g, h), determinant(b, a, h, g), determinant(a, b, d, e)}};
}

// The positions that `warp_perspective` samples, raised by a `nudge` as those of a Warp are.
struct Perspective {
  Projective matrix;
  double nudge;
  double horizon;  // A divisor this small may be all rounding, and stands for 0.

  // With `invert`, the matrix leads from the image to the result. The sizes are of whole ones.
  static Perspective of(const Projective& given, bool invert, const Xy<int>& image,
                        const Xy<int>& size) {
    Projective matrix = normalised(given);
    if (invert) {
      const bool is_usable = is_invertible(matrix);
      matrix = adjugate(matrix);
      if (!is_usable) matrix.last.constant = nan("");
    }
    const auto [per_x, per_y, constant] = matrix.last;
    const double side = max(max(image.x, image.y), max(size.x, size.y));
    // 256 roundings of the largest position, since the divisor's terms may cancel.
    return {matrix, scalbn(1.0, ilogb(min(0x1p20, side)) - 44),
            0x1p-50 * (fabs(per_x) * size.x + fabs(per_y) * size.y + fabs(constant))};
  }

  [[nodiscard]] bool is_at_infinity(double col, double row) const {
    return fabs(matrix.last.at(col, row)) <= horizon;
  }

  [[nodiscard]] Xy<double> at(double col, double row) const {
    const double scale = 1 / matrix.last.at(col, row);
    const Xy<double> product = matrix.affine.at(col, row);
    return {fma(product.x, scale, nudge), fma(product.y, scale, nudge)};
  }
};

}  // namespace tilewise::portable
