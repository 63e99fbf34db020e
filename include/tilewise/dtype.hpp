#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tilewise {

/// The type of an array's elements, in the machine's byte order. Operations read all of them in
/// place; uint8, uint16, int16, int32, float32 and float64 are the tuned ones.
enum class DType : std::uint8_t {
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

/// NumPy's name for the type: "bool", "uint8", "float32" and so on.
std::string_view name(DType dtype);

/// The size of one element in bytes.
constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::int8:
    case DType::uint8:
      return 1;
    case DType::int16:
    case DType::uint16:
    case DType::float16:
    case DType::bfloat16:
      return 2;
    case DType::int32:
    case DType::uint32:
    case DType::float32:
      return 4;
    default:
      return 8;
  }
}

/// True for the integer types and for `boolean`.
constexpr bool is_integer(DType dtype) { return dtype < DType::float16; }

/// The DType of a C++ arithmetic type.
template <class T>
  requires(std::is_arithmetic_v<T> && sizeof(T) <= 8)
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? DType::int16 : DType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  } else {
    return std::is_signed_v<T> ? DType::int64 : DType::uint64;
  }
}

}  // namespace tilewise
