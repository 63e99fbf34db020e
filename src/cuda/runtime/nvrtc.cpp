#include "cuda/runtime/nvrtc.hpp"

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "core/errors.hpp"
#include "core/system/libraries.hpp"
#include "core/system/system.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/symbols.hpp"

namespace tilewise::cuda {
namespace {

// NVRTC 12.0 ends the process with "LLVM ERROR" on the kernels of `match`.
constexpr int oldest_version = 12010;

// Of the extras in pyproject.toml.
constexpr int newest_extra = 13;

using Paths = std::vector<os::Path>;

std::string file_name(int major) {
  if (os::is_windows) return fmt::format("nvrtc64_{}0_0.dll", major);
  return fmt::format("libnvrtc.so.{}", major);
}

std::string builtins_name(int version) {
  if (!os::is_windows) return fmt::format("libnvrtc-builtins.so.{}", version_text(version));
  return fmt::format("nvrtc-builtins64_{}{}.dll", version / 1000, version % 1000 / 10);
}

// The toolkit's installer for Windows sets this one itself.
constexpr const char* toolkit_variable = os::is_windows ? "CUDA_PATH" : "CUDA_HOME";

Paths toolkit_folders() {
  const os::Path named = os::path_in_variable(toolkit_variable);
  if (!os::is_windows) return {(named.empty() ? "/usr/local/cuda" : named) / "lib64"};
  if (named.empty()) return {};
  return {named / "bin" / "x64", named / "bin"};  // From CUDA 13 on, and before.
}

// Whose paths are bare names, for the system to look up.
Paths no_folder() { return {os::Path()}; }

// By path, since a bare name finds only the first of several that share it.
Paths loaded_paths() {
  const os::Path start = os::is_windows ? "nvrtc64_" : "libnvrtc.so";
  Paths paths = os::loaded_libraries();
  std::erase_if(paths, [&](const os::Path& path) {
    return !path.filename().native().starts_with(start.native());
  });
  return paths;
}

Paths paths_in(const Paths& folders, int newest_major, int oldest_major = oldest_cuda_major) {
  Paths paths;
  for (int major = newest_major; major >= oldest_major; --major) {
    for (const os::Path& folder : folders) paths.push_back(folder / file_name(major));
  }
  return paths;
}

// Its version is 0 if there is none at the path, or one from before CUDA 12.
Nvrtc open_path(const os::Path& path) {
  Nvrtc compiler;
  void* library = os::open_library(path);
  if (library == nullptr) return compiler;
  int major = 0;
  int minor = 0;
  resolve(library, "nvrtcVersion", compiler.nvrtcVersion);
  compiler.nvrtcVersion(&major, &minor);
  if (major < oldest_cuda_major) return compiler;
  compiler.version = major * 1000 + minor * 10;
#define TILEWISE_RESOLVE(name, parameters) resolve(library, #name, compiler.name);
  TILEWISE_NVRTC_FUNCTIONS(TILEWISE_RESOLVE)
#undef TILEWISE_RESOLVE
  return compiler;
}

// NVRTC opens this library by its bare name, which fails for a folder off the library path unless
// it is loaded already.
void load_builtins(const Nvrtc& compiler) {
  const os::Path path = os::library_with(reinterpret_cast<void*>(compiler.nvrtcVersion));
  os::open_library(path.parent_path() / builtins_name(compiler.version));
}

std::vector<int> known_archs(const Nvrtc& compiler) {
  int count = 0;
  compiler.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> archs(count);
  compiler.nvrtcGetSupportedArchs(archs.data());
  return archs;
}

// Or 0. Code for x.0 runs on every card x.y. The targets in between would not all do: some, such
// as sm_87 and sm_101, are for Tegra chips alone.
int find_target(const Nvrtc& compiler, int arch) {
  const std::vector<int> archs = known_archs(compiler);
  for (const int target : {arch, arch / 10 * 10}) {
    if (std::ranges::count(archs, target) != 0) return target;
  }
  return 0;
}

std::string how_to_install(int driver_major) {
  return fmt::format(
      "pip install 'tilewise[cuda{0}]', or install the latest CUDA {0} toolkit and set {1} to it",
      std::min(driver_major, newest_extra), toolkit_variable);
}

// An extra would not do, since pip leaves a dependency as it is if it is new enough for the extra.
std::string how_to_upgrade(int driver_major) {
  const bool is_oldest = driver_major == oldest_cuda_major;
  return fmt::format(
      "pip install --upgrade '{0}=={1}.*', or install the latest CUDA {1} toolkit and set {2} to "
      "it",
      is_oldest ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc", driver_major, toolkit_variable);
}

// Keeps the best of the NVRTCs that it is shown.
class Search {
 public:
  Search(int driver_major, std::span<const int> archs)
      : driver_major_(driver_major), archs_(archs) {}

  // Returns whether the best so far serves every card.
  bool consider(const Paths& paths) {
    for (const os::Path& path : paths) {
      const Nvrtc found = open_path(path);
      if (found.version < oldest_version || found.version / 1000 > driver_major_) {
        refused_version_ = std::max(refused_version_, found.version);
        continue;
      }
      const auto cards =
          std::ranges::count_if(archs_, [&](int arch) { return find_target(found, arch) != 0; });
      if (std::tie(cards, found.version) <= std::tie(best_cards_, best_.version)) continue;
      best_ = found;
      best_cards_ = cards;
    }
    return best_.version != 0 && best_cards_ == std::ssize(archs_);
  }

  Nvrtc result() {
    if (best_.version == 0) fail_none();
    best_.driver_major = driver_major_;
    return best_;
  }

 private:
  [[noreturn]] void fail_none() {
    const int next = driver_major_ + 1;
    consider(paths_in(no_folder(), next, next));
    consider(paths_in(toolkit_folders(), next, next));
    const std::string remedy = how_to_install(driver_major_);
    if (refused_version_ / 1000 > driver_major_) {
      fail(Error::Kind::device,
           "NVRTC {} is too new for the NVIDIA driver, which supports CUDA {}; update the driver, "
           "{}",
           refused_version_ / 1000, driver_major_, remedy);
    }
    if (refused_version_ != 0) {
      fail(Error::Kind::device,
           "NVRTC {} cannot compile the kernels, and {} or later is needed; {}",
           version_text(refused_version_), version_text(oldest_version), remedy);
    }
    fail(Error::Kind::device, "NVRTC, which compiles the GPU's kernels, was not found ({}); {}",
         file_name(std::min(driver_major_, newest_extra)), remedy);
  }

  int driver_major_;
  std::span<const int> archs_;
  Nvrtc best_;
  std::ptrdiff_t best_cards_ = 0;
  int refused_version_ = 0;
};

}  // namespace

int Nvrtc::target_for(int arch) const {
  if (const int target = find_target(*this, arch)) return target;
  const bool too_old = arch > known_archs(*this).front();
  fail(Error::Kind::device, "NVRTC {} is too {} for this GPU (sm_{}); {}", version_text(version),
       too_old ? "old" : "new", arch,
       too_old ? how_to_upgrade(driver_major) : how_to_install(version / 1000 - 1));
}

Nvrtc open_nvrtc(int driver_major, std::span<const int> archs) {
  Search search(driver_major, archs);
  if (!search.consider(loaded_paths()) && !search.consider(paths_in(no_folder(), driver_major))) {
    search.consider(paths_in(toolkit_folders(), driver_major));
  }
  const Nvrtc compiler = search.result();
  load_builtins(compiler);
  return compiler;
}

}  // namespace tilewise::cuda
