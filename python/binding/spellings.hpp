#pragma once

#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "tilewise/tilewise.hpp"

namespace tilewise::python {

using Code = nanobind::dlpack::dtype_code;

// How DLPack and the buffer protocol spell a DType.
struct Spelling {
  DType dtype;
  Code code;
  std::string_view letters;  // Which of these stands for which size depends on the platform.

  [[nodiscard]] nanobind::dlpack::dtype dlpack() const {
    return {.code = static_cast<std::uint8_t>(code),
            .bits = static_cast<std::uint8_t>(8 * size_of(dtype)),
            .lanes = 1};
  }
};

inline constexpr std::array<Spelling, 13> spellings{{
    {.dtype = DType::float32, .code = Code::Float, .letters = "f"},
    {.dtype = DType::float64, .code = Code::Float, .letters = "d"},
    {.dtype = DType::uint8, .code = Code::UInt, .letters = "B"},
    {.dtype = DType::uint16, .code = Code::UInt, .letters = "H"},
    {.dtype = DType::int16, .code = Code::Int, .letters = "h"},
    {.dtype = DType::int32, .code = Code::Int, .letters = "il"},
    {.dtype = DType::int64, .code = Code::Int, .letters = "lq"},
    {.dtype = DType::int8, .code = Code::Int, .letters = "b"},
    {.dtype = DType::uint32, .code = Code::UInt, .letters = "IL"},
    {.dtype = DType::uint64, .code = Code::UInt, .letters = "LQ"},
    {.dtype = DType::float16, .code = Code::Float, .letters = "e"},
    {.dtype = DType::boolean, .code = Code::Bool, .letters = "?"},
    {.dtype = DType::bfloat16, .code = Code::Bfloat, .letters = ""},
}};

}  // namespace tilewise::python
