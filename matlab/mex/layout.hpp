// How MATLAB's arrays and coordinates correspond to the library's.
//
// A column-major array is a row-major one with the axes reversed, so the library reads MATLAB's
// memory in place and sees every image transposed. Its x is then MATLAB's y - 1, and its y is
// MATLAB's x - 1. Only this file knows that.
//
// "MATLAB's array" means a dense column-major view whose shape is MATLAB's `size`.
#pragma once

#include <cstdint>
#include <string_view>

#include "tilewise/tilewise.hpp"

namespace tilewise::matlab {

ConstView column_major(const void* data, DType dtype, const Dims& size);
View column_major(void* data, DType dtype, const Dims& size);

// Element `index` of MATLAB's array, in the order of memory.
double element(const ConstView& array, std::int64_t index);

// What each item of a batch is: in MATLAB, and then in the library.
enum class Item : std::uint8_t {
  number,  // 1x1x...    [...]
  shift,   // 2x1x...    [..., 2]
  image,   // HxWx...    [..., W, H]
  stack,   // HxWxKx...  [..., K, W, H]
  pairs,   // HxWx2x...  [..., W, H, 2]: shifts, or points that still count from 1
};

// Views MATLAB's array in the library's terms.
ConstView to_library(Item item, const ConstView& array);
View to_library(Item item, const View& array);
Size to_library(Size size);

// The same memory with rows and columns, and x and y, exchanged.
ConstView transposed(Item item, const ConstView& array);

// MATLAB's size for a result of the library.
Dims size_in_matlab(Item item, const Dims& shape);

// Kx... as [..., K], and a vector along any dimension as [K].
ConstView weights_to_library(const ConstView& weights);

// HxWx2x... as Item::pairs, after checking that shape.
ConstView pairs_to_library(std::string_view operation, std::string_view name,
                           const ConstView& pairs);

// 2x3x... or 3x3x... as float64 matrices of the library's points. They lead to the library's
// points too, or with `to_one_based` to points that count from 1.
Array matrices_to_library(std::string_view operation, const ConstView& matrices, bool to_one_based);

// The centres of a field's shift, which must be evenly spaced.
Lattice lattice_to_library(std::string_view operation, const ConstView& centres,
                           const ConstView& shift);

// These copy a result of the library into an array from `allocate`.
Array to_matlab(Item item, const ConstView& result, const Allocator& allocate);
Array points_to_matlab(const ConstView& points, const Allocator& allocate);
Array matrices_to_matlab(const ConstView& matrices, const Allocator& allocate);

}  // namespace tilewise::matlab
