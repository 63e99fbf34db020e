// The header of NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tilewise/view.hpp"

namespace tilewise::cli {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

struct NpyHeader {
  Dims shape;
  DType dtype = DType::float64;
  bool swapped = false;  // The byte order is not this machine's.
  bool fortran_order = false;
  std::int64_t data_offset = 0;
};

// `start` is the start of a file, with at least all of its header.
NpyHeader parse_npy_header(std::string_view start);

// For row-major data in this machine's byte order.
std::string format_npy_header(const Dims& shape, DType dtype);

}  // namespace tilewise::cli
