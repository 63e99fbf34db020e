#pragma once

#include <string_view>
#include <type_traits>

#include "tilewise/enums.hpp"

namespace tilewise {

/// NumPy's name for the type: "bool", "uint8", "float32" and so on.
std::string_view name(DType dtype);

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
