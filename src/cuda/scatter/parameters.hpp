#pragma once

#include "cuda/device/parameters.hpp"

namespace tilewise::device {

struct ScatterShape {
  int from_type = types::float32;
  int to_type = types::float32;
};

struct ScatterArguments {
  static constexpr int threads = 256;
  static constexpr int max_rank = 16;

  const void* from = nullptr;
  void* to = nullptr;
  Long count = 0;
  int rank = 0;
  Long extents[max_rank] = {};
  Long strides[max_rank] = {};
};

}  // namespace tilewise::device
