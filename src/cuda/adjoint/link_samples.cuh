// Lists for each pixel the samples whose taps start at it. A thread puts one sample at the head of
// its list, in whatever order the threads come.
#pragma once

#include "cuda/adjoint/samples.cuh"

namespace tilewise::device {

// All of a sample's taps lie within `taps` pixels from this one. It is negative if all are fill.
TILEWISE_DEVICE int first_pixel(const int (&pixels)[taps]) {
  if constexpr (shape.boundary == boundaries::wrap) return pixels[0];
  unsigned least = pixels[0];
  TILEWISE_UNROLL
  for (int i = 1; i < taps; ++i) least = smaller(least, static_cast<unsigned>(pixels[i]));
  return static_cast<int>(least);
}

TILEWISE_DEVICE void link(const ScatterSamplesArguments& arguments, int field, int number) {
  Taps found;
  if (!find_taps(Numbered::of(number, arguments).in(field, arguments), arguments.sampled, found))
    return;
  const int x = first_pixel(found.x.pixels);
  const int y = first_pixel(found.y.pixels);
  if ((x | y) < 0) return;
  const Xy<int> size = arguments.sampled.size;
  arguments.links[field * samples_in_field(arguments) + number] =
      exchange(arguments.heads + ((Long{field} * size.y + y) * size.x + x), number + 1);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(SamplesShape::threads, 4)
link_samples(TILEWISE_PARAMETER ScatterSamplesArguments arguments,
             TILEWISE_PARAMETER HostBytes<0>) {
  const auto [field, block] = divide(block_index(), arguments.tiles.each);
  const int index = block * SamplesShape::threads + thread_index();
  if (index < samples_in_field(arguments)) link(arguments, field, index);
}
