// Copies a dense array to one with any strides and type, a thread an element.
#pragma once

#include "cuda/device/rounding.cuh"
#include "cuda/scatter/parameters.hpp"

using namespace tilewise;
using namespace tilewise::device;

constexpr ScatterShape shape = TILEWISE_CONSTANTS;

TILEWISE_KERNEL(ScatterArguments::threads, 1)
scatter(TILEWISE_PARAMETER ScatterArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  using To = TypeOf<shape.to_type>;
  const Long index = Long{block_index()} * ScatterArguments::threads + thread_index();
  if (index >= arguments.count) return;
  Long offset = 0;
  Long rest = index;
  for (int axis = arguments.rank - 1; axis >= 0; --axis) {
    offset += rest % arguments.extents[axis] * arguments.strides[axis];
    rest /= arguments.extents[axis];
  }
  static_cast<To*>(arguments.to)[offset] =
      rounded<To>(static_cast<const TypeOf<shape.from_type>*>(arguments.from)[index]);
}
