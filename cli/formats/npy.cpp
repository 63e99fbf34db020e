#include <algorithm>
#include <cstring>
#include <vector>

#include "formats/npy_header.hpp"
#include "formats/sink.hpp"
#include "formats/source.hpp"

namespace tilewise::cli {
namespace {

constexpr std::int64_t block_bytes = 1 << 20;  // Also far more than the header of a plain array.

// Reads images from elements that are stored in Fortran order. There the batch varies fastest, so
// each pixel is a run of its own, which holds that pixel of every image.
Reader fortran_images(const Dims& shape, DType dtype, const Reader& read_stored) {
  return [=](std::int64_t first, std::int64_t count, std::byte* to) {
    const Dims batch = axes(shape, 0, shape.size() - 2);
    const Dims strides = reversed(dense_strides(reversed(batch)));
    std::vector<std::int64_t> places(count);
    for (std::int64_t image = 0; image < count; ++image) {
      const Dims index = index_of(first + image, batch);
      for (int axis = 0; axis < batch.size(); ++axis) places[image] += index[axis] * strides[axis];
    }
    const auto [lowest, highest] = std::ranges::minmax(places);

    // Reading through a short gap between two runs' wanted parts is faster than a call for each.
    constexpr std::int64_t short_gap_bytes = 4096;
    const int size = size_of(dtype);
    const std::int64_t run = batch.product();
    const std::int64_t wanted = highest - lowest + 1;
    const std::int64_t pitch = (run - wanted) * size < short_gap_bytes ? run : wanted;
    const Array block({1 + block_bytes / (pitch * size), pitch}, dtype);

    const std::int64_t pixels = shape[-2] * shape[-1];
    for (std::int64_t pixel = 0; pixel < pixels; pixel += block.shape()[0]) {
      const std::int64_t runs = std::min(block.shape()[0], pixels - pixel);
      const std::int64_t runs_per_call = pitch == run ? runs : 1;
      for (std::int64_t i = 0; i < runs; i += runs_per_call) {
        read_stored((pixel + i) * run + lowest, (runs_per_call - 1) * run + wanted,
                    bytes_of(block) + i * pitch * size);
      }
      for (std::int64_t image = 0; image < count; ++image) {
        gather(bytes_of(block) + (places[image] - lowest) * size, {1, runs, 0, pitch}, dtype,
               to + (image * pixels + pixel) * size);
      }
    }

    // So far each image is in columns.
    const Array columns({pixels}, dtype);
    for (std::byte* image = to; image < to + count * pixels * size; image += pixels * size) {
      std::memcpy(bytes_of(columns), image, pixels * size);
      gather(bytes_of(columns), {shape[-2], shape[-1], 1, shape[-2]}, dtype, image);
    }
  };
}

}  // namespace

Source read_npy(const SharedFile& file) {
  const NpyHeader header = parse_npy_header(file->start(block_bytes));
  const Dims& shape = header.shape;
  file->require(header.data_offset, byte_count(shape, header.dtype));
  Reader read = [file, header](std::int64_t first, std::int64_t count, std::byte* to) {
    const int size = size_of(header.dtype);
    file->read(header.data_offset + first * size, count * size, to);
    if (header.swapped) swap_byte_order(to, count, header.dtype);
  };
  if (header.fortran_order && shape.size() >= 2) {
    read = by_pages(shape[-2] * shape[-1], header.dtype, fortran_images(shape, header.dtype, read));
  }
  return {.shape = shape, .dtype = header.dtype, .read = read, .lacks_vectors = false};
}

Sink write_npy(const OutputFile& file, const Part& part) {
  const std::string header = format_npy_header(part.shape(), part.dtype);
  file.append(header.data(), std::ssize(header));
  return {.write = [&file](const std::vector<Array>& arrays) {
    file.append(bytes_of(arrays[0]), byte_count(arrays[0].shape(), arrays[0].dtype()));
  }};
}

}  // namespace tilewise::cli
