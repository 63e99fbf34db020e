#include "cuda/runtime/nvrtc.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/errors.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/symbols.hpp"

namespace tilewise::cuda {
namespace {

// NVRTC 12.0 ends the process with "LLVM ERROR" on the kernels of `match`.
constexpr int oldest_version = 12010;

// Of the extras in pyproject.toml.
constexpr int newest_extra = 13;

using Paths = std::vector<std::string>;

// By path, since a bare name finds only the first of several that share it.
Paths loaded_paths() {
  Paths paths;
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    if (std::string_view(library->dlpi_name).find("/libnvrtc.so") != std::string_view::npos) {
      static_cast<Paths*>(found)->emplace_back(library->dlpi_name);
    }
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

Paths paths_in(std::string_view folder, int newest_major) {
  Paths paths;
  for (int major = newest_major; major >= oldest_cuda_major; --major) {
    paths.push_back(fmt::format("{}libnvrtc.so.{}", folder, major));
  }
  return paths;
}

std::string toolkit_folder() {
  const char* toolkit = std::getenv("CUDA_HOME");
  const bool is_named = toolkit != nullptr && *toolkit != '\0';
  return fmt::format("{}/lib64/", is_named ? toolkit : "/usr/local/cuda");
}

// Its version is 0 if there is none at the path, or one from before CUDA 12.
Nvrtc open_path(const std::string& path) {
  Nvrtc compiler;
  void* library = dlopen(path.c_str(), RTLD_NOW);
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
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(compiler.nvrtcVersion), &info);
  const std::string_view path = info.dli_fname;
  const std::string builtins =
      fmt::format("{}libnvrtc-builtins.so.{}", path.substr(0, path.rfind('/') + 1),
                  version_text(compiler.version));
  dlopen(builtins.c_str(), RTLD_NOW);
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
      "pip install 'tilewise[cuda{0}]', or install the latest CUDA {0} toolkit and set CUDA_HOME "
      "to it",
      std::min(driver_major, newest_extra));
}

// An extra would not do, since pip leaves a dependency as it is if it is new enough for the extra.
std::string how_to_upgrade(int driver_major) {
  const bool is_oldest = driver_major == oldest_cuda_major;
  return fmt::format(
      "pip install --upgrade '{0}=={1}.*', or install the latest CUDA {1} toolkit and set "
      "CUDA_HOME to it",
      is_oldest ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc", driver_major);
}

// Keeps the best of the NVRTCs that it is shown.
class Search {
 public:
  Search(int driver_major, std::span<const int> archs)
      : driver_major_(driver_major), archs_(archs) {}

  // Returns whether the best so far serves every card.
  bool consider(const Paths& paths) {
    for (const std::string& path : paths) {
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
    consider({paths_in("", next).front(), paths_in(toolkit_folder(), next).front()});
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
    fail(Error::Kind::device,
         "NVRTC, which compiles the GPU's kernels, was not found (libnvrtc.so.{}); {}",
         std::min(driver_major_, newest_extra), remedy);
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
  if (!search.consider(loaded_paths()) && !search.consider(paths_in("", driver_major))) {
    search.consider(paths_in(toolkit_folder(), driver_major));
  }
  const Nvrtc compiler = search.result();
  load_builtins(compiler);
  return compiler;
}

}  // namespace tilewise::cuda
