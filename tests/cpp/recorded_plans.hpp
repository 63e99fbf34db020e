// The plans that a call of the public API would launch on a card. The test program is linked with
// recorded_plans.cpp in the place of the runtime layer, so no memory exists and nothing runs.
#pragma once

#include <functional>
#include <vector>

#include "cuda/runtime/plan.hpp"
#include "tilewise/tilewise.hpp"

namespace tilewise::cuda {

struct Recording {
  std::vector<Plan> plans;
  std::int64_t scratch_bytes = 0;  // The most that was held at once.
  std::int64_t result_bytes = 0;
};

Recording record(const Limits& card, const std::function<Array()>& call);

// A dense GPU array with an address but no memory.
inline View imaginary(const Dims& shape, DType dtype = DType::float32) {
  return Array(shape, dtype, Device::cuda());
}

}  // namespace tilewise::cuda
