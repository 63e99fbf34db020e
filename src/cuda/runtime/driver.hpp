// Opens NVIDIA's driver, and turns its failures into errors.
#pragma once

#include <string>
#include <string_view>

#include "cuda/runtime/driver_api.hpp"

namespace tilewise::cuda {

inline constexpr int oldest_cuda_major = 12;

// "12.4" for 12040.
std::string version_text(int version);

// Starts the driver at the first call. Throws if there is none, and in a forked child.
const api::Driver& driver();

// Whether this process was forked after the driver started. It must then leave the driver alone.
bool is_forked_child();

// `action` completes "the GPU failed to".
[[noreturn]] void fail_driver(api::Status status, std::string_view action);

inline void check(api::Status status, std::string_view action) {
  if (status != api::success) fail_driver(status, action);
}

}  // namespace tilewise::cuda
