// Where samples are taken: affine matrices, and stored points.
#pragma once

#include "core/portable/determinant.hpp"
#include "cuda/device/indexing.cuh"
#include "cuda/sample/parameters.hpp"

namespace tilewise::device {

template <class T>
struct Point {
  T x;
  T y;
};

// Positions stay in float64 until they are split into a pixel and a fraction, so they are as
// accurate at the far corner of a large image as at its origin.
struct alignas(16) Matrix {
  double xx, xy, x0;
  double yx, yy, y0;

  TILEWISE_DEVICE Point<double> times(double x, double y) const {
    return {fma(xy, y, fma(xx, x, x0)), fma(yy, y, fma(yx, x, y0))};
  }

  TILEWISE_DEVICE bool is_finite() const {
    return xx * 0 + xy * 0 + x0 * 0 + yx * 0 + yy * 0 + y0 * 0 == 0;
  }
};
static_assert(sizeof(Matrix) == matrix_bytes);

// A singular matrix gives one that is not finite.
TILEWISE_DEVICE Matrix inverse(const Matrix& m) {
  using portable::determinant;
  const double scale = portable::significant_determinant(m.xx, m.xy, m.yx, m.yy);
  return {m.yy / scale,  -m.xy / scale, determinant(m.xy, m.x0, m.yy, m.y0) / scale,
          -m.yx / scale, m.xx / scale,  determinant(m.x0, m.xx, m.y0, m.yx) / scale};
}

// Gives all NaN for a matrix that is unusable.
template <int rows, bool invert, Access access>
TILEWISE_DEVICE Matrix read_matrix(const Reader<access>& reader, int item) {
  const auto* first = reader.item(item);
  const auto at = [&](int row, int col) { return convert<double>(first[reader.offset(row, col)]); };
  Matrix matrix{at(0, 0), at(0, 1), at(0, 2), at(1, 0), at(1, 1), at(1, 2)};
  bool usable = matrix.is_finite();
  if constexpr (rows == 3) usable &= (at(2, 0) == 0) & (at(2, 1) == 0) & (at(2, 2) == 1);
  if constexpr (invert) {
    matrix = inverse(matrix);
    usable &= matrix.is_finite();
  }
  const auto nan = not_a_number<double>();
  return usable ? matrix : Matrix{nan, nan, nan, nan, nan, nan};
}

// Stored points need float64 only if they or the result have it.
template <auto shape>
using PointCoordinate =
    Either<shape.real == types::float32 &&
               (shape.coordinates.type == types::float32 || bytes_of(shape.coordinates.type) <= 2),
           float, double>;

template <class Coordinate, int origin, Access access>
TILEWISE_DEVICE Point<Coordinate> read_point(const Reader<access>& reader,
                                             const TypeOf<access.type>* x) {
  if constexpr (access.width == 2) {
    const Pack<Coordinate, 2> both = convert_pack<Coordinate>(load_pack<2>(x));
    return {both.values[0] - origin, both.values[1] - origin};
  } else {
    return {convert<Coordinate>(*x) - origin,
            convert<Coordinate>(x[reader.plane_stride()]) - origin};
  }
}

}  // namespace tilewise::device
