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
  // A short last axis, such as that of x and y, would cost more to start on than to copy. Runs then
  // go along the axis before it, once for each of its elements.
  const bool is_grouped = plain.shape.size() > 1 && plain.shape[-1] <= 8 && dtype == to.dtype;
  const std::int64_t group = is_grouped ? plain.shape[-1] : 1;
  const int along = plain.shape.size() - (is_grouped ? 2 : 1);
  const std::int64_t cols = plain.shape[along];
  const std::int64_t runs = divide_up(cols, run_elements);
  const auto copy_runs = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t run = begin; run < end; ++run) {
      const std::int64_t left = run % runs * run_elements;
      std::int64_t offset = left * plain.strides[along];
      std::int64_t line = run / runs;
      for (int axis = along - 1; axis >= 0; line /= plain.shape[axis--]) {
        offset += line % plain.shape[axis] * plain.strides[axis];
      }
      const auto place = [&](std::int64_t k) {
        return Place::in({to.data, to.dtype}, offset + k * plain.strides[-1], 0,
                         plain.strides[along]);
      };
      const auto first = [&](std::int64_t k) -> const void* {
        return static_cast<const std::byte*>(from) +
               ((run / runs * cols + left) * group + k) * size_of(dtype);
      };
      const std::int64_t count = std::min(run_elements, cols - left);
      if (dtype == to.dtype) {
        for (std::int64_t k = 0; k < group; ++k) spread(first(k), group, count, place(k));
        continue;
      }
      with_real_type(dtype, [&]<class Real>(std::type_identity<Real>) {
        store_rect(static_cast<const Real*>(first(0)), count, {1, count}, place(0));
      });
    }
  };
  parallel_for(plain.shape.product() / (group * cols) * runs,
               20 + 0.5 * static_cast<double>(group * std::min(cols, run_elements)), copy_runs);
}

}  // namespace tilewise::cpu
