#include "tilewise/array.hpp"

#include <new>

#include "core/errors.hpp"
#include "cpu/backend.hpp"
#include "cuda/backend.hpp"
#include "ops/call/layout.hpp"

namespace tilewise {

Array::Array(const Dims& shape, DType dtype, Device device) {
  // An empty array gets memory too, because some frameworks refuse a null pointer.
  const std::size_t bytes = std::max<std::size_t>(ops::dense_bytes(shape, dtype, device), 1);
  try {
    owner_ = device.is_cuda() ? cuda::allocate(bytes, device.index) : cpu::allocate(bytes);
  } catch (const std::bad_alloc&) {
    fail(Error::Kind::memory, "out of memory for an array of shape {} and type {} ({} bytes)",
         describe(shape), name(dtype), bytes);
  }
  view_ = {owner_.get(), dtype, device, shape, dense_strides(shape)};
}

void Array::check_host_values(DType dtype) const {
  if (dtype != view_.dtype) {
    fail(Error::Kind::type, "values: the array holds {}, not {}", name(view_.dtype), name(dtype));
  }
  if (view_.device.is_cuda()) {
    fail_value("values: the array is on {}; copy view().data to the host", name(view_.device));
  }
  if (!ops::is_dense(view_)) {
    fail_value("values: the array has strides {}; index view().data with them",
               describe(view_.strides));
  }
}

}  // namespace tilewise
