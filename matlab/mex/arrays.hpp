// Between mxArray and the library's views.
#pragma once

#include <mex.h>

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

#include "tilewise/tilewise.hpp"

namespace tilewise::matlab {

// Of numeric and logical arrays.
std::optional<DType> dtype_of_array(const mxArray* array);
std::optional<DType> dtype_of_class(std::string_view class_name);

// The Allocator of results. The interpreter frees those that a call does not return.
Array allocate(const Dims& size, DType dtype, Device device);
mxArray* to_mx(const Array& allocated);

mxArray* make_struct(std::initializer_list<std::pair<const char*, mxArray*>> fields);

}  // namespace tilewise::matlab
