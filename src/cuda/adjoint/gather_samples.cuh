// The gradient by sampled images, from the lists of link_samples.
//
// A thread has one pixel in a group of channels. It walks the lists of the pixels at which a sample
// that reads it may start, as one list, so that the lanes of a warp take their samples together.
// Each list goes in the order of its samples' numbers, so that the sum has the same bits on every
// run.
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

// Of a pixel in a sample that may read it.
TILEWISE_DEVICE Real weight_in(const portable::Sample& sample, int x, int y,
                               const portable::Sampled& image) {
  if constexpr (taps == 1) return 1;
  const Xy<double> pixel{static_cast<double>(x + image.origin),
                         static_cast<double>(y + image.origin)};
  const Xy<double> apart = sample.position - pixel;
  const Xy<Real> offset{static_cast<Real>(apart.x), static_cast<Real>(apart.y)};
  // Away from the edges, a sample that is near reads the pixel only where it lies.
  const bool is_plain =
      has_fill(shape.boundary) || (is_inside(x - taps, larger(image.size.x - 2 * taps, 0)) &&
                                   is_inside(y - taps, larger(image.size.y - 2 * taps, 0)) &&
                                   fabs(offset.x) <= taps && fabs(offset.y) <= taps);
  if (has_points && is_plain) return weight_at(offset.x) * weight_at(offset.y);
  Taps found{};
  find_taps(sample, image, found);
  return weight_of(x, found.x) * weight_of(y, found.y);
}

TILEWISE_DEVICE void gather_pixel(const ScatterSamplesArguments& arguments) {
  const Place place(arguments.tiles);
  const Xy<int> size = arguments.sampled.size;
  if (place.x >= size.x || place.y >= size.y) return;
  const auto [field, group] = divide(place.owner, arguments.groups);
  const int* heads = arguments.heads + field * pixels_in(arguments.sampled);
  const int* links = arguments.links + field * samples_in_field(arguments);
  const auto head_of = [&](unsigned list) {
    const int y = before(place.y, taps - 1 - list / taps, size.y);
    const int x = before(place.x, taps - 1 - list % taps, size.x);
    return (x | y) < 0 ? 0 : heads[y * size.x + x];
  };

  Gathered sums(arguments, field, group);
  int list = 0;
  int head = 0;
  int last = 0;  // The link that was taken last from this list.
  TILEWISE_UNROLL_BY(1)
  for (;;) {
    while (head == 0 && list < taps * taps) head = head_of(list++);
    if (head == 0) break;
    // Lists are mostly of one or two, so finding the next takes less than sorting them would.
    int next = 0;
    int later = 0;
    TILEWISE_UNROLL_BY(1)
    for (int link = head; link != 0; link = links[link - 1]) {
      if (link <= last) continue;
      next = later == 0 ? link : smaller(next, link);
      if (++later <= ScatterSamplesArguments::longest_list) continue;
      *arguments.is_crowded = 1;
      return;
    }
    last = later == 1 ? 0 : next;
    if (later == 1) head = 0;
    const Numbered sample = Numbered::of(next - 1, arguments);
    sums.add(weight_in(sample.in(field, arguments), place.x, place.y, arguments.sampled), sample.x,
             sample.y, sample.term);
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
