#include "layout.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

namespace tilewise::matlab {
namespace {

Dims reversed(const Dims& dims) {
  Dims result;
  for (int axis = dims.size() - 1; axis >= 0; --axis) result.push_back(dims[axis]);
  return result;
}

// MATLAB drops trailing dimensions of size 1.
Dims padded(Dims size, int dimensions) {
  while (size.size() < dimensions) size.push_back(1);
  return size;
}

[[noreturn]] void fail_size(std::string_view operation, std::string_view name,
                            const ConstView& array, std::string_view form) {
  throw Error(Error::Kind::value, fmt::format("{}: {} has shape {}; it must be {}", operation, name,
                                              fmt::join(array.shape, "x"), form));
}

template <class T>
double load(const ConstView& array, std::int64_t index) {
  return static_cast<double>(static_cast<const T*>(array.data)[index]);
}

// For results, which are single or double.
void store(const View& array, std::int64_t index, double value) {
  if (array.dtype == DType::float32) {
    static_cast<float*>(array.data)[index] = static_cast<float>(value);
  } else {
    static_cast<double*>(array.data)[index] = value;
  }
}

// The library's name for element (row, col) of a matrix in MATLAB, and the reverse.
int swap_x_and_y(int index) { return index < 2 ? 1 - index : index; }

// In a view whose last axis holds them.
void exchange_x_and_y(View& view) {
  if (view.shape.product() == 0) return;
  view.data = static_cast<std::byte*>(view.data) + view.strides[-1] * size_of(view.dtype);
  view.strides[-1] = -view.strides[-1];
}

// Copies along `axis` and those after it, between views of one shape whose elements have this size.
template <int bytes>
void copy(const std::byte* from, std::byte* to, const ConstView& source, const View& target,
          int axis) {
  const bool is_last = axis == source.shape.size() - 1;
  const std::int64_t from_step = source.strides[axis] * bytes;
  const std::int64_t to_step = target.strides[axis] * bytes;
  for (std::int64_t i = 0, count = source.shape[axis]; i < count; ++i) {
    if (is_last) {
      std::memcpy(to + i * to_step, from + i * from_step, bytes);
    } else {
      copy<bytes>(from + i * from_step, to + i * to_step, source, target, axis + 1);
    }
  }
}

void copy(ConstView source, View target) {
  if (source.shape.product() == 0) return;
  if (source.shape.empty()) source.shape = source.strides = target.strides = {1};
  const int bytes = size_of(source.dtype);
  const auto copy_all = bytes == 1   ? copy<1>
                        : bytes == 2 ? copy<2>
                        : bytes == 4 ? copy<4>
                                     : copy<8>;
  copy_all(static_cast<const std::byte*>(source.data), static_cast<std::byte*>(target.data), source,
           target, 0);
}

}  // namespace

ConstView column_major(const void* data, DType dtype, const Dims& size) {
  return column_major(const_cast<void*>(data), dtype, size);
}

View column_major(void* data, DType dtype, const Dims& size) {
  return {data, dtype, Device::cpu(), size, reversed(dense_strides(reversed(size)))};
}

double element(const ConstView& array, std::int64_t index) {
  switch (array.dtype) {
    case DType::boolean:
    case DType::uint8:
      return load<std::uint8_t>(array, index);
    case DType::int8:
      return load<std::int8_t>(array, index);
    case DType::int16:
      return load<std::int16_t>(array, index);
    case DType::uint16:
      return load<std::uint16_t>(array, index);
    case DType::int32:
      return load<std::int32_t>(array, index);
    case DType::uint32:
      return load<std::uint32_t>(array, index);
    case DType::int64:
      return load<std::int64_t>(array, index);
    case DType::uint64:
      return load<std::uint64_t>(array, index);
    case DType::float32:
      return load<float>(array, index);
    default:  // MATLAB's only other real type.
      return load<double>(array, index);
  }
}

ConstView to_library(Item item, const ConstView& array) {
  return to_library(item, column_major(const_cast<void*>(array.data), array.dtype, array.shape));
}

View to_library(Item item, const View& array) {
  const Dims size = padded(array.shape, item == Item::stack || item == Item::pairs ? 3 : 2);
  Dims shape;
  for (int axis = size.size() - 1; axis >= 0; --axis) {
    const bool is_filler = item == Item::number ? axis < 2 : item == Item::shift && axis == 1;
    if (!is_filler) shape.push_back(size[axis]);
  }
  View view{array.data, array.dtype, Device::cpu(), shape, dense_strides(shape)};
  if (item == Item::pairs) {
    for (Dims* dims : {&view.shape, &view.strides}) {
      std::swap((*dims)[-3], (*dims)[-2]);
      std::swap((*dims)[-2], (*dims)[-1]);
    }
  }
  if (item == Item::pairs || item == Item::shift) exchange_x_and_y(view);
  return view;
}

Size to_library(Size size) { return {size.cols, size.rows}; }

ConstView transposed(Item item, const ConstView& array) {
  View view{const_cast<void*>(array.data), array.dtype, array.device, array.shape, array.strides};
  if (item == Item::pairs || item == Item::shift) exchange_x_and_y(view);
  if (item == Item::pairs || item == Item::image) {
    const int cols = item == Item::pairs ? -2 : -1;
    for (Dims* dims : {&view.shape, &view.strides}) std::swap((*dims)[cols - 1], (*dims)[cols]);
  }
  return view;
}

Dims size_in_matlab(Item item, const Dims& shape) {
  Dims size = item == Item::number ? Dims{1, 1} : Dims{};
  for (const std::int64_t extent : reversed(shape)) {
    size.push_back(extent);
    if (item == Item::shift && size.size() == 1) size.push_back(1);
  }
  if (item == Item::pairs) {
    std::swap(size[0], size[1]);
    std::swap(size[1], size[2]);
  }
  return size;
}

ConstView weights_to_library(const ConstView& weights) {
  const Dims& size = weights.shape;
  const bool is_vector = std::ranges::count(size, 1) >= size.size() - 1 || size == Dims{0, 0};
  const Dims shape = is_vector ? Dims{size.product()} : reversed(size);
  return {weights.data, weights.dtype, Device::cpu(), shape, dense_strides(shape)};
}

ConstView pairs_to_library(std::string_view operation, std::string_view name,
                           const ConstView& pairs) {
  if (padded(pairs.shape, 3)[2] != 2) {
    fail_size(operation, name, pairs, "HxWx2x..., as cat(3, x, y) gives");
  }
  return to_library(Item::pairs, pairs);
}

Array matrices_to_library(std::string_view operation, const ConstView& matrices,
                          bool to_one_based) {
  const std::int64_t rows = matrices.shape[0];
  if ((rows != 2 && rows != 3) || matrices.shape[1] != 3) {
    fail_size(operation, "matrices", matrices, "2x3x... or 3x3x...");
  }
  Dims shape = reversed(matrices.shape);
  std::swap(shape[-2], shape[-1]);
  Array converted(shape, DType::float64);
  const std::span<double> values = converted.values<double>();
  for (std::int64_t first = 0; first < shape.product(); first += 3 * rows) {
    for (int row = 0; row < rows; ++row) {
      double* to = &values[first + 3 * swap_x_and_y(row)];
      for (int col = 0; col < 3; ++col) {
        to[swap_x_and_y(col)] = element(matrices, first + row + col * rows);
      }
      // Grouped so that a pure translation is not rounded.
      if (row < 2) to[2] += (to[0] + to[1]) - (to_one_based ? 0 : 1);
    }
  }
  return converted;
}

Lattice lattice_to_library(std::string_view operation, const ConstView& centres,
                           const ConstView& shift) {
  const Dims size{shift.shape[0], shift.shape[1], 2};
  if (centres.shape != size || size.product() == 0) {
    fail_size(
        operation, "field.centres", centres,
        fmt::format("that of a page of field.shift, {}, and not empty", fmt::join(size, "x")));
  }
  const std::int64_t rows = centres.shape[0];
  const std::int64_t count = rows * centres.shape[1];
  const double x = element(centres, 0);
  const double y = element(centres, count);
  const double x_step = count > rows ? std::round(element(centres, rows) - x) : 1;
  const double y_step = rows > 1 ? std::round(element(centres, count + 1) - y) : 1;
  bool is_even = std::isfinite(x + y) && x_step >= 1 && y_step >= 1 && x_step + y_step < 0x1p31;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto [col, row] = std::div(i, rows);
    is_even = is_even && element(centres, i) == x + x_step * static_cast<double>(col) &&
              element(centres, count + i) == y + y_step * static_cast<double>(row);
  }
  if (!is_even) {
    throw Error(Error::Kind::value,
                fmt::format("{}: field.centres must be evenly spaced, a whole number of pixels "
                            "apart, as track gives them",
                            operation));
  }
  return {y - 1, x - 1, {static_cast<std::int64_t>(x_step), static_cast<std::int64_t>(y_step)}};
}

Array to_matlab(Item item, const ConstView& result, const Allocator& allocate) {
  Array array = allocate(size_in_matlab(item, result.shape), result.dtype, Device::cpu());
  copy(result, to_library(item, array.view()));
  return array;
}

Array points_to_matlab(const ConstView& points, const Allocator& allocate) {
  Array array = to_matlab(Item::pairs, points, allocate);
  const ConstView values = array;
  for (std::int64_t i = 0, count = values.shape.product(); i < count; ++i) {
    store(array.view(), i, element(values, i) + 1);
  }
  return array;
}

Array matrices_to_matlab(const ConstView& matrices, const Allocator& allocate) {
  Dims size = reversed(matrices.shape);
  std::swap(size[0], size[1]);
  Array array = allocate(size, matrices.dtype, Device::cpu());
  for (std::int64_t first = 0; first < size.product(); first += 6) {
    for (int row = 0; row < 2; ++row) {
      const auto at = [&](int col) {
        return element(matrices, first + 3 * swap_x_and_y(row) + swap_x_and_y(col));
      };
      store(array.view(), first + row, at(0));
      store(array.view(), first + row + 2, at(1));
      store(array.view(), first + row + 4, at(2) - ((at(0) + at(1)) - 1));
    }
  }
  return array;
}

}  // namespace tilewise::matlab
