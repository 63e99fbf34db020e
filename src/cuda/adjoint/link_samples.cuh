// Lists for each pixel the samples whose taps start at it.
//
// First a thread puts one sample at the head of its list, in whatever order the threads come. Then
// a thread sorts one list, so that the sums over it have the same bits on every run.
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
  if (!Numbered::of(number, arguments).find_taps(field, arguments, found)) return;
  const int x = first_pixel(found.x.pixels);
  const int y = first_pixel(found.y.pixels);
  if ((x | y) < 0) return;
  const Xy<int> size = arguments.sampled.size;
  arguments.links[field * samples_in_field(arguments) + number] =
      exchange(arguments.heads + ((Long{field} * size.y + y) * size.x + x), number + 1);
}

TILEWISE_DEVICE void sort(const ScatterSamplesArguments& arguments, int field, int pixel) {
  int* head = arguments.heads + (field * pixels_in(arguments.sampled) + pixel);
  int* links = arguments.links + field * samples_in_field(arguments);
  int rest = *head;
  if (rest == 0 || links[rest - 1] == 0) return;
  int sorted = 0;
  for (int length = 0; rest != 0; ++length) {
    if (length == ScatterSamplesArguments::longest_list) {
      *arguments.is_crowded = 1;
      return;
    }
    // Later samples tend to have come later, so most go straight to the front.
    const int own = rest;
    rest = links[own - 1];
    int before = 0;
    int after = sorted;
    for (; after != 0 && after < own; after = links[after - 1]) before = after;
    links[own - 1] = after;
    if (before == 0) {
      sorted = own;
    } else {
      links[before - 1] = own;
    }
  }
  *head = sorted;
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(SamplesShape::threads, 1)
link_samples(TILEWISE_PARAMETER ScatterSamplesArguments arguments,
             TILEWISE_PARAMETER HostBytes<0>) {
  const auto [field, block] = divide(block_index(), arguments.tiles.each);
  const int index = block * SamplesShape::threads + thread_index();
  if (arguments.stage == ScatterSamplesArguments::Stage::link) {
    if (index < samples_in_field(arguments)) link(arguments, field, index);
  } else if (index < pixels_in(arguments.sampled)) {
    sort(arguments, field, index);
  }
}
