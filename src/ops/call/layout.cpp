#include "ops/call/layout.hpp"

#include "core/errors.hpp"
#include "core/system/system.hpp"

namespace tilewise::ops {

bool is_dense(const ConstView& view) {
  std::int64_t stride = 1;
  for (int axis = view.shape.size() - 1; axis >= 0; --axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != stride) return view.shape.product() == 0;
    stride *= view.shape[axis];
  }
  return true;
}

std::size_t dense_bytes(const Dims& shape, DType dtype, Device device) {
  double bytes = size_of(dtype);
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail_value("the shape {} has a negative side", describe(shape));
    bytes *= static_cast<double>(extent);
  }
  // A system that overcommits would grant more than its memory, and then kill the process.
  if (bytes > 0x1p56 || (!device.is_cuda() && bytes > 0x1p28 && bytes > os::memory_bytes())) {
    fail(Error::Kind::memory, "out of memory: an array of shape {} and type {} needs {:.3g} bytes",
         describe(shape), name(dtype), bytes);
  }
  return static_cast<std::size_t>(shape.product()) * size_of(dtype);
}

}  // namespace tilewise::ops
