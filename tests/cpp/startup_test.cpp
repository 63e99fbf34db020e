// What a user is told on each kind of machine that cannot run kernels.
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <string_view>

#include "checks.hpp"
#include "emulated.hpp"

namespace {
std::string_view missing_library = "none";
}

// The linker sends this program's calls of dlopen here, so that a test can hide a library.
extern "C" void* __real_dlopen(const char* path, int flags);
extern "C" void* __wrap_dlopen(const char* path, int flags) {
  const bool is_missing = std::string_view(path).find(missing_library) != std::string_view::npos;
  return __real_dlopen(is_missing ? "libmissing.so" : path, flags);
}

namespace tilewise::cuda {
namespace {

void start_and_report() {
  try {
    require_device(0);
    std::fputs("it works", stderr);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::device) std::fputs(error.what(), stderr);
  }
  _exit(0);
}

// The driver starts once a process, so each machine gets a fresh one.
void expect_report(const std::function<void()>& set_up_machine, const char* pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((set_up_machine(), start_and_report()), testing::ExitedWithCode(0), pattern);
}

void expect_report_with(const char* variable, const char* value, const char* pattern) {
  expect_report([&] { setenv(variable, value, 1); }, pattern);
}

TEST(Startup, NoDriver) {
  expect_report([] { missing_library = "libcuda"; }, "no NVIDIA driver.*install version 525");
}

TEST(Startup, OldDriver) {
  expect_report_with("TILEWISE_EMULATOR_DRIVER", "11080", "CUDA 11.8.*install driver 525");
}

TEST(Startup, NoGpu) {
  expect_report_with("TILEWISE_EMULATOR_GPUS", "0", "no GPU.*CUDA_VISIBLE_DEVICES");
}

TEST(Startup, NoNvrtc) {
  expect_report([] { missing_library = "libnvrtc"; }, "NVRTC.*not found.*tilewise\\[cuda13\\]");
}

TEST(Startup, NvrtcNewerThanTheDriver) {
  expect_report(
      [] {
        missing_library = "libnvrtc.so.12";
        setenv("TILEWISE_EMULATOR_DRIVER", "12040", 1);
      },
      "NVRTC 13 is too new.*update the driver.*tilewise\\[cuda12\\]");
}

TEST(Startup, NvrtcOlderThanTheDriver) {
  expect_report_with("TILEWISE_EMULATOR_DRIVER", "14000", "it works");
}

TEST(Startup, OldCard) {
  expect_report_with("TILEWISE_EMULATOR_CARD", "sm_70", "capability 7.0, and 7.5 or later");
}

TEST(Startup, CardNewerThanNvrtc) {
  expect_report_with("TILEWISE_EMULATOR_CARD", "sm_150", "NVRTC 13.0 is too old.*sm_150.*install");
}

TEST(Startup, CardThatRunsAnEarlierCardsCode) {
  expect_report_with("TILEWISE_EMULATOR_CARD", "sm_121", "it works");
}

TEST(Startup, CardWithoutMemoryPools) {
  expect_report(
      [] {
        setenv("TILEWISE_EMULATOR_POOLS", "0", 1);
        const LazyStream stream;
        set_to_zero(allocate_scratch(100, stream.queue()).get(), 100, stream.queue());
        stream.set_capturing(true);
        std::fprintf(stderr, "%d unfinished, ", static_cast<int>(emulator_count("unfinished")));
        try {
          allocate_scratch(100, stream.queue());
        } catch (const Error& error) {
          std::fputs(error.what(), stderr);
        }
      },
      "0 unfinished, this GPU has no memory pools.*it works");
}

TEST(Startup, NoSuchIndex) {
  EXPECT_THAT([] { require_device(7); }, throws(Error::Kind::device, "no cuda:7", "sees 2 GPUs"));
  EXPECT_THAT([] { require_device(-1); }, throws(Error::Kind::device, "no cuda:-1"));
}

TEST(Startup, ForkedChild) {
  std::shared_ptr<void> memory = allocate(16, 0);
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT((memory.reset(), start_and_report()), testing::ExitedWithCode(0), "forked.*spawn");
  EXPECT_EQ(gpus().at(0).compute_capability, 90);
}

}  // namespace
}  // namespace tilewise::cuda
