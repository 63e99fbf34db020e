#include "recorded_plans.hpp"

#include <algorithm>
#include <stdexcept>

#include "cuda/backend.hpp"
#include "cuda/runtime/launch.hpp"

namespace tilewise::cuda {
namespace {

Limits current_card;
Recording recording;
std::int64_t scratch_in_use = 0;

// Leaves room on both sides, for views that reverse or skip along an axis.
void* next_address(std::size_t bytes) {
  constexpr std::uintptr_t first = std::uintptr_t{1} << 48;
  static std::uintptr_t offset = 0;
  const std::uintptr_t room = (bytes / 256 + 1) * 256;
  const std::uintptr_t address = first + offset + room;
  offset = (offset + 4 * room) % (first << 8);
  return reinterpret_cast<void*>(address);
}

}  // namespace

Recording record(const Limits& card, const std::function<Array()>& call) {
  current_card = card;
  recording = {};
  const Array result = call();
  recording.result_bytes = result.shape().product() * size_of(result.dtype());
  return recording;
}

const Limits& limits(int /*device*/) { return current_card; }

void launch(const Plan& plan, const void* /*arguments*/, const void* /*host_bytes*/,
            const Queue& /*queue*/) {
  recording.plans.push_back(plan);
}

void compile_together(const Queue& queue, const std::function<void(const Queue&)>& steps) {
  steps(queue);
}

std::shared_ptr<void> allocate(std::size_t bytes, int /*device*/) {
  return {next_address(bytes), [](void*) {}};
}

std::shared_ptr<void> allocate_scratch(std::size_t bytes, const Queue& /*queue*/) {
  const auto size = static_cast<std::int64_t>(bytes);
  scratch_in_use += size;
  recording.scratch_bytes = std::max(recording.scratch_bytes, scratch_in_use);
  return {next_address(bytes), [size](void*) { scratch_in_use -= size; }};
}

void require_device(int /*device*/) {}
int first_usable_device() { return 0; }
void set_to_zero(void* /*data*/, std::size_t /*bytes*/, const Queue& /*queue*/) {}
void upload(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, const Queue& /*queue*/) {}

void run_staged(const Arrays& /*arrays*/, const Queue& /*queue*/, const Work& /*work*/) {
  throw std::logic_error("plans are recorded for GPU arrays only");
}

}  // namespace tilewise::cuda
