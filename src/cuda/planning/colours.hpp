// Pictures as kernels see them: the colours of a row are its columns.
#pragma once

#include "core/picture/colours.hpp"
#include "cuda/planning/describe.hpp"

namespace tilewise::cuda {

// For a Reader with so many channels.
inline Described describe_colours(const Batch& batch, const Operand& images,
                                  std::int64_t channels) {
  if (has_flat_rows(images, channels)) return describe(batch, flat_rows(images, channels));
  Described described = describe(batch, images, 1);
  described.access.layout = device::layouts::strided;
  return described;
}

inline device::Geometry flat_geometry(const Operand& images, const Result& result,
                                      const Padding& padding) {
  device::Geometry geometry = geometry_of(images, result, padding);
  for (int* side : {&geometry.cols, &geometry.out_cols, &geometry.left}) {
    *side *= narrow(result.channels);
  }
  return geometry;
}

}  // namespace tilewise::cuda
