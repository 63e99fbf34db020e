// What both back ends need to know of a picture's colours and labels.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/problem.hpp"

namespace tilewise {

// Whether each row of so many interleaved colours is one run of memory.
inline bool has_flat_rows(const Operand& images, std::int64_t channels) {
  return (images.cols == 1 || images.col_stride == channels) &&
         (channels == 1 || images.plane_stride == 1);
}

// Those runs as rows of one plane.
inline Operand flat_rows(Operand images, std::int64_t channels) {
  images.cols *= channels;
  if (images.rows == 1) images.row_stride = images.cols;
  images.planes = images.col_stride = 1;
  return images;
}

// A batch as items that each have so many planes to sample at the same positions.
struct Colours {
  Batch items;
  std::int64_t count = 1;
  std::int64_t pixel_step = 1;  // In the result.
  std::int64_t colour_step = 1;
};

// The result's channels, or else a last batch axis along which the coordinates stay. That then
// becomes the planes of the images.
template <class Problem>
Colours find_colours(Problem& problem, const Operand& coordinates) {
  const Batch& batch = problem.batch;
  const Result& result = problem.result;
  const int last = batch.rank - 1;
  if (result.channels > 1 || last < 0 || coordinates.batch_strides[last] != 0) {
    return {batch, result.channels, result.channels, 1};
  }
  for (Operand* images : {&problem.images, &problem.spline.coefficients}) {
    images->planes = batch.extents[last];
    images->plane_stride = images->batch_strides[last];
  }
  return {{.rank = last, .extents = batch.extents}, batch.extents[last], 1, result.item_size()};
}

template <class T>
double bits_of_label(double value) {
  using Range = std::numeric_limits<T>;
  const double whole = std::isnan(value) ? 0 : std::nearbyint(value);
  return std::bit_cast<double>(whole <= static_cast<double>(Range::min()) ? Range::min()
                               : whole >= static_cast<double>(Range::max())
                                   ? Range::max()
                                   : static_cast<T>(whole));
}

// `nearest` only selects, so integers of 64 bits may pass for doubles. Returns whether they now do.
// A point that would give NaN must then give 0.
template <class Problem>
bool disguise_labels(Problem& problem) {
  if (!is_integer(problem.real)) return false;
  double& fill = problem.extension.fill;
  fill = problem.real == DType::int64 ? bits_of_label<std::int64_t>(fill)
                                      : bits_of_label<std::uint64_t>(fill);
  problem.images.dtype = problem.result.dtype = problem.real = DType::float64;
  return true;
}

}  // namespace tilewise
