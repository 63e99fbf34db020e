// The gradient by sampled images, from the lists of link_samples.
//
// A thread has one pixel in a group of channels. It walks the lists of the pixels at which a sample
// that reads it may start, as one list, so that the lanes of a warp take their samples together.
#pragma once

#include "cuda/adjoint/samples.cuh"

namespace tilewise::device {

// Near an edge, several taps may be one pixel.
TILEWISE_DEVICE Real weight_of(int pixel, const portable::AxisTaps<Real, taps>& axis) {
  Real sum = 0;
  TILEWISE_UNROLL
  for (int i = 0; i < taps; ++i) sum += axis.pixels[i] == pixel ? axis.weights[i] : 0;
  return sum;
}

// The pixel that lies `back` before another, or -1.
TILEWISE_DEVICE int before(int pixel, int back, int size) {
  if (back <= pixel) return pixel - back;
  return shape.boundary == boundaries::wrap && back < size ? pixel - back + size : -1;
}

TILEWISE_DEVICE void gather_pixel(const ScatterSamplesArguments& arguments) {
  const Place place(arguments.tiles);
  const Xy<int> size = arguments.sampled.size;
  if (place.x >= size.x || place.y >= size.y || *arguments.is_crowded != 0) return;
  const auto [field, group] = divide(place.owner, arguments.groups);
  const int* heads = arguments.heads + field * pixels_in(arguments.sampled);
  const int* links = arguments.links + field * samples_in_field(arguments);
  const auto head_of = [&](int list) {
    const int y = before(place.y, taps - 1 - list / taps, size.y);
    const int x = before(place.x, taps - 1 - list % taps, size.x);
    return (x | y) < 0 ? 0 : heads[y * size.x + x];
  };

  Gathered sums(arguments, field, group);
  int list = 0;
  int link = 0;
  TILEWISE_UNROLL_BY(1)
  for (;;) {
    while (link == 0 && list < taps * taps) link = head_of(list++);
    if (link == 0) break;
    const Numbered sample = Numbered::of(link - 1, arguments);
    link = links[link - 1];
    Taps found{};
    sample.find_taps(field, arguments, found);
    sums.add(weight_of(place.x, found.x) * weight_of(place.y, found.y), sample.x, sample.y,
             sample.term);
  }
  sums.store(place.x, place.y);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(SamplesShape::threads, shape.resident_blocks)
gather_samples(TILEWISE_PARAMETER ScatterSamplesArguments arguments,
               TILEWISE_PARAMETER HostBytes<0>) {
  gather_pixel(arguments);
}
