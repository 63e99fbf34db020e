#include "layout.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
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

// In a view that holds them along this axis.
void exchange_x_and_y(View& view, int axis = -1) {
  if (view.shape.product() == 0) return;
  view.data = static_cast<std::byte*>(view.data) + view.strides[axis] * size_of(view.dtype);
  view.strides[axis] = -view.strides[axis];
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

bool has_pairs(Role role) { return role == Role::points || role == Role::field; }

View with_x_and_y_exchanged(Role role, View view) {
  if (has_pairs(role) || role == Role::shift || role == Role::tensors) exchange_x_and_y(view);
  if (role == Role::tensors) exchange_x_and_y(view, -2);
  return view;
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
    }
    // Pixels count from 0 on the way in, and unless `to_one_based` on the way out.
    double* matrix = &values[first];
    if (rows == 3) matrix[8] += matrix[6] + matrix[7];
    std::array<double, 3> divisor{0, 0, to_one_based ? 0.0 : 1.0};
    if (rows == 3 && !to_one_based) std::copy_n(matrix + 6, 3, divisor.begin());
    for (double* row : {matrix, matrix + 3}) {
      row[2] += (row[0] + row[1]) - divisor[2];  // So a pure translation is not rounded.
      row[0] -= divisor[0];
      row[1] -= divisor[1];
    }
  }
  return converted;
}

}  // namespace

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
    case DType::float64:
      return load<double>(array, index);
    case DType::float16:
    case DType::bfloat16:
      break;
  }
  throw Error(Error::Kind::type, "MATLAB has no such type");
}

View to_library(Role role, const View& array) {
  Dims size = padded(array.shape, std::max(item_axes(role), 2));
  if (role == Role::weights &&
      (std::ranges::count(size, 1) >= size.size() - 1 || size == Dims{0, 0})) {
    size = {size.product()};
  }
  Dims shape;
  for (int axis = size.size() - 1; axis >= 0; --axis) {
    const bool is_filler = role == Role::number ? axis < 2 : role == Role::shift && axis == 1;
    if (!is_filler) shape.push_back(size[axis]);
  }
  View view{array.data, array.dtype, Device::cpu(), shape, dense_strides(shape)};
  for (Dims* dims : {&view.shape, &view.strides}) {
    if (has_pairs(role)) std::swap((*dims)[-3], (*dims)[-2]);
    if (has_pairs(role) || role == Role::matrices) std::swap((*dims)[-2], (*dims)[-1]);
    if (role == Role::tensors) std::rotate(&(*dims)[-4], &(*dims)[-2], &(*dims)[-1] + 1);
    if (role == Role::tensors) std::swap((*dims)[-2], (*dims)[-1]);
  }
  return with_x_and_y_exchanged(role, view);
}

Array guess_to_library(std::string_view operation, const ConstView& guess, bool is_field) {
  if (is_field) {
    return Array(transposed(
        Role::field, input_to_library(operation, {"guess.shift", Role::field}, guess, false)));
  }
  const bool is_row = guess.shape == Dims{1, 2};
  if (!is_row && guess.shape[1] != 3 && (guess.shape[0] != 2 || guess.shape[1] != 1)) {
    fail_size(operation, "guess", guess,
              "an earlier field, a shift [x y] or 2x1x..., or 2x3x... from align");
  }
  Dims shape = reversed(is_row ? Dims{2, 1} : guess.shape);
  if (guess.shape[1] != 3) {
    shape[-1] = 1;
    shape.push_back(2);
    return Array(
        {const_cast<void*>(guess.data), guess.dtype, Device::cpu(), shape, dense_strides(shape)});
  }
  const Array matrices = matrices_to_library(operation, guess, false);
  const std::span<double> values = matrices.values<double>();
  for (double* matrix = values.data(); matrix < values.data() + values.size();
       matrix += 3 * guess.shape[0]) {
    std::swap_ranges(matrix, matrix + 3, matrix + 3);
    for (int row = 0; row < guess.shape[0]; ++row) std::swap(matrix[3 * row], matrix[3 * row + 1]);
  }
  shape[-2] = 1;
  shape.push_back(3);
  return Array({values.data(), DType::float64, Device::cpu(), shape, dense_strides(shape)},
               matrices.owner());
}

Array input_to_library(std::string_view operation, const Signature::Input& input,
                       const ConstView& array, bool to_one_based) {
  if (input.role == Role::matrices) return matrices_to_library(operation, array, to_one_based);
  if (has_pairs(input.role) && padded(array.shape, 3)[2] != 2) {
    fail_size(operation, input.name, array, "HxWx2x..., as cat(3, x, y) gives");
  }
  return Array(to_library(input.role,
                          column_major(const_cast<void*>(array.data), array.dtype, array.shape)));
}

Dims transposed(Role role, Dims dims) {
  if (role == Role::image) std::swap(dims[-2], dims[-1]);
  if (has_pairs(role)) std::swap(dims[-3], dims[-2]);
  if (role == Role::tensors) std::swap(dims[-4], dims[-3]);
  return dims;
}

View transposed(Role role, View view) {
  view = with_x_and_y_exchanged(role, view);
  return {view.data, view.dtype, view.device, transposed(role, view.shape),
          transposed(role, view.strides)};
}

Lattice transposed(const Lattice& lattice) {
  return {lattice.y,
          lattice.x,
          {lattice.step.cols, lattice.step.rows},
          {lattice.window.cols, lattice.window.rows}};
}

Dims size_in_matlab(Role role, const Dims& shape) {
  Dims size = role == Role::number ? Dims{1, 1} : Dims{};
  for (const std::int64_t extent : reversed(shape)) {
    size.push_back(extent);
    if (role == Role::shift && size.size() == 1) size.push_back(1);
  }
  if (has_pairs(role) || role == Role::matrices) std::swap(size[0], size[1]);
  if (has_pairs(role)) std::swap(size[1], size[2]);
  if (role == Role::tensors) std::rotate(&size[0], &size[2], &size[3] + 1);
  return size;
}

Lattice lattice_to_library(std::string_view operation, const ConstView& centres,
                           const ConstView& shift, Size window) {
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
  return {y - 1,
          x - 1,
          {static_cast<std::int64_t>(x_step), static_cast<std::int64_t>(y_step)},
          {window.cols, window.rows}};
}

void count_from_one(Role role, const View& array) {
  const std::int64_t count = array.shape.product();
  if (role == Role::points) {
    for (std::int64_t i = 0; i < count; ++i) store(array, i, element(array, i) + 1);
  }
  if (role != Role::matrices) return;
  for (std::int64_t first = 0; first < count; first += 6) {
    std::array<double, 6> matrix{};
    for (int i = 0; i < 6; ++i) matrix[i] = element(array, first + i);
    for (int row = 0; row < 2; ++row) {
      const auto at = [&](int col) { return matrix[swap_x_and_y(row) + 2 * swap_x_and_y(col)]; };
      store(array, first + row, at(0));
      store(array, first + row + 2, at(1));
      store(array, first + row + 4, at(2) - ((at(0) + at(1)) - 1));
    }
  }
}

}  // namespace tilewise::matlab
