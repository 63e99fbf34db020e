// Device memory, contexts, the kernel cache and graph capture, on the emulator.
#include <latch>
#include <thread>
#include <vector>

#include "checks.hpp"
#include "cuda/runtime/launch.hpp"
#include "emulated.hpp"
#include "reference.hpp"

namespace tilewise::cuda {
namespace {

ConstView on_gpu(ConstView view, int device = 0) {
  view.device = Device::cuda(device);
  return view;
}

// Convolving with a mask that is 1 in its last corner gives the image's top left part.
class Cropping {
 public:
  // No two tests use one size, so that each starts with a cold cache.
  explicit Cropping(std::int64_t side) : side_(side), mask_({side, side}, DType::float32) {
    std::ranges::fill(mask_.values<float>(), 0);
    mask_.values<float>().back() = 1;
    // Too small to show, but now the mask has no two factors that would take its place.
    mask_.values<float>().front() = 1e-30F;
  }

  [[nodiscard]] Array run(const Context& context = {}, int device = 0) const {
    return convolve(on_gpu(images_, device), mask_, {.mode = Mode::valid}, context);
  }

  [[nodiscard]] Array run_with_mask_on_gpu(const Context& context) const {
    return convolve(on_gpu(images_), on_gpu(mask_), {.mode = Mode::valid}, context);
  }

  void check(const Array& result) const {
    expect_everywhere(result, {3, 31 - side_, 31 - side_}, DType::float32, [&](const Dims& i) {
      return Expected{.value = at(images_, {i[0], i[1], i[2]})};
    });
  }

 private:
  std::int64_t side_;
  Array images_ = random_array<float>({3, 30, 30});
  Array mask_;
};

TEST(Runtime, ReadsTheCardsLimits) {
  const Limits& card_limits = limits(0);
  EXPECT_EQ(card_limits.arch, 90);
  EXPECT_EQ(card_limits.multiprocessors, 2);
  EXPECT_EQ(card_limits.threads_per_multiprocessor, 2048);
  EXPECT_EQ(card_limits.shared_per_multiprocessor, 228 * 1024);
  EXPECT_EQ(card_limits.shared_per_block, 227 * 1024);
}

TEST(Runtime, WorksAgainAfterRunningOutOfMemory) {
  const Cropping cropping(2);
  {
    const ScopedVariable small_gpu("TILEWISE_EMULATOR_MEMORY", "1000");
    EXPECT_THAT([&] { return cropping.run(); }, throws(Error::Kind::memory, "convolve: ", "bytes"));
    EXPECT_THAT([] { allocate_scratch(2000, {}); }, throws(Error::Kind::memory, "2000 bytes"));
  }
  cropping.check(cropping.run());
  EXPECT_EQ(emulator_count("memory"), 0);
}

TEST(Runtime, ScratchLivesUntilItsStreamHasUsedIt) {
  const LazyStream stream;
  set_to_zero(allocate_scratch(100, stream.queue()).get(), 100, stream.queue());
  EXPECT_EQ(emulator_count("memory"), 100);
  stream.finish();
  EXPECT_EQ(emulator_count("memory"), 0);
}

TEST(Runtime, AnArrayLivesUntilEveryStreamHasUsedIt) {
  const LazyStream stream;
  const Array zeros({100}, DType::float32, Device::cuda(0));
  {
    const Array temporary({100, 1, 1}, DType::float32, Device::cuda(0));
    set_to_zero(temporary.view().data, 400, stream.queue());
    dot(temporary, temporary, {.out = zeros, .stream = stream.handle()});
  }
  stream.finish();
  expect_everywhere(zeros, {100}, DType::float32, [](const Dims&) { return Expected{}; });
}

TEST(Runtime, ScratchComesFromTheCallersAllocator) {
  std::weak_ptr<void> lent;
  const Allocator allocator = [&](const Dims& shape, DType dtype, Device device) {
    EXPECT_EQ(device, Device::cuda(1));
    EXPECT_EQ(shape.product() * size_of(dtype), 100);
    Array array(shape, dtype);
    lent = array.owner();
    return array;
  };
  std::shared_ptr<void> scratch = allocate_scratch(100, {.device = 1, .scratch = &allocator});
  EXPECT_EQ(scratch, lent.lock());
  scratch.reset();
  EXPECT_TRUE(lent.expired());
}

TEST(Runtime, LeavesTheCallersContextCurrent) {
  const auto current = [] {
    api::Context context = nullptr;
    driver().cuCtxGetCurrent(&context);
    return context;
  };
  const Cropping cropping(3);
  cropping.check(cropping.run());
  EXPECT_EQ(current(), nullptr);
  const ContextScope scope(card(0));
  cropping.check(cropping.run({}, 1));
  EXPECT_EQ(current(), card(0).context);
}

TEST(Runtime, EightThreadsCompileAKernelOnce) {
  const Cropping cropping(4);
  const Counter modules("modules");
  std::latch start(8);
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      start.arrive_and_wait();
      cropping.check(cropping.run());
    });
  }
  threads.clear();
  EXPECT_EQ(modules.growth(), 1);
}

TEST(Runtime, StepsAreRepeatedOnlyWhileTheyLackKernels) {
  const Array from = array_of<double>({2}, {1, 2});
  const Array same({2}, DType::float64, Device::cuda(1));
  const Array rounded({2}, DType::float32, Device::cuda(1));
  int runs = 0;
  const auto steps = [&](const Queue& queue) {
    ++runs;
    scatter(from.view().data, DType::float64, same, queue);
    scatter(same.view().data, DType::float64, rounded, queue);
  };
  const Counter modules("modules");
  const Counter launches("launches");
  compile_together({.device = 1}, steps);
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(launches.growth(), 2);
  EXPECT_EQ(at(rounded, {0}), 1);
  EXPECT_EQ(at(rounded, {1}), 2);
  compile_together({.device = 1}, steps);
  EXPECT_EQ(runs, 3);
  EXPECT_EQ(modules.growth(), 2);
}

TEST(Runtime, AColdCallCanBeCaptured) {
  const Cropping cropping(5);
  const LazyStream stream;
  stream.set_capturing(true);
  const Array result = cropping.run({.stream = stream.handle()});
  stream.set_capturing(false);
  EXPECT_EQ(emulator_count("unfinished"), 1);
  stream.finish();
  cropping.check(result);
}

TEST(Runtime, ALargeHostMaskWorksButCannotBeCaptured) {
  const Cropping cropping(25);
  const LazyStream stream;
  const Array result = cropping.run({.stream = stream.handle()});
  stream.finish();
  cropping.check(result);
  stream.set_capturing(true);
  EXPECT_THAT([&] { return cropping.run({.stream = stream.handle()}); },
              throws(Error::Kind::value, "CUDA graph", "2 KB"));
  const Array moved = cropping.run_with_mask_on_gpu({.stream = stream.handle()});
  stream.set_capturing(false);
  stream.finish();
  cropping.check(moved);
}

}  // namespace
}  // namespace tilewise::cuda
