#include "cpu/sample/selection.hpp"

#include <cstddef>
#include <cstring>

#include "cpu/runtime/blocks.hpp"

namespace tilewise::cpu {
namespace {

template <int Bytes>
void copy_pixels(const Selection& selection, const Place& to) {
  const auto [pixels, indices, stride, size] = selection;
  const std::int64_t element_bytes = size_of(to.dtype);
  for (std::int64_t y = 0; y < size.rows; ++y) {
    const std::int32_t* index = indices + y * stride;
    std::byte* row = static_cast<std::byte*>(to.data) + y * to.row_stride * element_bytes;
#pragma GCC unroll 4
    for (std::int64_t x = 0; x < size.cols; ++x)
      std::memcpy(row + x * Bytes, static_cast<const std::byte*>(pixels) + index[x] * element_bytes,
                  Bytes);
    // Where the next tile goes.
    for (std::int64_t x = 0; x < size.cols * Bytes; x += cache_line_bytes)
      prefetch(row, size.cols * Bytes + x);
  }
}

template <int... Bytes>
PixelCopier among(std::int64_t pixel_bytes) {
  PixelCopier found = nullptr;
  ((found = pixel_bytes == Bytes ? copy_pixels<Bytes> : found), ...);
  return found;
}

}  // namespace

PixelCopier copier_of(std::int64_t pixel_bytes) {
  return among<1, 2, 3, 4, 6, 8, 12, 16>(pixel_bytes);
}

}  // namespace tilewise::cpu
