#include "ops/call/worker.hpp"

#include "core/dispatch.hpp"
#include "core/interrupt.hpp"

namespace tilewise::ops {
namespace {

template <class From, class To>
const From* scatter_axis(const From* from, To* to, const View& layout, int axis) {
  if (axis == layout.shape.size()) {
    *to = static_cast<To>(*from);
    return from + 1;
  }
  const std::int64_t extent = layout.shape[axis];
  const std::int64_t stride = layout.strides[axis];
  if (axis == layout.shape.size() - 1) {
    if (extent > 1000) stop_if_interrupted();
    for (std::int64_t i = 0; i < extent; ++i) to[i * stride] = static_cast<To>(from[i]);
    return from + extent;
  }
  for (std::int64_t i = 0; i < extent; ++i) {
    from = scatter_axis(from, to + i * stride, layout, axis + 1);
  }
  return from;
}

template <class From, class To = From>
void scatter_as(const void* from, const View& to) {
  scatter_axis(static_cast<const From*>(from), static_cast<To*>(to.data), to, 0);
}

}  // namespace

void Worker::scatter(const void* from, DType dtype, const View& to) const {
  if (queue != nullptr) return cuda::scatter(from, dtype, to, *queue);
  if (dtype != to.dtype) return scatter_as<double, float>(from, to);
  with_element_type(dtype, [&]<class T>(std::type_identity<T>) { scatter_as<T>(from, to); });
}

}  // namespace tilewise::ops
