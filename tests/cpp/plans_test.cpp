// Plans against the cards' published limits, and their kernels against the real NVRTC.
#include <gmock/gmock.h>

#include <cstring>
#include <filesystem>
#include <set>
#include <string>

#include "benchmark_rows.hpp"
#include "cuda/match/parameters.hpp"
#include "cuda/runtime/kernel_files.hpp"
#include "cuda/transform/parameters.hpp"
#include "derivative_calls.hpp"
#include "emulator/cards.hpp"
#include "inspect_kernel.hpp"
#include "random_calls.hpp"

namespace tilewise::cuda {
namespace {

const Limits& card_of(int arch) { return *std::ranges::find(emulator::cards, arch, &Limits::arch); }

std::string arch_name(const testing::TestParamInfo<int>& arch) {
  return fmt::format("sm_{}", arch.param);
}

// What is wrong with a plan or a call, if anything.
std::string fault_of(const Plan& plan, const Limits& card) {
  if (plan.blocks < 1 || plan.threads < 32 || plan.threads > 1024 || plan.threads % 32 != 0 ||
      plan.shared_bytes < 0 || plan.shared_bytes > card.shared_per_block) {
    return fmt::format("{} with {} blocks, {} threads and {} shared bytes", plan.kernel.name,
                       plan.blocks, plan.threads, plan.shared_bytes);
  }
  return "";
}

std::string fault_of(RandomCall& call, const Limits& card) {
  const Recording recording = record(card, std::ref(call));
  if (recording.plans.empty()) return "no launch";
  for (const Plan& plan : recording.plans) {
    if (std::string fault = fault_of(plan, card); !fault.empty()) return fault;
  }
  const std::int64_t operand_bytes = call.input_bytes() + recording.result_bytes;
  const bool is_transform = std::ranges::any_of(
      recording.plans, [](const Plan& plan) { return plan.kernel.name == "measure_masks"; });
  const bool has_passes = is_transform || call.text().starts_with("gaussian");
  const std::int64_t allowed = has_passes ? 2 * recording.result_bytes : operand_bytes / 10;
  // A tile holds a whole mask, however few the outputs are.
  const std::int64_t one_tile = is_transform ? 256 * call.window_pixels() : 0;
  const std::int64_t copy =
      is_transform && call.text().ends_with("out") ? recording.result_bytes : 0;
  if (recording.scratch_bytes > std::max<std::int64_t>(allowed, 16 << 20) + one_tile + copy) {
    return fmt::format("{} bytes of scratch for {} of operands", recording.scratch_bytes,
                       operand_bytes);
  }
  return "";
}

using Plans = testing::TestWithParam<int>;
INSTANTIATE_TEST_SUITE_P(, Plans, testing::Values(75, 86, 90, 120), arch_name);

TEST_P(Plans, KeepToTheCardsLimitsAndToLittleScratch) {
  for (int seed = 0, faults = 0; seed < 14'000 && faults < 10; ++seed) {
    RandomCall call(seed);
    const std::string fault = fault_of(call, card_of(GetParam()));
    if (fault.empty()) continue;
    ++faults;
    ADD_FAILURE() << fault << ", for seed " << seed << ": " << call.text();
  }
}

// The launches of a call, which are checked against the card's limits.
std::vector<Plan> checked_plans(const Limits& card, const std::function<Array()>& call) {
  std::vector<Plan> plans = record(card, call).plans;
  EXPECT_FALSE(plans.empty());
  for (const Plan& plan : plans) EXPECT_EQ(fault_of(plan, card), "");
  return plans;
}

// One element, seen at every index of a shape.
ConstView repeated(const Dims& shape) {
  ConstView view = imaginary({1});
  view.shape = view.strides = shape;
  for (int axis = 0; axis < shape.size(); ++axis) view.strides[axis] = 0;
  return view;
}

constexpr std::int64_t longest = (1 << 30) - 1;

TEST_P(Plans, HoldAtTheLongestSidesAndWindows) {
  const auto check = [](const auto& call) { checked_plans(card_of(GetParam()), call); };
  const ConstView small = imaginary({3, 4});
  const ConstView matrix = imaginary({2, 3});
  for (const Size size : {Size(longest, 1), Size(1, longest), Size(longest, 9), Size(9, longest)}) {
    SCOPED_TRACE(fmt::format("({}, {})", size.rows, size.cols));
    const ConstView line = repeated({size.rows, size.cols});
    check([&] { return convolve(line, small, {Mode::same}); });
    check([&] { return convolve(line, line, {Mode::same}); });
    check([&] { return convolve(small, line, {Mode::same}); });
    check([&] { return weighted_sum(imaginary({2, size.rows, size.cols}), imaginary({2})); });
    check([&] { return dot(line, line); });
    check([&] { return match(line, line); });
    check([&] { return match(line, repeated({1, 1})); });
    check([&] { return box_sum(line, 5, {Mode::same}); });
    check([&] { return box_sum(line, longest, {Mode::same}); });
    check([&] { return box_sum(small, size, {Mode::same}); });
    check([&] { return affine_grid(matrix, size); });
    check([&] { return warp_perspective(line, imaginary({3, 3})); });
    check([&] { return remap(line, repeated({size.rows, size.cols, 2})); });
    check([&] { return warp_affine(repeated({longest, longest}), matrix, {.shape = size}); });
  }
  check([&] { return weighted_sum(imaginary({8 * longest, 1, 1}), repeated({8 * longest})); });
}

// The tiling decides the order of the sums.
TEST_P(Plans, TileAMatchAlikeAtAnyAddress) {
  const auto tiling = [](int region, int side, int offset) {
    View regions = imaginary({9000, region, region});
    View templates = imaginary({9000, side, side});
    for (View* view : {&regions, &templates}) view->data = static_cast<float*>(view->data) + offset;
    const Plan plan =
        record(card_of(GetParam()), [&] { return match(regions, templates); }).plans.at(0);
    device::MatchTilesShape shape;
    std::memcpy(static_cast<void*>(&shape), plan.kernel.constants.data(), sizeof(shape));
    shape.regions.width = shape.templates.width = 1;
    return specialise("match_tiles", shape);
  };
  for (int side = 8; side <= 40; side += 4) {
    for (int region = side + 4; region <= side + 24; region += 4) {
      EXPECT_TRUE(tiling(region, side, 0) == tiling(region, side, 1)) << side << " in " << region;
    }
  }
}

// Tiles of a chunked mask have the fewest outputs: 17 rows of one column make two.
TEST_P(Plans, LoseNoBlockOfAHugeBatch) {
  constexpr std::int64_t items = std::int64_t{1} << 31;
  const auto call = [] {
    return convolve(repeated({items, 17, 1}), repeated({items, 33, 1}), {Mode::same});
  };
  std::int64_t blocks = 0;
  for (const Plan& plan : checked_plans(card_of(GetParam()), call)) blocks += plan.blocks;
  EXPECT_EQ(blocks, 2 * items);
}

bool can_compile_for(int arch) {
  try {
    return nvrtc_without_driver().target_for(arch) != 0;
  } catch (const Error&) {
    return false;
  }
}

// The embedded files that define a kernel.
std::set<std::string> kernel_families() {
  std::set<std::string> families;
  for (int i = 0; i < kernel_files.count; ++i) {
    const std::string_view file = kernel_files.names[i];
    if (std::string_view(kernel_files.texts[i]).find("\nTILEWISE_KERNEL(") != std::string::npos) {
      families.emplace(std::filesystem::path(file).stem());
    }
  }
  return families;
}

// Calls that reach every kernel of the operations that measure motion.
Array measure_motion() {
  const View frame = imaginary({128, 128}, DType::uint16);
  const Field field = track(frame, frame);
  points(field.shift, field.lattice, 128);
  locate(imaginary({400, 400}, DType::float64), frame);
  const View movie = imaginary({3, 128, 128}, DType::uint16);
  return align(movie, std::nullopt, Model::affine);
}

TEST(Align, PlansWithinTheLimitsForEveryShape) {
  for (const Dims& shape :
       {Dims{32, 32}, Dims{80, 83}, Dims{32, 1500}, Dims{3, 100, 100}, Dims{4, 192, 192},
        Dims{5, 201, 199}, Dims{256, 256}, Dims{4, 240, 280}, Dims{4, 300, 300}, Dims{2, 60, 70},
        Dims{900, 512, 512}, Dims{3000, 4000}}) {
    for (const Model model : {Model::translation, Model::affine}) {
      const View images = imaginary(shape, DType::float32);
      const View reference = imaginary({shape[-2], shape[-1]}, DType::uint8);
      for (const View& partners : {reference, imaginary(shape, DType::float64)}) {
        const auto call = [&] { return align(images, partners, model); };
        EXPECT_FALSE(checked_plans(card_of(90), call).empty());
      }
    }
  }
}

using Kernels = testing::TestWithParam<int>;
INSTANTIATE_TEST_SUITE_P(, Kernels, testing::Values(75, 90, 120), arch_name);

TEST_P(Kernels, OfEveryFamilyCompile) {
  const int arch = GetParam();
  if (!can_compile_for(arch)) GTEST_SKIP() << "no NVRTC for this card";
  std::set<std::string> untried = kernel_families();
  const auto compile_untried = [&](const std::function<Array()>& call) {
    for (const Plan& plan : record(card_of(arch), call).plans) {
      if (untried.erase(std::string(plan.kernel.name)) == 0) continue;
      const KernelReport report = inspect(plan.kernel, arch);
      EXPECT_LE(report.registers * plan.threads, 64 * 1024) << source_of(plan.kernel);
      EXPECT_THAT(report.log, testing::Not(testing::HasSubstr("warning")));
    }
  };
  // Each card starts at other seeds, and so tries other variants.
  for (int seed = 1000 * arch; seed < 1000 * arch + 5000; ++seed) compile_untried(RandomCall(seed));
  compile_untried(measure_motion);
  compile_untried(differentiate);
  EXPECT_THAT(untried, testing::IsEmpty()) << "random_calls.hpp does not reach these kernels";
}

// No row's data needs one.
bool is_retry(const Plan& plan) {
  if (!plan.kernel.name.starts_with("transform")) return false;
  device::TransformShape shape;
  std::memcpy(static_cast<void*>(&shape), plan.kernel.constants.data(), sizeof(shape));
  return shape.is_retry != 0;
}

// Its output is also the quickest way to see what a change to a kernel does to its registers.
TEST(BenchmarkRows, SpillNoRegisters) {
  if (!can_compile_for(90)) GTEST_SKIP() << "no NVRTC";
  const std::vector<BenchmarkRow> rows = read_benchmark_rows(TILEWISE_WORKLOADS);
  ASSERT_FALSE(rows.empty());
  std::set<std::string> seen;
  for (const auto& [row, call] : rows) {
    for (const Plan& plan : checked_plans(card_of(90), [&] { return call_as_written(call); })) {
      if (is_retry(plan) || !seen.insert(source_of(plan.kernel)).second) continue;
      const KernelReport report = inspect(plan.kernel, 90);
      fmt::print(
          "{:16}{:18}{:7} x {:4} threads, {:6} shared, {:3} registers, {:3} stack, {:.2f} s\n", row,
          plan.kernel.name, plan.blocks, plan.threads, plan.shared_bytes, report.registers,
          report.stack_bytes, report.seconds);
      // More registers would make a transform no quicker than these few spills do.
      const bool may_spill =
          plan.kernel.name.starts_with("transform") || plan.kernel.name == "repair_tiles";
      // Planes that share their matrix cost warp_tiles two words.
      const int known_spill = plan.kernel.name == "warp_tiles" ? 8 : 0;
      EXPECT_LE(report.spill_bytes, may_spill ? 128 : known_spill) << row << ":\n"
                                                                   << source_of(plan.kernel);
    }
  }
}

TEST(NewSizes, OfAWarpCompileFewKernels) {
  std::set<std::string> kernels;
  for (int side = 16; side <= 65; ++side) {
    const auto warp = [side] {
      return warp_affine(imaginary({20, 20}), imaginary({2, 3}), {.shape = side});
    };
    for (const Plan& plan : record(card_of(90), warp).plans) kernels.insert(source_of(plan.kernel));
  }
  EXPECT_LE(kernels.size(), 3);
}

}  // namespace
}  // namespace tilewise::cuda
