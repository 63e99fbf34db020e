// The slopes of images at their samples, for the gradient by positions and for the tangent.
//
// A thread finds the taps of a sample once, and walks through the images that share it. For a
// matrix, it does so for several samples of a column, and its block adds up their moments.
#pragma once

#include "cuda/adjoint/samples.cuh"
#include "cuda/device/sums.cuh"

namespace tilewise::device {

// The taps of one sample in any image.
class Slopes {
 public:
  TILEWISE_DEVICE Slopes(const SlopesArguments& arguments, const portable::Sample& sample)
      : fill_(static_cast<Real>(arguments.fill)) {
    const Reader<shape.images> images(arguments.images);
    is_number_ = find_taps(sample, arguments.sampled, taps_);
    TILEWISE_UNROLL
    for (int i = 0; i < taps; ++i) {
      rows_[i] = images.offset(taps_.y.pixels[i], 0);
      cols_[i] = images.offset(0, taps_.x.pixels[i]);
    }
  }

  TILEWISE_DEVICE bool is_number() const { return is_number_; }

  TILEWISE_DEVICE Xy<Real> of(const TypeOf<shape.images.type>* image) const {
    return taps_.slopes([&](int i, int j) {
      if constexpr (has_fill(shape.boundary)) {
        // Pixels that are inside lie side by side, which spares their addresses.
        constexpr bool are_adjacent = shape.images.layout != layouts::strided;
        const Long offset = rows_[i] + (are_adjacent ? taps_.x.first + Long{j} : cols_[j]);
        return taps_.is_inside(i, j) ? convert<Real>(image[offset]) : fill_;
      } else {
        return convert<Real>(image[rows_[i] + cols_[j]]);
      }
    });
  }

 private:
  Taps taps_{};
  Long rows_[taps];
  Long cols_[taps];
  Real fill_;
  bool is_number_;
};

// The gradient by one position, over a part of the terms.
TILEWISE_DEVICE Xy<Real> pull_back(const SlopesArguments& arguments, const portable::Sample& sample,
                                   int item, int part, int x, int y) {
  const Slopes slopes(arguments, sample);
  Xy<Real> sum{0, 0};
  if (!slopes.is_number()) return sum;
  const Reader<shape.given> given(arguments.given);
  const int first = part * arguments.part_terms;
  const auto* gradient = given.item(item) + (first * arguments.given_step + given.offset(y, x));
  const auto* image =
      Reader<shape.images>(arguments.images).item(item) + first * arguments.images_step;
  const auto add_terms = [&](auto count) {
    Real factors[count.value];
    Xy<Real> each[count.value];
    TILEWISE_UNROLL
    for (int i = 0; i < count.value; ++i) {
      factors[i] = convert<Real>(*gradient);
      each[i] = slopes.of(image);
      gradient += arguments.given_step;
      image += arguments.images_step;
    }
    TILEWISE_UNROLL
    for (int i = 0; i < count.value; ++i) {
      if (factors[i] != 0) sum = sum + each[i] * factors[i];
    }
  };
  int left = smaller(arguments.part_terms, arguments.terms - first);
  TILEWISE_UNROLL_BY(1)
  for (; left >= shape.channels; left -= shape.channels) add_terms(Constant<shape.channels>{});
  TILEWISE_UNROLL_BY(1)
  for (; shape.is_ragged != 0 && left > 0; --left) add_terms(Constant<1>{});
  return sum;
}

TILEWISE_DEVICE Real tangent_at(const SlopesArguments& arguments, int item, int x, int y) {
  const Positions positions(arguments.coordinates, item);
  const portable::Sample sample = positions.at(x, y);
  const Slopes slopes(arguments, sample);
  if (!slopes.is_number()) return 0;
  const Reader<shape.given> given(arguments.given);
  const auto* change = given.item(item);
  Xy<double> move;
  if constexpr (has_points) {
    change += given.offset(y, x);
    move = {convert<double>(*change), convert<double>(change[given.plane_stride()])};
  } else {
    const auto element = [&](int row, int col) { return convert<double>(change[3 * row + col]); };
    move = positions.mapping().push_forward(x, y, sample, portable::Projective::read(3, element));
  }
  return portable::along(slopes.of(Reader<shape.images>(arguments.images).item(item)), move);
}

TILEWISE_DEVICE void sum_moments(const SlopesArguments& arguments, const Place& place) {
  constexpr int rows = is_perspective ? 3 : 2;
  const auto [item, part] = divide(place.owner, arguments.term_parts);
  const portable::Mapping mapping = Positions(arguments.coordinates, item).mapping();
  Real sums[rows] = {};
  Real times_y[rows] = {};
  TILEWISE_UNROLL_BY(1)
  for (int round = 0; round < shape.rounds; ++round) {
    const int y = place.y + round * Place::round_rows;
    if (place.x >= arguments.samples.x || y >= arguments.samples.y) break;
    const portable::Sample sample = mapping.at<is_perspective>(place.x, y);
    const Xy<Real> gradient = pull_back(arguments, sample, item, part, place.x, y);
    if (gradient.x == 0 && gradient.y == 0) continue;
    Real product[3];
    mapping.pull_back<is_perspective>(place.x, y, sample, gradient, product);
    TILEWISE_UNROLL
    for (int row = 0; row < rows; ++row) {
      sums[row] += product[row];
      times_y[row] += product[row] * static_cast<Real>(y);
    }
  }

  constexpr int warps = SamplesShape::threads / warp_size;
  Real* of_warps = shared_at<Real>(0);
  TILEWISE_UNROLL
  for (int i = 0; i < 3 * rows; ++i) {
    const Real own =
        i % 3 == 1 ? times_y[i / 3] : sums[i / 3] * (i % 3 == 0 ? static_cast<Real>(place.x) : 1);
    const Real total = sum_over_lanes<warp_size>(own);
    if (thread_index() % warp_size == 0) of_warps[i * warps + thread_index() / warp_size] = total;
  }
  sync_block();
  if (thread_index() >= 9) return;
  double total = 0;
  for (int warp = 0; warp < warps && thread_index() < 3 * rows; ++warp) {
    total += of_warps[thread_index() * warps + warp];
  }
  static_cast<double*>(arguments.result)[Long{block_index()} * 9 + thread_index()] = total;
}

TILEWISE_DEVICE void find_slopes(const SlopesArguments& arguments) {
  const Place place(arguments.tiles);
  if constexpr (shape.is_tangent == 0 && !has_points) return sum_moments(arguments, place);
  const auto [cols, rows] = arguments.samples;
  if (place.x >= cols || place.y >= rows) return;
  const Long index = (Long{place.owner} * rows + place.y) * cols + place.x;
  Real* result = static_cast<Real*>(arguments.result);
  if constexpr (shape.is_tangent != 0) {
    result[index] = tangent_at(arguments, place.owner, place.x, place.y);
  } else if constexpr (has_points) {
    const auto [item, part] = divide(place.owner, arguments.term_parts);
    const portable::Sample sample = Positions(arguments.coordinates, item).at(place.x, place.y);
    const Xy<Real> gradient = pull_back(arguments, sample, item, part, place.x, place.y);
    result[2 * index] = gradient.x;
    result[2 * index + 1] = gradient.y;
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(SamplesShape::threads, shape.resident_blocks)
sample_slopes(TILEWISE_PARAMETER SlopesArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  find_slopes(arguments);
}
