#pragma once

#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>

#include "tilewise/tilewise.hpp"

namespace tilewise::python {

using Code = nanobind::dlpack::dtype_code;

// How DLPack spells a DType.
struct Spelling {
  DType dtype;
  Code code;

  [[nodiscard]] nanobind::dlpack::dtype dlpack() const {
    return {.code = static_cast<std::uint8_t>(code),
            .bits = static_cast<std::uint8_t>(8 * size_of(dtype)),
            .lanes = 1};
  }
};

inline constexpr std::array<Spelling, 13> spellings{{
    {DType::float32, Code::Float},
    {DType::float64, Code::Float},
    {DType::uint8, Code::UInt},
    {DType::uint16, Code::UInt},
    {DType::int16, Code::Int},
    {DType::int32, Code::Int},
    {DType::int64, Code::Int},
    {DType::int8, Code::Int},
    {DType::uint32, Code::UInt},
    {DType::uint64, Code::UInt},
    {DType::float16, Code::Float},
    {DType::boolean, Code::Bool},
    {DType::bfloat16, Code::Bfloat},
}};

}  // namespace tilewise::python
