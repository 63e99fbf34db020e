// Which of a host operand's elements travel to the GPU, and how they lie once there.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/problem.hpp"

namespace tilewise::cuda {

// Elements on the host, in the order in which they are sent.
struct Source {
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t stride = 1;  // In elements.

    bool operator==(const Axis&) const = default;
  };

  const void* data = nullptr;
  int element_bytes = 1;
  int rank = 1;
  std::array<Axis, max_batch_axes + 3> axes{};  // Innermost first.

  bool operator==(const Source&) const = default;

  [[nodiscard]] std::int64_t bytes() const;

  // Copies `count` of those bytes, from `first` on, on several threads. Both are whole elements.
  void gather(void* to, std::int64_t first, std::int64_t count) const;
};

Source dense_source(const void* data, std::int64_t bytes);

// An operand in as few bytes as come easily. Axes of stride 0 stay so. Elements that fill or share
// their stretch of memory, as overlapping windows do, keep their strides; others become dense.
struct Packing {
  Packing(const Batch& batch, const Operand& operand);

  // The operand, once the source's bytes are at `device_data`.
  [[nodiscard]] Operand at(const void* device_data) const;

  Source source;

 private:
  Operand packed_;
  std::int64_t first_element_ = 0;
};

}  // namespace tilewise::cuda
