// Copies a dense array to one with any strides and type. Threads take runs of its last axis.
#include <algorithm>
#include <cstddef>

#include "core/dispatch.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/simd/store.hpp"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t run_elements = 1024;

// Without axes of extent 1, and with neighbours joined where they continue each other.
View simplified(const View& view) {
  View plain{view.data, view.dtype, view.device, {1}, {1}};
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    const std::int64_t extent = view.shape[axis];
    if (extent == 1) continue;
    if (plain.shape[-1] != 1 && plain.strides[-1] != extent * view.strides[axis]) {
      plain.shape.push_back(1);
      plain.strides.push_back(0);
    }
    plain.shape[-1] *= extent;
    plain.strides[-1] = view.strides[axis];
  }
  return plain;
}

}  // namespace

void scatter(const void* from, DType dtype, const View& to) {
  const View plain = simplified(to);
  const std::int64_t cols = plain.shape[-1];
  const std::int64_t runs = divide_up(cols, run_elements);
  const auto copy_runs = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t run = begin; run < end; ++run) {
      const std::int64_t left = run % runs * run_elements;
      std::int64_t offset = left * plain.strides[-1];
      std::int64_t line = run / runs;
      for (int axis = plain.shape.size() - 2; axis >= 0; line /= plain.shape[axis--]) {
        offset += line % plain.shape[axis] * plain.strides[axis];
      }
      const Place place = Place::in({to.data, to.dtype}, offset, 0, plain.strides[-1]);
      const void* first =
          static_cast<const std::byte*>(from) + (run / runs * cols + left) * size_of(dtype);
      const std::int64_t count = std::min(run_elements, cols - left);
      if (dtype == to.dtype) {
        spread(first, count, place);
        continue;
      }
      with_real_type(dtype, [&]<class Real>(std::type_identity<Real>) {
        store_rect(static_cast<const Real*>(first), count, {1, count}, place);
      });
    }
  };
  parallel_for(plain.shape.product() / cols * runs,
               20 + 0.5 * static_cast<double>(std::min(cols, run_elements)), copy_runs);
}

}  // namespace tilewise::cpu
