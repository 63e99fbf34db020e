#include "elements.hpp"

#include <algorithm>
#include <cstring>

#include "failure.hpp"

namespace tilewise::cli {
namespace {

// Calls `body` with an unsigned integer of an element's size.
template <class Body>
void with_word(DType dtype, const Body& body) {
  switch (size_of(dtype)) {
    case 1:
      return body(std::uint8_t{});
    case 2:
      return body(std::uint16_t{});
    case 4:
      return body(std::uint32_t{});
    default:
      return body(std::uint64_t{});
  }
}

std::uint8_t swapped(std::uint8_t word) { return word; }
std::uint16_t swapped(std::uint16_t word) { return __builtin_bswap16(word); }
std::uint32_t swapped(std::uint32_t word) { return __builtin_bswap32(word); }
std::uint64_t swapped(std::uint64_t word) { return __builtin_bswap64(word); }

}  // namespace

Dims axes(const Dims& shape, int first, int last) {
  return Dims(std::span(shape.begin() + first, shape.begin() + last));
}

Dims joined(Dims front, const Dims& back) {
  for (const std::int64_t extent : back) front.push_back(extent);
  return front;
}

Dims reversed(const Dims& shape) {
  Dims result;
  for (int axis = shape.size() - 1; axis >= 0; --axis) result.push_back(shape[axis]);
  return result;
}

Dims repeated(std::int64_t value, int count) {
  Dims result;
  for (int axis = 0; axis < count; ++axis) result.push_back(value);
  return result;
}

Dims index_of(std::int64_t position, const Dims& shape) {
  Dims index = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

std::string listed(const Dims& values, std::string_view separator) {
  std::string text;
  for (const std::int64_t value : values) {
    if (!text.empty()) text += separator;
    text += std::to_string(value);
  }
  return text;
}

std::string describe(const Dims& shape) {
  return fmt::format("({}{})", listed(shape), shape.size() == 1 ? "," : "");
}

std::int64_t byte_count(const Dims& shape, DType dtype) {
  std::int64_t bytes = size_of(dtype);
  for (const std::int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes)) {
      fail("the shape {} is more than any file holds", describe(shape));
    }
  }
  return shape.product() == 0 ? 0 : bytes;
}

void gather(const std::byte* from, const StridedMatrix& matrix, DType dtype, std::byte* to) {
  // A band of columns keeps the cache lines of a transposition in use from row to row.
  constexpr std::int64_t band = 64;
  with_word(dtype, [=](auto word) {
    constexpr std::int64_t size = sizeof word;
    const auto [rows, cols, row_stride, col_stride] = matrix;
    for (std::int64_t left = 0; left < cols; left += band) {
      const std::int64_t right = std::min(left + band, cols);
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t col = left; col < right; ++col) {
          std::memcpy(to + (row * cols + col) * size,
                      from + (row * row_stride + col * col_stride) * size, size);
        }
      }
    }
  });
}

void swap_byte_order(std::byte* data, std::int64_t count, DType dtype) {
  with_word(dtype, [=](auto word) {
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(&word, data + i * sizeof word, sizeof word);
      word = swapped(word);
      std::memcpy(data + i * sizeof word, &word, sizeof word);
    }
  });
}

std::uint64_t number_in(std::string_view bytes, bool big_endian) {
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    number = number << 8 | static_cast<unsigned char>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  }
  return number;
}

}  // namespace tilewise::cli
