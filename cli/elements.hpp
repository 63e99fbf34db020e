// Shapes, and moving elements whose type is known only by its size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tilewise/array.hpp"

namespace tilewise::cli {

// The axes from `first` up to `last`.
Dims axes(const Dims& shape, int first, int last);
Dims joined(Dims front, const Dims& back);
Dims reversed(const Dims& shape);
Dims repeated(std::int64_t value, int count);

// The index of the element at `position` in row-major order.
Dims index_of(std::int64_t position, const Dims& shape);

std::string listed(const Dims& values, std::string_view separator = ", ");

// As NumPy prints a shape: "(100,)", "(3, 4)".
std::string describe(const Dims& shape);

// Refuses sizes that overflow, as those in a damaged header may.
std::int64_t byte_count(const Dims& shape, DType dtype);

inline std::byte* bytes_of(const Array& array) {
  return static_cast<std::byte*>(array.view().data);
}

// Strides count elements.
struct StridedMatrix {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
};

// Copies a matrix to dense row-major memory.
void gather(const std::byte* from, const StridedMatrix& matrix, DType dtype, std::byte* to);

void swap_byte_order(std::byte* data, std::int64_t count, DType dtype);

// The unsigned number that these bytes spell.
std::uint64_t number_in(std::string_view bytes, bool big_endian);

}  // namespace tilewise::cli
