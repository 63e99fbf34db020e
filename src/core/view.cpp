#include "tilewise/view.hpp"

#include <array>

#include "core/errors.hpp"

namespace tilewise {

std::string_view name(DType dtype) {
  constexpr std::array names = {"bool",     "int8",    "uint8",  "int16",  "uint16",
                                "int32",    "uint32",  "int64",  "uint64", "float16",
                                "bfloat16", "float32", "float64"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::string name(Device device) {
  return device.is_cuda() ? fmt::format("cuda:{}", device.index) : "cpu";
}

void Dims::throw_too_many_axes() {
  fail_value("an array has more than {} axes; at most {} batch axes work", capacity,
             max_batch_axes);
}

Dims dense_strides(const Dims& shape) {
  Dims strides = shape;
  std::uint64_t stride = 1;  // Unsigned for the same reason as in Dims::product.
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(shape[axis]);
  }
  return strides;
}

}  // namespace tilewise
