// The gradient by the images of an affine warp, a thread a pixel.
//
// The samples that read a place of the extended image lie in a small parallelogram, so the thread
// tries all of the rectangle around that, for each place where its pixel stands.
#pragma once

#include "cuda/adjoint/samples.cuh"

namespace tilewise::device {

// The whole numbers within `reach` of `centre`, among the first `size`.
struct Range {
  int first = 0;
  int end = 0;

  TILEWISE_DEVICE Range(double centre, double reach, int size) {
    if (!(centre + reach >= 0 && centre - reach < size)) return;
    round_down(centre - reach, first);
    round_down(centre + reach, end);
    first = larger(first + 1, 0);
    end = smaller(end + 1, size);
  }
};

// The places along one axis of the extended image that the samples may read.
struct Reached {
  int first = 0;
  int end = 0;
  bool is_too_long = false;

  TILEWISE_DEVICE Reached(const portable::AffineRow& row, int size,
                          const ScatterSamplesArguments& arguments) {
    if (has_fill(shape.boundary)) return;
    const double along = row.per_x * (arguments.sample_cols.value - 1);
    const double down = row.per_y * (arguments.sample_rows.value - 1);
    const double start = row.constant - arguments.sampled.origin;
    const double least = start + smaller(along, 0.0) + smaller(down, 0.0) - taps / 2;
    const double most = start + larger(along, 0.0) + larger(down, 0.0) + taps / 2 + 1;
    const double beyond = larger(smaller(most, 0.0) - least, most - larger(least, 1.0 * size));
    const bool are_few = shape.boundary == boundaries::nearest
                             ? beyond <= ScatterSamplesArguments::most_edge_places
                             : most - least <= 1.0 * ScatterSamplesArguments::most_copies * size;
    is_too_long = !(are_few && fabs(least) < 0x1p28 && fabs(most) < 0x1p28 && size < 1 << 28);
    if (is_too_long) return;
    round_down(least, first);
    round_down(most, end);
  }
};

class Candidates {
 public:
  TILEWISE_DEVICE Candidates(const ScatterSamplesArguments& arguments,
                             const portable::Mapping& mapping)
      : arguments_(arguments),
        mapping_(mapping),
        reach_{taps / 2 * size_of(mapping.back.x), taps / 2 * size_of(mapping.back.y)},
        per_x_{static_cast<Real>(mapping.matrix.x.per_x),
               static_cast<Real>(mapping.matrix.y.per_x)},
        per_y_{static_cast<Real>(mapping.matrix.x.per_y),
               static_cast<Real>(mapping.matrix.y.per_y)} {}

  // A singular matrix has no inverse, and steps across a thin parallelogram would lose digits.
  TILEWISE_DEVICE bool are_too_many() const {
    const double step = size_of(mapping_.matrix.x) + size_of(mapping_.matrix.y);
    return !(4 * reach_.x * reach_.y <= ScatterSamplesArguments::most_candidates &&
             step * (reach_.x + reach_.y) <= 64 * taps);
  }

  // Adds the samples that read a place.
  TILEWISE_DEVICE void gather(int x, int y, Gathered& sums) const {
    const int origin = arguments_.sampled.origin;
    const Xy<double> place{static_cast<double>(x + origin), static_cast<double>(y + origin)};
    const Xy<double> centre = mapping_.back.at(place.x, place.y);
    const Range cols(centre.x, reach_.x, arguments_.sample_cols.value);
    const Range rows(centre.y, reach_.y, arguments_.sample_rows.value);
    const Xy<double> corner = mapping_.matrix.at(cols.first, rows.first) - mapping_.nudge - place;
    const Xy<Real> start{static_cast<Real>(corner.x), static_cast<Real>(corner.y)};
    constexpr int at_once = 3;
    TILEWISE_UNROLL_BY(1)
    for (int col = cols.first; col < cols.end; col += at_once) {
      const Xy<Real> top = start + per_x_ * static_cast<Real>(col - cols.first);
      Real down = 0;
      TILEWISE_UNROLL_BY(1)
      for (int row = rows.first; row < rows.end; ++row, ++down) {
        TILEWISE_UNROLL
        for (int j = 0; j < at_once; ++j) {
          const Xy<Real> offset = top + per_y_ * down + per_x_ * static_cast<Real>(j);
          const Real weight = col + j < cols.end ? weight_at(offset.x) * weight_at(offset.y) : 0;
          sums.add(weight, col + j, row);
        }
      }
    }
  }

 private:
  TILEWISE_DEVICE static double size_of(const portable::AffineRow& row) {
    return fabs(row.per_x) + fabs(row.per_y);
  }

  const ScatterSamplesArguments& arguments_;
  const portable::Mapping& mapping_;
  Xy<double> reach_;
  Xy<Real> per_x_;
  Xy<Real> per_y_;
};

TILEWISE_DEVICE void gather_pixels(const ScatterSamplesArguments& arguments) {
  const Place place(arguments.tiles);
  const auto [field, group] = divide(place.owner, arguments.groups);
  const portable::Mapping& mapping = Positions(arguments.coordinates, field).mapping();
  const Xy<int> size = arguments.sampled.size;
  const Candidates candidates(arguments, mapping);
  const Reached cols(mapping.matrix.x, size.x, arguments);
  const Reached rows(mapping.matrix.y, size.y, arguments);
  if (!isnan(mapping.matrix.x.per_x) &&
      (candidates.are_too_many() || cols.is_too_long || rows.is_too_long)) {
    *arguments.is_crowded = 1;
    return;
  }

  constexpr Boundary boundary = boundary_of(shape.boundary);
  Gathered sums(arguments, field, group);
  TILEWISE_UNROLL_BY(1)
  for (int round = 0; round < shape.rounds; ++round) {
    const int y = place.y + round * Place::round_rows;
    if (place.x >= size.x || y >= size.y) return;
    portable::for_each_place(y, size.y, boundary, rows.first, rows.end, [&](int row) {
      portable::for_each_place(place.x, size.x, boundary, cols.first, cols.end,
                               [&](int col) { candidates.gather(col, row, sums); });
      if constexpr (!has_fill(shape.boundary)) sums.close_part();
    });
    sums.store(place.x, y);
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(SamplesShape::threads, shape.resident_blocks)
gather_affine(TILEWISE_PARAMETER ScatterSamplesArguments arguments,
              TILEWISE_PARAMETER HostBytes<0>) {
  gather_pixels(arguments);
}
