// From a run-time DType to a C++ type.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "tilewise/dtype.hpp"

namespace tilewise {

// The element types that C++ lacks, or (bool) may not read from arbitrary bytes. They can only be
// read, by `static_cast` to an arithmetic type.
struct Boolean {
  std::uint8_t byte;

  template <class T>
  explicit operator T() const {
    return static_cast<T>(byte != 0);
  }
};

struct BFloat16 {
  std::uint16_t bits;

  template <class T>
  explicit operator T() const {
    return static_cast<T>(std::bit_cast<float>(std::uint32_t{bits} << 16));
  }
};

struct Float16 {
  std::uint16_t bits;

  template <class T>
  explicit operator T() const {
    // Moved into a float's fields, the exponent lacks only the difference of the two biases.
    const std::uint32_t fields = (bits & 0x7FFFU) << 13;
    const bool finite = (bits & 0x7C00U) != 0x7C00U;
    const float magnitude = finite ? std::bit_cast<float>(fields) * 0x1p112F
                                   : std::bit_cast<float>(fields | 0x7F800000U);
    return static_cast<T>((bits & 0x8000U) != 0 ? -magnitude : magnitude);
  }
};

// Calls `visitor(std::type_identity<T>{})` with the element type T.
template <class Visitor>
decltype(auto) with_element_type(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::boolean:
      return visitor(std::type_identity<Boolean>{});
    case DType::int8:
      return visitor(std::type_identity<std::int8_t>{});
    case DType::uint8:
      return visitor(std::type_identity<std::uint8_t>{});
    case DType::int16:
      return visitor(std::type_identity<std::int16_t>{});
    case DType::uint16:
      return visitor(std::type_identity<std::uint16_t>{});
    case DType::int32:
      return visitor(std::type_identity<std::int32_t>{});
    case DType::uint32:
      return visitor(std::type_identity<std::uint32_t>{});
    case DType::int64:
      return visitor(std::type_identity<std::int64_t>{});
    case DType::uint64:
      return visitor(std::type_identity<std::uint64_t>{});
    case DType::float16:
      return visitor(std::type_identity<Float16>{});
    case DType::bfloat16:
      return visitor(std::type_identity<BFloat16>{});
    case DType::float32:
      return visitor(std::type_identity<float>{});
    case DType::float64:
      break;
  }
  return visitor(std::type_identity<double>{});
}

// The same for a result's type, which is float32 or float64.
template <class Visitor>
decltype(auto) with_real_type(DType dtype, Visitor&& visitor) {
  if (dtype == DType::float32) return visitor(std::type_identity<float>{});
  return visitor(std::type_identity<double>{});
}

}  // namespace tilewise
