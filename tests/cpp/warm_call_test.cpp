// A control loop's call: once warm, and given `out`, it only launches a kernel.
#include <cstdlib>
#include <functional>
#include <new>

#include "emulated.hpp"
#include "reference.hpp"

namespace {
thread_local std::int64_t heap_allocations = 0;
}

// This program's `new` counts its calls.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++heap_allocations;
  return std::malloc(bytes);
}

void* operator new(std::size_t bytes) {
  if (void* data = operator new(bytes, std::nothrow)) return data;
  throw std::bad_alloc();
}

void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, std::size_t /*bytes*/) noexcept { std::free(data); }

namespace tilewise::cuda {
namespace {

void expect_only_a_launch(const char* operation, const std::function<Array(const Context&)>& call) {
  SCOPED_TRACE(operation);
  emulator_skip_kernels(true);
  const Array result = call({});
  const Context context{.out = result};
  call(context);

  const Counter launches("launches");
  const Counter waits("waits");
  const Counter uploaded("uploaded");
  emulator_count("peak");
  const std::int64_t before = heap_allocations;
  call(context);
  EXPECT_EQ(heap_allocations - before, 0);
  EXPECT_EQ(emulator_count("peak"), emulator_count("memory"));
  EXPECT_EQ(launches.growth(), 1);
  EXPECT_EQ(waits.growth(), 0);
  EXPECT_EQ(uploaded.growth(), 0);
  emulator_skip_kernels(false);
}

TEST(WarmCall, AllocatesNothingAndLaunchesOneKernel) {
  const Array regions({50, 26, 26}, DType::float64, Device::cuda());
  const Array templates({50, 20, 20}, DType::float64, Device::cuda());
  const Array points({10, 10, 2}, DType::float64, Device::cuda());
  const Array mask = random_array<float>({3, 3});
  const Array weights = random_array<float>({50});
  const Array matrix = random_array<double>({2, 3});
  for (const Metric metric : {Metric::product, Metric::zncc}) {
    expect_only_a_launch("match", [&](auto& c) { return match(regions, templates, metric, c); });
  }
  expect_only_a_launch("convolve", [&](auto& c) { return convolve(regions, mask, {}, c); });
  expect_only_a_launch("weighted_sum", [&](auto& c) { return weighted_sum(regions, weights, c); });
  expect_only_a_launch("dot", [&](auto& c) { return dot(regions, regions, c); });
  expect_only_a_launch("box_sum", [&](auto& c) { return box_sum(regions, 5, {}, c); });
  expect_only_a_launch("remap", [&](auto& c) { return remap(regions, points, {}, c); });
  expect_only_a_launch("warp_affine", [&](auto& c) { return warp_affine(regions, matrix, {}, c); });
}

}  // namespace
}  // namespace tilewise::cuda
