// Where samples are taken: affine matrices, and stored points.
#pragma once

#include "core/portable/affine.hpp"
#include "cuda/device/indexing.cuh"
#include "cuda/sample/parameters.hpp"

namespace tilewise::device {

template <class T>
using Point = portable::Xy<T>;
using portable::Affine;
using portable::Warp;

template <int rows, Access access>
TILEWISE_DEVICE portable::Projective read_matrix(const Reader<access>& reader, int item) {
  const auto* first = reader.item(item);
  return portable::Projective::read(
      rows, [&](int row, int col) { return convert<double>(first[reader.offset(row, col)]); });
}

// Positions stay in float64 until they are split into a pixel and a fraction, so they are as
// accurate at the far corner of a large image as at its origin.
template <auto shape>
TILEWISE_DEVICE Warp read_warp(const SampleArguments& arguments, const void* host_bytes, int item) {
  const Reader<shape.coordinates> reader(arguments.coordinates, host_bytes);
  return Warp::of(read_matrix<shape.matrix_rows>(reader, item), shape.invert != 0,
                  {arguments.cols, arguments.rows}, arguments.band.whole);
}

// A position that a Warp has raised, and by how much.
struct NudgedPoint : Point<double> {
  Point<double> nudge;
};

// Of a nudge, which is a power of two. Short of registers, the compiler would repeat a conversion
// for every few pixels, and that unit is the busiest.
TILEWISE_DEVICE float twice(double nudge) {
  return float_from_bits((high_bits_of(nudge) << 3) - ((1023U - 128) << 23));
}

TILEWISE_DEVICE NudgedPoint position_of(const Warp& warp, double x, double y) {
  return {warp.matrix.at(x, y), warp.nudge};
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
