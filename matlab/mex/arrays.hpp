// Between mxArray and the library's views.
#pragma once

#include <mex.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tilewise/tilewise.hpp"

namespace tilewise::matlab {

// Of numeric and logical arrays.
std::optional<DType> dtype_of_array(const mxArray* array);
std::optional<DType> dtype_of_class(std::string_view class_name);

// The Allocator of results. The interpreter frees those that a call does not return.
Array allocate(const Dims& size, DType dtype, Device device);
mxArray* to_mx(const Array& allocated);

using Fields = std::vector<std::pair<std::string, mxArray*>>;
mxArray* make_struct(const Fields& fields);

}  // namespace tilewise::matlab
