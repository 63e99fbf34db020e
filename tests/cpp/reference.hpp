// Test data, and the plain formulas that results are compared with.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <random>

#include "tilewise/tilewise.hpp"

namespace tilewise {

// Runs on the device that TILEWISE_TEST_DEVICE names, by default the CPU.
inline Context test_context() {
  const char* device = std::getenv("TILEWISE_TEST_DEVICE");
  return {.device = parse_device("test", device != nullptr ? device : "cpu")};
}

template <class T>
Array random_array(const Dims& shape) {
  Array array(shape, dtype_of<T>());
  std::mt19937 random(shape.product());
  std::uniform_real_distribution<double> distribution(std::is_signed_v<T> ? -100 : 0, 100);
  for (T& value : array.values<T>()) value = static_cast<T>(distribution(random));
  return array;
}

template <class T>
Array array_of(const Dims& shape, std::initializer_list<T> values) {
  Array array(shape, dtype_of<T>());
  std::ranges::copy(values, array.values<T>().begin());
  return array;
}

inline double value_at(const ConstView& view, std::int64_t offset) {
  switch (view.dtype) {
    case DType::uint8:
      return static_cast<const std::uint8_t*>(view.data)[offset];
    case DType::int32:
      return static_cast<const std::int32_t*>(view.data)[offset];
    case DType::int64:
      return static_cast<double>(static_cast<const std::int64_t*>(view.data)[offset]);
    case DType::float32:
      return static_cast<const float*>(view.data)[offset];
    default:
      return static_cast<const double*>(view.data)[offset];
  }
}

inline double at(const ConstView& view, std::initializer_list<std::int64_t> index) {
  std::int64_t offset = 0;
  const std::int64_t* stride = view.strides.data();
  for (const std::int64_t i : index) offset += i * *stride++;
  return value_at(view, offset);
}

// Folds an index back into an axis, one edge at a time. Gives -1 for the fill.
inline std::int64_t folded(std::int64_t index, std::int64_t size, Boundary boundary) {
  while (index < 0 || index >= size) {
    const bool low = index < 0;
    if (boundary == Boundary::constant) return -1;
    if (boundary == Boundary::nearest || size == 1) return low ? 0 : size - 1;
    if (boundary == Boundary::wrap) index += low ? size : -size;
    if (boundary == Boundary::reflect) index = low ? -1 - index : 2 * size - 1 - index;
    if (boundary == Boundary::mirror) index = low ? -index : 2 * size - 2 - index;
  }
  return index;
}

// A pixel of the extended image `item` of images[N, H, W].
inline double pixel(const ConstView& images, std::int64_t item, std::int64_t y, std::int64_t x,
                    Boundary boundary, double fill) {
  y = folded(y, images.shape[1], boundary);
  x = folded(x, images.shape[2], boundary);
  return y < 0 || x < 0 ? fill : at(images, {item, y, x});
}

// An output's value. Its error may be `slack`, plus the documented bound for a sum of its terms.
struct Expected {
  long double value = 0;
  double magnitude = 0;
  int terms = 0;
  double slack = 0;

  void add(long double term) {
    value += term;
    magnitude += std::abs(static_cast<double>(term));
    ++terms;
  }
};

inline void expect_everywhere(const Array& result, const Dims& shape, DType dtype,
                              const std::function<Expected(const Dims& index)>& formula) {
  ASSERT_EQ(result.shape(), shape);
  ASSERT_EQ(result.dtype(), dtype);
  const double round_off = is_integer(dtype) ? 0 : dtype == DType::float32 ? 0x1p-24 : 0x1p-53;
  const ConstView view = result;
  for (std::int64_t element = 0, count = shape.product(); element < count; ++element) {
    Dims index = shape;
    std::int64_t offset = 0;
    std::int64_t rest = element;
    for (int axis = shape.size() - 1; axis >= 0; --axis) {
      index[axis] = rest % shape[axis];
      rest /= shape[axis];
      offset += index[axis] * view.strides[axis];
    }
    const Expected expected = formula(index);
    const double bound = (std::min(expected.terms, 256) + 8) * round_off * expected.magnitude;
    ASSERT_NEAR(value_at(view, offset), static_cast<double>(expected.value), bound + expected.slack)
        << "at " << testing::PrintToString(std::vector(index.begin(), index.end()));
  }
}

}  // namespace tilewise
