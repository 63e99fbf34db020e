#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "tilewise/dtype.hpp"

namespace tilewise {

inline constexpr int max_batch_axes = 8;

/// Where memory lives, or where work runs.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {.kind = Kind::cuda, .index = index}; }

  [[nodiscard]] constexpr bool is_cuda() const { return kind == Kind::cuda; }
  bool operator==(const Device&) const = default;
};

/// "cpu", "cuda:0" and so on.
std::string name(Device device);

/// A shape or its strides, held without allocating.
class Dims {
 public:
  static constexpr int capacity = 16;

  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span<const std::int64_t>(values.begin(), values.size())) {}
  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  /// Throws Error beyond `capacity` values.
  void push_back(std::int64_t value) {
    if (size_ == capacity) throw_too_many_axes();
    values_[size_++] = value;
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const std::int64_t* data() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* begin() const { return data(); }
  [[nodiscard]] const std::int64_t* end() const { return data() + size_; }

  /// A negative axis counts from the end: `shape[-1]` is the number of columns.
  std::int64_t operator[](int axis) const { return values_[axis < 0 ? axis + size_ : axis]; }
  std::int64_t& operator[](int axis) { return values_[axis < 0 ? axis + size_ : axis]; }

  /// The number of elements in an array of this shape.
  [[nodiscard]] std::int64_t product() const {
    std::uint64_t result = 1;  // Unsigned: huge sides may overflow on the way to a side of 0.
    for (const std::int64_t value : *this) result *= static_cast<std::uint64_t>(value);
    return static_cast<std::int64_t>(result);
  }

  bool operator==(const Dims&) const = default;

 private:
  [[noreturn]] static void throw_too_many_axes();

  std::array<std::int64_t, capacity> values_{};
  int size_ = 0;
};

/// The strides of a dense array in row-major order.
Dims dense_strides(const Dims& shape);

/// Describes memory that an operation reads, and owns none of it. Strides count elements and may
/// be negative or zero. `data` points at the first element and is aligned to its size.
struct ConstView {
  const void* data = nullptr;
  DType dtype = DType::float32;
  Device device{};
  Dims shape{};
  Dims strides{};
};

/// A ConstView that may be written.
struct View {
  void* data = nullptr;
  DType dtype = DType::float32;
  Device device{};
  Dims shape{};
  Dims strides{};

  operator ConstView() const {  // NOLINT(google-explicit-constructor): as T* becomes const T*.
    return {.data = data, .dtype = dtype, .device = device, .shape = shape, .strides = strides};
  }
};

/// Views dense row-major memory.
template <class T>
View view(T* data, const Dims& shape, Device device = Device::cpu()) {
  return {data, dtype_of<T>(), device, shape, dense_strides(shape)};
}

template <class T>
ConstView view(const T* data, const Dims& shape, Device device = Device::cpu()) {
  return {data, dtype_of<T>(), device, shape, dense_strides(shape)};
}

}  // namespace tilewise
