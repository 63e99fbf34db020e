// A plan says which kernel solves a problem and how to launch it. Plans are chosen from the problem
// and the card's limits alone, with no CUDA call, so they are tested without a GPU.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

namespace tilewise::cuda {

struct Limits {
  int arch = 0;  // 90 stands for sm_90.
  int multiprocessors = 0;
  int threads_per_multiprocessor = 0;
  int shared_per_multiprocessor = 0;  // Bytes.
  int shared_per_block = 0;           // Bytes, once a kernel has opted in.
};

// One specialisation of <family>/<name>.cuh, which defines a kernel of the same name. The file
// reads its constants as `constexpr SomeShape shape = TILEWISE_CONSTANTS;`, and the compiler
// defines that macro as these ints in braces. This struct is also the key of the kernel cache.
struct Kernel {
  static constexpr int max_constants = 48;

  std::string_view name;  // Of a string literal.
  std::array<std::int32_t, max_constants> constants{};
  int constant_count = 0;

  bool operator==(const Kernel&) const = default;
};

// `Shape` is a struct of ints, and of such structs, that host and device code share.
template <class Shape>
Kernel specialise(std::string_view name, const Shape& shape) {
  static_assert(std::has_unique_object_representations_v<Shape> && alignof(Shape) == 4);
  static_assert(sizeof(Shape) <= sizeof(Kernel::constants));
  Kernel kernel{.name = name, .constant_count = sizeof(Shape) / 4};
  std::memcpy(kernel.constants.data(), &shape, sizeof(Shape));
  return kernel;
}

// Grids and blocks have one dimension.
struct Plan {
  Kernel kernel;
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;

  // From sm_90 on, the kernel may start while the previous one of its stream still runs. It must
  // call `wait_for_previous_kernel` before it touches memory.
  bool starts_early = false;

  bool operator==(const Plan&) const = default;
};

}  // namespace tilewise::cuda
