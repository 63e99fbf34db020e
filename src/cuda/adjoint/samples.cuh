// What the kernels that derive samples share: their positions, their taps, and a block's tile.
#pragma once

#include "cuda/adjoint/parameters.hpp"
#include "cuda/device/indexing.cuh"

namespace tilewise::device {

constexpr SamplesShape shape = TILEWISE_CONSTANTS;
using Real = TypeOf<shape.real>;
using portable::Xy;

constexpr int taps = portable::tap_count(static_cast<Interpolation>(shape.interpolation));
constexpr bool is_spline = shape.interpolation == interpolations::spline;
constexpr bool has_points = shape.positions == positions::points;
constexpr bool is_perspective = shape.positions == positions::perspective;
using Taps = portable::SampleTaps<Real, taps>;

// The points or the mapping of one item.
class Positions {
 public:
  TILEWISE_DEVICE Positions(const Source& source, int item, Long offset = 0)
      : reader_(source), first_(reader_.item(item) + offset) {}

  TILEWISE_DEVICE const portable::Mapping& mapping() const {
    return *reinterpret_cast<const portable::Mapping*>(first_);
  }

  TILEWISE_DEVICE portable::Sample at(int x, int y) const {
    if constexpr (has_points) {
      const auto* point = first_ + reader_.offset(y, x);
      return {{convert<double>(*point), convert<double>(point[reader_.plane_stride()])}, {0, 0}};
    } else {
      return mapping().at<is_perspective>(x, y);
    }
  }

 private:
  Reader<shape.coordinates> reader_;
  const TypeOf<shape.coordinates.type>* first_;
};

TILEWISE_DEVICE bool find_taps(const portable::Sample& sample, const portable::Sampled& image,
                               Taps& found) {
  return found.find(sample, image, boundary_of(shape.boundary), is_spline);
}

// Along one axis, of a pixel that lies so far from a sample. It is not for `nearest`.
TILEWISE_DEVICE Real weight_at(Real offset) {
  const Real distance = fabs(offset);
  if constexpr (taps <= 2) {
    return saturated(1 - distance);
  } else {
    portable::AxisTaps<Real, taps> near;
    near.weigh(distance < 1 ? distance : distance - 1, is_spline);
    return distance < 1 ? near.weights[taps / 2 - 1] : distance < 2 ? near.weights[0] : 0;
  }
}

// A thread's place in the first round of its block.
struct Place {
  static constexpr int round_rows = SamplesShape::threads / warp_size;

  int owner;  // Of the tiles that this one is among.
  int tile;
  int x;
  int y;

  TILEWISE_DEVICE explicit Place(const Tiles& tiles) {
    constexpr int warps_across = warp_size / shape.warp_cols;
    const Division block = divide(block_index(), tiles.each);
    const Division corner = divide(block.remainder, tiles.across);
    const Division thread = divide<warp_size>(thread_index());
    const Division warp = divide<warps_across>(thread.quotient);
    const Division lane = divide<shape.warp_cols>(thread.remainder);
    owner = block.quotient;
    tile = block.remainder;
    x = corner.remainder * warp_size + warp.remainder * shape.warp_cols + lane.remainder;
    y = corner.quotient * shape.tile_rows() + warp.quotient * warps_across + lane.quotient;
  }
};

// The sums of one pixel in a group of channels.
class Gathered {
 public:
  TILEWISE_DEVICE Gathered(const ScatterSamplesArguments& arguments, int field, int group)
      : arguments_(arguments),
        reader_(arguments.given),
        first_(reader_.item(field) + group * shape.channels * reader_.plane_stride()),
        live_(arguments.channels - group * shape.channels),
        image_(Long{field} * arguments.channels + group * shape.channels) {}

  // A weight of 0 lets no NaN in.
  TILEWISE_DEVICE void add(Real weight, int x, int y, int term = 0) {
    const auto* value = first_ + (term * arguments_.given_step + reader_.offset(y, x));
    TILEWISE_UNROLL
    for (int i = 0; i < shape.channels; ++i, value += reader_.plane_stride()) {
      sums_[i] += weight * (weight != 0 && is_live(i) ? convert<Real>(*value) : 0);
    }
  }

  // Keeps running sums short.
  TILEWISE_DEVICE void close_part() {
    TILEWISE_UNROLL
    for (int i = 0; i < shape.channels; ++i) {
      totals_[i] += sums_[i];
      sums_[i] = 0;
    }
  }

  TILEWISE_DEVICE void store(int x, int y) {
    const Xy<int> size = arguments_.sampled.size;
    Real* result = static_cast<Real*>(arguments_.result) + ((image_ * size.y + y) * size.x + x);
    TILEWISE_UNROLL
    for (int i = 0; i < shape.channels; ++i, result += Long{size.x} * size.y) {
      if (is_live(i)) *result = totals_[i] + sums_[i];
      totals_[i] = sums_[i] = 0;
    }
  }

 private:
  TILEWISE_DEVICE bool is_live(int channel) const {
    return shape.is_ragged == 0 || channel < live_;
  }

  const ScatterSamplesArguments& arguments_;
  Reader<shape.given> reader_;
  const TypeOf<shape.given.type>* first_;
  int live_;
  Long image_;
  Real sums_[shape.channels] = {};
  Real totals_[shape.channels] = {};
};

// Calls `body(index)` for each index under `count`, with all threads of the grid.
template <class Body>
TILEWISE_DEVICE void for_each_index(Long count, const Body& body) {
  const Long step = Long{block_count()} * SamplesShape::threads;
  TILEWISE_UNROLL_BY(1)
  for (Long i = Long{block_index()} * SamplesShape::threads + thread_index(); i < count;
       i += step) {
    body(i);
  }
}

// One of a field's samples. They are numbered term by term, and row by row.
struct Numbered {
  int term;
  int x;
  int y;

  TILEWISE_DEVICE static Numbered of(int number, const ScatterSamplesArguments& arguments) {
    const Division col = divide(number, arguments.sample_cols);
    const Division row = divide(col.quotient, arguments.sample_rows);
    return {row.quotient, col.remainder, row.remainder};
  }

  TILEWISE_DEVICE portable::Sample in(int field, const ScatterSamplesArguments& arguments) const {
    return Positions(arguments.coordinates, field, term * arguments.coordinates_step).at(x, y);
  }
};

TILEWISE_DEVICE Long samples_in_field(const ScatterSamplesArguments& arguments) {
  return Long{arguments.terms} * arguments.sample_rows.value * arguments.sample_cols.value;
}

TILEWISE_DEVICE Long pixels_in(const portable::Sampled& image) {
  return Long{image.size.x} * image.size.y;
}

}  // namespace tilewise::device
