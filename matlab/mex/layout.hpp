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

View column_major(void* data, DType dtype, const Dims& size);

// Element `index` of MATLAB's array, in the order of memory.
double element(const ConstView& array, std::int64_t index);

// Views MATLAB's array in the library's terms:
//   number           1x1x...    [...]
//   shift            2x1x...    [..., 2]
//   weights          Kx...      [..., K]; a vector along any dimension is [K]
//   image            HxWx...    [..., W, H]
//   matrices         2x3x...    [..., 2, 3], whose elements are yet to be converted
//   stack            HxWxKx...  [..., K, W, H]
//   points, field    HxWx2x...  [..., W, H, 2]; points still count from 1
//   tensors          HxWx2x2x...  [..., W, H, 2, 2]
View to_library(Role role, const View& array);

// The same for an input, after checking its shape. Matrices become float64 ones of the library's
// points. They lead to the library's points too, or with `to_one_based` to those that count from 1.
Array input_to_library(std::string_view operation, const Signature::Input& input,
                       const ConstView& array, bool to_one_based);

// A guess as `track` takes it, for images that are upright. It is a field's shift, a shift or
// matrices.
Array guess_to_library(std::string_view operation, const ConstView& guess, bool is_field);

// The same memory with rows and columns, and x and y, exchanged.
View transposed(Role role, View view);
Dims transposed(Role role, Dims dims);
Lattice transposed(const Lattice& lattice);

// MATLAB's size for a result of the library.
Dims size_in_matlab(Role role, const Dims& shape);

// The centres of a field's shift, which must be evenly spaced.
Lattice lattice_to_library(std::string_view operation, const ConstView& centres,
                           const ConstView& shift, Size window);

// Turns the library's points or matrices, once they lie in MATLAB's array, into MATLAB's.
void count_from_one(Role role, const View& array);

// Between views of one shape and type.
void copy(ConstView source, View target);

}  // namespace tilewise::matlab
