// `nearest` into the images' own type, which converts nothing and moves all colours at once.
#pragma once

#include <cstdint>

#include "cpu/simd/store.hpp"

namespace tilewise::cpu {

// Pixels of a window, by their first elements' indices. Rows of those are `stride` apart.
struct Selection {
  const void* pixels;
  const std::int32_t* index;
  std::int64_t stride;
  Size size;
};

using PixelCopier = void (*)(const Selection& selection, const Place& to);

// Null for pixels of an unusual size.
PixelCopier copier_of(std::int64_t pixel_bytes);

}  // namespace tilewise::cpu
