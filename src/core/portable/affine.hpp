// Affine matrices as the kernels use them: in float64, and all NaN if they are unusable. Both
// devices compute a position with the same operations, from the pixel's place in the whole result.
#pragma once

#include "core/portable/arithmetic.hpp"

namespace tilewise::portable {

// a d - b c with the second product's rounding undone (Kahan), so accurate even where it cancels.
inline double determinant(double a, double b, double c, double d) {
  const double rounded = b * c;
  return fma(a, d, -rounded) + fma(-b, c, rounded);
}

// The same, but 0 if the rounding of the four entries can account for all of it: the rows
// (0.1, 0.3) and (0.3, 0.9) are parallel, though not in binary.
inline double significant_determinant(double a, double b, double c, double d) {
  const double value = determinant(a, b, c, d);
  return fabs(value) < 0x1p-51 * fabs(b * c) ? 0 : value;
}

struct AffineRow {
  double per_x;
  double per_y;
  double constant;

  [[nodiscard]] double at(double x, double y) const {
    return fma(per_y, y, fma(per_x, x, constant));
  }
};

struct alignas(16) Affine {
  AffineRow x;
  AffineRow y;

  [[nodiscard]] Xy<double> at(double col, double row) const {
    return {x.at(col, row), y.at(col, row)};
  }

  [[nodiscard]] bool is_finite() const {
    return x.per_x * 0 + x.per_y * 0 + x.constant * 0 + y.per_x * 0 + y.per_y * 0 +
               y.constant * 0 ==
           0;
  }

  [[nodiscard]] Affine or_nan(bool is_usable) const {
    const AffineRow none{nan(""), nan(""), nan("")};
    return is_usable && is_finite() ? *this : Affine{none, none};
  }

  [[nodiscard]] Affine inverse() const {
    const auto [a, b, e] = x;
    const auto [c, d, f] = y;
    const double scale = significant_determinant(a, b, c, d);
    return Affine{{d / scale, -b / scale, determinant(b, e, d, f) / scale},
                  {-c / scale, a / scale, determinant(e, a, f, c) / scale}}
        .or_nan(true);
  }
};

// A 2 x 3 or 3 x 3 matrix as it was given.
struct Projective {
  Affine affine;
  AffineRow last;

  template <class Element>
  static Projective read(int rows, const Element& element) {
    const auto row = [&](int i) { return AffineRow{element(i, 0), element(i, 1), element(i, 2)}; };
    return {{row(0), row(1)}, rows == 3 ? row(2) : AffineRow{0, 0, 1}};
  }

  // Whether ignoring the last row moves no pixel of an image by 1e-4. A fitted matrix has rounding
  // errors there. The move is about quadratic in the pixel, so a few of them find its peak.
  [[nodiscard]] bool is_affine(const Xy<int>& size) const {
    if (last.per_x == 0 && last.per_y == 0 && last.constant == 1) return true;
    constexpr int steps = 8;
    for (int i = 0; i < (steps + 1) * (steps + 1); ++i) {
      const int row = i / (steps + 1);
      const double x = (size.x - 1.0) / steps * (i % (steps + 1));
      const double y = (size.y - 1.0) / steps * row;
      const double weight = last.at(x, y);
      const double allowed = 1e-4 * weight;
      if (!(affine.at(x, y).squared() * (weight - 1) * (weight - 1) < allowed * allowed))
        return false;
    }
    return true;
  }
};

// Where a result lies in the whole one, of which it may be a band.
struct Band {
  Xy<int> first;
  Xy<int> whole;  // Its size.
};

// The positions that a warp samples. Rounding may leave one that is whole, or half way between two
// pixels, on either side of that. So all are raised by a `nudge` beyond their rounding error:
// floors are then those of exact arithmetic, and a fraction of at most two nudges stands for none.
struct Warp {
  Affine matrix;
  Xy<double> nudge;

  // With `invert`, the matrix leads from the image to the result. The sizes are of whole ones.
  static Warp of(const Projective& given, bool invert, const Xy<int>& image, const Xy<int>& size) {
    Affine matrix = given.affine.or_nan(given.is_affine(invert ? image : size));
    if (invert) matrix = matrix.inverse();
    const auto raise = [&size](AffineRow& row) {
      const double terms = fabs(row.per_x) * size.x + fabs(row.per_y) * size.y + fabs(row.constant);
      // At least 16 roundings of the terms, of which inverting and applying take 9. As a power of
      // two it keeps exact positions exact. Beyond 2^24 pixels it stops growing, or float32 would
      // show it.
      const double nudge = scalbn(1.0, ilogb(min(0x1p24, terms + 1)) - 48);
      // With no digit beyond a position's last, a translation has one fraction for all pixels.
      if (terms < 0x1p24) row.constant = rint(row.constant * (16 / nudge)) * (nudge / 16);
      row.constant += nudge;
      return nudge;
    };
    const Xy<double> nudge{raise(matrix.x), raise(matrix.y)};
    return {matrix, nudge};
  }
};

}  // namespace tilewise::portable
