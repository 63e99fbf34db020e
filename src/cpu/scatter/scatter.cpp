// Copies a dense array to one with any strides and type. Threads take runs of its last axis.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "core/cutting.hpp"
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

template <int Bytes>
void spread(const std::byte* from, std::int64_t count, std::byte* to, std::int64_t stride) {
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * stride * Bytes, from + i * Bytes, Bytes);
}

// To the last axis of `to`, from its start on.
void copy_run(const std::byte* from, DType dtype, std::int64_t count, const View& to) {
  alignas(8) std::array<std::byte, 8 * run_elements> rounded;  // NOLINT(*-member-init)
  if (dtype != to.dtype) {
    const bool is_dense = to.strides[-1] == 1;
    with_real_type(dtype, [&]<class Real>(std::type_identity<Real>) {
      store_rect(reinterpret_cast<const Real*>(from), count, {1, count},
                 {is_dense ? to.data : rounded.data(), to.dtype}, 0, count);
    });
    if (is_dense) return;
    from = rounded.data();
  }
  const int bytes = size_of(to.dtype);
  const auto copy = bytes == 1   ? spread<1>
                    : bytes == 2 ? spread<2>
                    : bytes == 4 ? spread<4>
                                 : spread<8>;
  copy(from, count, static_cast<std::byte*>(to.data), to.strides[-1]);
}

}  // namespace

void scatter(const void* from, DType dtype, const View& to) {
  const View plain = simplified(to);
  const std::int64_t cols = plain.shape[-1];
  const std::int64_t runs = divide_up(cols, run_elements);
  const auto copy_runs = [&](std::int64_t begin, std::int64_t end) {
    View part = plain;
    for (std::int64_t run = begin; run < end; ++run) {
      const std::int64_t left = run % runs * run_elements;
      std::int64_t offset = left * plain.strides[-1];
      std::int64_t line = run / runs;
      for (int axis = plain.shape.size() - 2; axis >= 0; line /= plain.shape[axis--]) {
        offset += line % plain.shape[axis] * plain.strides[axis];
      }
      part.data = plain.data;
      advance(part, offset);
      copy_run(static_cast<const std::byte*>(from) + (run / runs * cols + left) * size_of(dtype),
               dtype, std::min(run_elements, cols - left), part);
    }
  };
  parallel_for(plain.shape.product() / cols * runs,
               20 + 0.5 * static_cast<double>(std::min(cols, run_elements)), copy_runs);
}

}  // namespace tilewise::cpu
