// The emulator runs right kernels, and catches each kind of wrong one.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "cuda/backend.hpp"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/compiler.hpp"

namespace tilewise::cuda {
namespace {

using testing::HasSubstr;

constexpr int threads = 64;
constexpr int blocks = 2;
constexpr int count = threads * blocks;

struct Outcome {
  std::vector<float> values;
  std::string fault;
};

// Runs `body` with in[i] = i, and with `in` and `out` pointing at the block's part.
Outcome run_body(std::string_view body, bool starts_early = false) {
  const std::string source = fmt::format(R"(#include "cuda/device/intrinsics.cuh"
    using namespace tilewise::device;
    struct Arguments {{ const float* in; float* out; }};
    struct alignas(16) Four {{ float values[4]; }};
    TILEWISE_KERNEL(64, 1) trial(TILEWISE_PARAMETER Arguments arguments, TILEWISE_PARAMETER Four) {{
      const int t = thread_index();
      const float* in = arguments.in + block_index() * 64;
      float* out = arguments.out + block_index() * 64;
      float* tile = reinterpret_cast<float*>(shared_memory());
      {}
    }})",
                                         body);
  const Card& gpu = card(0);
  const ContextScope scope(gpu);
  api::Module loaded = nullptr;
  api::Function function = nullptr;
  const Compiled compiled = compile(nvrtc(), "trial", source, gpu.limits.arch);
  check(driver().cuModuleLoadData(&loaded, compiled.cubin.data()), "load");
  check(driver().cuModuleGetFunction(&function, loaded, "trial"), "load");

  const auto in = std::static_pointer_cast<float>(allocate(count * sizeof(float), 0));
  const auto out = std::static_pointer_cast<float>(allocate(count * sizeof(float), 0));
  for (int i = 0; i < count; ++i) in.get()[i] = static_cast<float>(i);
  std::array<float*, 2> arguments{in.get(), out.get()};
  std::array<float, 4> unused{};
  std::array<void*, 2> parameters{&arguments, &unused};
  api::LaunchAttribute early{.id = api::programmatic_stream_serialization, .value = {1}};
  const api::LaunchConfig config{.grid = {blocks, 1, 1},
                                 .block = {threads, 1, 1},
                                 .shared_bytes = threads * sizeof(float),
                                 .attributes = &early,
                                 .attribute_count = starts_early ? 1U : 0U};
  const api::Status status =
      driver().cuLaunchKernelEx(&config, function, parameters.data(), nullptr);
  const char* fault = "";
  if (status != api::success) driver().cuGetErrorString(status, &fault);
  return {.values = {out.get(), out.get() + count}, .fault = fault};
}

void expect_values(std::string_view body, int (*formula)(int)) {
  const Outcome outcome = run_body(body);
  ASSERT_EQ(outcome.fault, "");
  for (int i = 0; i < count; ++i) EXPECT_EQ(outcome.values[i], formula(i)) << "at " << i;
}

TEST(Emulator, RunsBarriersShufflesAndVotes) {
  expect_values(R"(tile[t] = in[t];
                   sync_block();
                   const float value = shuffle_xor(tile[63 - t], 1);
                   if (t >= 62) out[t] = value + 11;
                   if (t >= 62) return;
                   out[t] = value + any_in_block(t == 5) + 10 * any_in_warp(t % 32 == 3) +
                            100 * any_in_block(t == 63) + 1000 * any_in_warp(t == 63);)",
                [](int i) { return (i ^ 63 ^ 1) + 11; });
}

TEST(Emulator, RunsAsynchronousCopies) {
  expect_values(R"(if (t < 16) load_async<16>(tile + 4 * t, in + 4 * t);
                   commit_loads();
                   wait_for_loads();
                   sync_block();
                   tile[t] = fmaf(tile[t], 2, float_from_half(0x3C00));
                   publish_to_bulk_stores();
                   sync_block();
                   if (t == 0) store_bulk(out, tile, 256);
                   wait_for_bulk_stores();)",
                [](int i) { return 2 * i + 1; });
}

TEST(Emulator, AllowsWarpBarriersAndEqualWrites) {
  expect_values("tile[t / 2 * 2] = in[t / 2 * 2]; sync_warp(); out[t] = tile[(t ^ 2) / 2 * 2];",
                [](int i) { return (i ^ 2) / 2 * 2; });
}

TEST(Emulator, PoisonsSharedMemoryUntilItIsWritten) {
  const Outcome outcome = run_body(R"(const float fresh = tile[t];
                                      tile[t] = 1;
                                      load_async<4>(tile + t, in + t);
                                      commit_loads();
                                      wait_for_loads<1>();
                                      out[t] = t % 2 == 0 ? fresh : tile[t];)");
  EXPECT_THAT(outcome.values, testing::Each(testing::IsNan()));
}

TEST(Emulator, CatchesAMissingBarrierAndNamesTheLine) {
  EXPECT_THAT(run_body("tile[t] = in[t]; out[t] = tile[63 - t];").fault,
              testing::AllOf(HasSubstr("race"), HasSubstr("trial.cu:10")));
}

TEST(Emulator, CatchesOtherRaces) {
  for (const char* body : {
           "tile[t] = in[t]; sync_warp(); out[t] = tile[63 - t];",
           "tile[t] = in[t]; sync_block(); out[t] = tile[0]; if (t == 0) tile[0] = 0;",
           "tile[0] = in[t];",
           "load_async<4>(tile + t, in + t); commit_loads(); sync_block(); wait_for_loads();"
           "out[t] = tile[63 - t];",
           "tile[t] = 1; publish_to_bulk_stores(); sync_block();"
           "if (t == 0) store_bulk(out, tile, 256);"
           "sync_block(); tile[t] = 2; wait_for_bulk_stores();",
       }) {
    EXPECT_THAT(run_body(body).fault, HasSubstr("race")) << body;
  }
}

TEST(Emulator, CatchesAWrongIndex) {
  EXPECT_THAT(run_body("out[t] = in[t + 1];").fault, HasSubstr("read of 4 bytes is out of bounds"));
  EXPECT_THAT(run_body("out[t - 1] = 0;").fault, HasSubstr("write of 4 bytes is out of bounds"));
  EXPECT_THAT(run_body("tile[t + 1] = 0;").fault, HasSubstr("outside the 256 bytes of shared"));
  EXPECT_THAT(run_body("out[(t + 1LL) << 55] = 0;").fault, HasSubstr("illegal address"));
  EXPECT_THAT(run_body("Four a{}; out[t] = a.values[t % 5];").fault, HasSubstr("beyond an array"));
}

TEST(Emulator, CatchesMisalignedVectors) {
  EXPECT_THAT(run_body("if (t == 1) *(Four*)out = *(const Four*)(in + t);").fault,
              HasSubstr("misaligned"));
  EXPECT_THAT(run_body("if (t == 1) load_async<16>(tile, in + t);").fault, HasSubstr("misaligned"));
}

TEST(Emulator, CatchesDivergentBarriers) {
  EXPECT_THAT(run_body("if (t < 32) sync_block();\n else sync_block();").fault,
              HasSubstr("divergent"));
  EXPECT_THAT(run_body("if (t < 5) out[t] = shuffle(1, 0); sync_block();").fault,
              HasSubstr("divergent"));
}

TEST(Emulator, CatchesMissingFencesAndWaits) {
  EXPECT_THAT(run_body("tile[t] = 1; sync_block(); if (t == 0) store_bulk(out, tile, 256);").fault,
              HasSubstr("publish_to_bulk_stores"));
  EXPECT_THAT(run_body("if (t == 0) store_bulk(out, tile, 256);").fault,
              HasSubstr("returned before"));
  EXPECT_THAT(run_body("out[t] = 0; wait_for_previous_kernel();", true).fault,
              HasSubstr("before wait_for_previous_kernel"));
  EXPECT_EQ(run_body("wait_for_previous_kernel(); out[t] = 0;", true).fault, "");
}

}  // namespace
}  // namespace tilewise::cuda
