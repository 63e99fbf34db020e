// The gradient by the images of an affine warp with a constant boundary, a thread a pixel.
//
// The samples that read a pixel lie in a small parallelogram, so the thread tries each place of the
// rectangle around that.
#pragma once

#include "cuda/adjoint/samples.cuh"

namespace tilewise::device {

// Of a pixel that lies so far from a sample.
TILEWISE_DEVICE Real weight_at(Real offset) {
  const Real distance = fabs(offset);
  if constexpr (taps == 2) {
    return saturated(1 - distance);
  } else {
    portable::AxisTaps<Real, taps> near;
    near.weigh(distance < 1 ? distance : distance - 1, is_spline);
    return distance < 1 ? near.weights[taps / 2 - 1] : distance < 2 ? near.weights[0] : 0;
  }
}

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

TILEWISE_DEVICE void gather_pixels(const ScatterSamplesArguments& arguments) {
  const Place place(arguments.tiles);
  const auto [field, group] = divide(place.owner, arguments.groups);
  const portable::Mapping& mapping = Positions(arguments.coordinates, field).mapping();
  const portable::Affine matrix = mapping.matrix;
  const portable::Affine back = mapping.back;
  const Xy<double> reach{taps / 2 * (fabs(back.x.per_x) + fabs(back.x.per_y)),
                         taps / 2 * (fabs(back.y.per_x) + fabs(back.y.per_y))};
  // A singular matrix has no inverse. Far positions would not fit the ints and fractions below.
  const double size =
      fabs(matrix.x.per_x) + fabs(matrix.x.per_y) + fabs(matrix.y.per_x) + fabs(matrix.y.per_y);
  const double candidates = (2 * reach.x + 1) * (2 * reach.y + 1);
  if (matrix.is_finite() && !(candidates <= ScatterSamplesArguments::most_candidates &&
                              size * (reach.x + reach.y) <= 64 * taps)) {
    *arguments.is_crowded = 1;
    return;
  }

  const portable::Sampled& image = arguments.sampled;
  const Xy<Real> per_x{static_cast<Real>(matrix.x.per_x), static_cast<Real>(matrix.y.per_x)};
  const Xy<Real> per_y{static_cast<Real>(matrix.x.per_y), static_cast<Real>(matrix.y.per_y)};
  const Xy<double> nudge = mapping.nudge;
  Gathered sums(arguments, field, group);
  TILEWISE_UNROLL_BY(1)
  for (int round = 0; round < shape.rounds; ++round) {
    const int y = place.y + round * Place::round_rows;
    if (place.x >= image.size.x || y >= image.size.y) return;
    const Xy<double> pixel{static_cast<double>(place.x + image.origin),
                           static_cast<double>(y + image.origin)};
    const Xy<double> centre = back.at(pixel.x, pixel.y);
    const Range cols(centre.x, reach.x, arguments.sample_cols.value);
    const Range rows(centre.y, reach.y, arguments.sample_rows.value);
    const Xy<double> corner = matrix.at(cols.first, rows.first) - nudge - pixel;
    const Xy<Real> start{static_cast<Real>(corner.x), static_cast<Real>(corner.y)};
    constexpr int at_once = 3;
    TILEWISE_UNROLL_BY(1)
    for (int col = cols.first; col < cols.end; col += at_once) {
      const Xy<Real> top = start + per_x * static_cast<Real>(col - cols.first);
      Real down = 0;
      TILEWISE_UNROLL_BY(1)
      for (int row = rows.first; row < rows.end; ++row, ++down) {
        TILEWISE_UNROLL
        for (int j = 0; j < at_once; ++j) {
          const Xy<Real> offset = top + per_y * down + per_x * static_cast<Real>(j);
          sums.add(col + j < cols.end ? weight_at(offset.x) * weight_at(offset.y) : 0, col + j,
                   row);
        }
      }
    }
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
