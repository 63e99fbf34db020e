// What a user is told on each kind of machine that cannot run kernels, and that the advice works.
#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "checks.hpp"
#include "emulated.hpp"
#include "tilewise/tilewise.hpp"

namespace {

bool has_driver = true;
std::string library_path;  // If set, the only folder in which an NVRTC's bare name is looked for.

}  // namespace

// The linker sends this program's calls of dlopen here, so that a test can hide libraries.
extern "C" void* __real_dlopen(const char* path, int flags);
extern "C" void* __wrap_dlopen(const char* path, int flags) {
  const std::string_view name = path;
  if (name.starts_with("libcuda") && !has_driver) return __real_dlopen("libmissing.so", flags);
  const bool is_confined = name.starts_with("libnvrtc") && !library_path.empty();
  return __real_dlopen(is_confined ? (library_path + "/" + path).c_str() : path, flags);
}

namespace tilewise::cuda {
namespace {

namespace fs = std::filesystem;

void set(const std::string& name, const char* value) {
  setenv(("TILEWISE_EMULATOR_" + name).c_str(), value, 1);
}

// Prints what stops the card from running kernels, or else the NVRTC and the target that it gets.
void report(int device = 0) {
  try {
    const int arch = card(device).limits.arch;
    const int target = nvrtc().target_for(arch);
    fmt::print(stderr, "works: {} for sm_{}\n", version_text(nvrtc().version), target);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::device) fmt::print(stderr, "{}\n", error.what());
  }
}

void report_info() {
  const Info about = info();
  for (const Gpu& gpu : about.gpus) fmt::print(stderr, "cuda:{} is {}\n", gpu.index, gpu.name);
  fmt::print(stderr, "{}\n", about.why_no_gpu);
}

// The driver starts once a process, so each machine gets a fresh one.
void expect_output(const std::function<void()>& steps, const std::string& pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((steps(), _exit(0)), testing::ExitedWithCode(0), pattern);
}

// Gives the machine no NVRTC but those that are then added.
class Machine {
 public:
  explicit Machine(const char* driver_version, const char* arch = "sm_90") {
    set("DRIVER", driver_version);
    set("CARD", arch);
    library_path = root_;
    setenv("CUDA_HOME", root_.c_str(), 1);
  }
  ~Machine() { fs::remove_all(root_); }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  void put_on_library_path(const char* version) const {
    library_path = copy_of_nvrtc(version).parent_path();
  }

  // The Python package loads what pip installed.
  void pip_install(const char* version) const { dlopen(copy_of_nvrtc(version).c_str(), RTLD_NOW); }

  void install_toolkit(const char* version) const {
    fs::create_directory_symlink(copy_of_nvrtc(version).parent_path(), root_ / "lib64");
  }

 private:
  [[nodiscard]] fs::path copy_of_nvrtc(const char* version) const {
    fs::path path = root_ / version / fmt::format("libnvrtc.so.{:.2}", version);
    fs::create_directories(path.parent_path());
    fs::copy_file(EMULATED_NVRTC, path);
    return path;
  }

  fs::path root_ = fs::temp_directory_path() / fmt::format("tilewise-machine-{}", getpid());
};

TEST(Startup, NoDriver) {
  const auto steps = [] {
    for (const bool is_installed : {false, true}) {
      has_driver = is_installed;
      report();
    }
  };
  expect_output(steps, "no NVIDIA driver.*install version 525.*works");
}

TEST(Startup, OldDriver) {
  const auto steps = [] {
    const Machine machine("11080");
    machine.pip_install("12.8");
    report();
    set("DRIVER", "12000");  // That of version 525.
    report();
  };
  expect_output(steps, "CUDA 11.8.*install driver 525.*works");
}

TEST(Startup, NoGpu) {
  const auto steps = [] {
    for (const char* count : {"0", "1"}) {
      set("GPUS", count);
      report();
    }
  };
  expect_output(steps, "no GPU.*CUDA_VISIBLE_DEVICES.*works");
}

// What the machine has, what the user is told, and the NVRTC that following the advice brings.
struct Lack {
  const char* driver;
  const char* arch;
  const char* has;
  const char* message;
  const char* gets;
};

TEST(Startup, EitherWayToGetAnNvrtcWorks) {
  for (const Lack& lack : std::initializer_list<Lack>{
           {"12040", "sm_90", nullptr, "not found.*tilewise.cuda12.*CUDA 12 toolkit", "12.9"},
           {"13000", "sm_90", nullptr, "not found.*tilewise.cuda13.*CUDA 13 toolkit", "13.0"},
           {"14000", "sm_90", nullptr, "not found.*tilewise.cuda13.*CUDA 13 toolkit", "13.0"},
           {"12040", "sm_90", "13.0", "13 is too new.*update the driver.*tilewise.cuda12", "12.9"},
           {"12000", "sm_90", "12.0", "NVRTC 12.0.*12.1 or later.*tilewise.cuda12", "12.9"},
           {"13000", "sm_90", "12.0", "NVRTC 12.0.*12.1 or later.*tilewise.cuda13", "13.0"},
           {"12080", "sm_120", "12.4", "12.4 is too old.*nvrtc-cu12==12.*CUDA 12 tool", "12.9"},
           {"13000", "sm_120", "12.4", "12.4 is too old.*nvrtc==13.*CUDA 13 toolkit", "13.0"},
           {"14000", "sm_150", "13.0", "13.0 is too old.*nvrtc==14.*CUDA 14 toolkit", "14.0"},
           {"14000", "sm_75", "14.0", "14.0 is too new for this GPU.*tilewise.cuda13", "13.0"}}) {
    const auto expect_after = [&](auto remedy, const std::string& pattern) {
      const auto steps = [&] {
        const Machine machine(lack.driver, lack.arch);
        if (lack.has != nullptr) machine.put_on_library_path(lack.has);
        remedy(machine);
        report();
      };
      expect_output(steps, pattern);
    };
    const std::string works = fmt::format("works: {}", lack.gets);
    expect_after([](const Machine&) {}, lack.message);
    expect_after([&](const Machine& machine) { machine.pip_install(lack.gets); }, works);
    expect_after([&](const Machine& machine) { machine.install_toolkit(lack.gets); }, works);
  }
}

TEST(Startup, TheNewestLoadedNvrtcThatTheDriverAllows) {
  const auto steps = [] {
    const Machine machine("12040");
    for (const char* version : {"12.0", "12.6", "13.0", "12.1"}) machine.pip_install(version);
    machine.put_on_library_path("12.9");
    report();
  };
  expect_output(steps, "works: 12.6");
}

TEST(Startup, TheTargetIsNeverAnotherChipsOwn) {
  const auto steps = [] {
    const Machine machine("12080");
    machine.pip_install("12.8");
    for (const int arch : {86, 87, 88, 89, 101, 103, 121}) {
      fmt::print(stderr, "{} ", nvrtc().target_for(arch));
    }
  };
  expect_output(steps, "86 87 80 89 101 100 120 ");
}

TEST(Startup, OnlyUnusableCards) {
  const auto steps = [] {
    set("FIRST_CARD", "sm_61");
    set("CARD", "sm_70");
    report_info();
    const Array ones = box_sum(Array({1, 1}, DType::uint8), 1);
    fmt::print(stderr, "the CPU gives {} sum", ones.shape().product());
  };
  expect_output(steps, "^cuda:0 .*6.1, and 7.5 or later.*use the CPU. cuda:1 .*7.0.*gives 1 sum");
}

TEST(Startup, AnUnusableCardBesideAGoodOne) {
  for (const char* first : {"sm_61", "sm_150"}) {
    const auto steps = [&] {
      set("FIRST_CARD", first);
      report();
      report_info();
      report(first_usable_device());
    };
    expect_output(steps, "(that info lists, or the CPU|to it)\ncuda:1 is Emulated sm_90\n\nworks");
  }
}

TEST(Startup, CardWithoutMemoryPools) {
  const auto steps = [] {
    set("POOLS", "0");
    const LazyStream stream;
    Queue queue = stream.queue();
    set_to_zero(allocate_scratch(100, queue).get(), 100, queue);
    stream.set_capturing(true);
    fmt::print(stderr, "{} unfinished, ", emulator_count("unfinished"));
    try {
      allocate_scratch(100, queue);
    } catch (const Error& error) {
      fmt::print(stderr, "{}", error.what());
    }
    const Array own({100}, DType::uint8, Device::cuda(0));
    const Allocator allocator = [&](const Dims&, DType, Device) { return Array(own); };
    queue.scratch = &allocator;
    set_to_zero(allocate_scratch(100, queue).get(), 100, queue);
    fmt::print(stderr, ", {} captured", emulator_count("unfinished"));
    stream.set_capturing(false);
  };
  expect_output(steps, "0 unfinished, this GPU has no memory pools.*allocate_scratch.*1 captured");
}

TEST(Startup, NoSuchIndex) {
  EXPECT_THAT([] { require_device(7); }, throws(Error::Kind::device, "no cuda:7", "sees 2 GPUs"));
  EXPECT_THAT([] { require_device(-1); }, throws(Error::Kind::device, "no cuda:-1"));
}

TEST(Startup, ForkedChild) {
  std::shared_ptr<void> memory = allocate(16, 0);
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT((memory.reset(), report(), _exit(0)), testing::ExitedWithCode(0), "forked.*spawn");
  EXPECT_EQ(gpus().at(0).compute_capability, 90);
}

TEST(Startup, AChildThatIsForkedBeforeTheFirstCall) {
  expect_output([] { fork() == 0 ? report() : static_cast<void>(wait(nullptr)); }, "works");
}

}  // namespace
}  // namespace tilewise::cuda
