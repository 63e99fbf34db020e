#include "cuda/runtime/nvrtc.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "core/errors.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/symbols.hpp"

namespace tilewise::cuda {
namespace {

void* find_library(int newest_major, int oldest_major) {
  const auto search = [&](std::string_view folder, int flags) -> void* {
    for (int major = newest_major; major >= oldest_major; --major) {
      const std::string path = fmt::format("{}libnvrtc.so.{}", folder, major);
      if (void* library = dlopen(path.c_str(), RTLD_NOW | flags)) return library;
    }
    return nullptr;
  };
  if (void* library = search("", RTLD_NOLOAD)) return library;
  if (void* library = search("", 0)) return library;
  const char* toolkit = std::getenv("CUDA_HOME");
  const bool is_named = toolkit != nullptr && *toolkit != '\0';
  return search(fmt::format("{}/lib64/", is_named ? toolkit : "/usr/local/cuda"), 0);
}

std::string how_to_install(int major) {
  return fmt::format("pip install 'tilewise[cuda{0}]', or install the CUDA {0} toolkit", major);
}

[[noreturn]] void fail_no_nvrtc(int driver_major) {
  if (find_library(driver_major + 1, driver_major + 1) != nullptr) {
    fail(Error::Kind::device,
         "NVRTC {} is too new for the NVIDIA driver, which supports CUDA {}; update the driver, {}",
         driver_major + 1, driver_major, how_to_install(driver_major));
  }
  fail(Error::Kind::device,
       "NVRTC, which compiles the GPU's kernels, was not found (libnvrtc.so.{}); {}", driver_major,
       how_to_install(driver_major));
}

// NVRTC opens this library by its bare name, which fails for a folder off the library path unless
// it is loaded already.
void load_builtins(const Nvrtc& compiler) {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(compiler.nvrtcVersion), &info);
  const std::string_view path = info.dli_fname;
  const std::string builtins =
      fmt::format("{}libnvrtc-builtins.so.{}.{}", path.substr(0, path.rfind('/') + 1),
                  compiler.version / 1000, compiler.version % 1000 / 10);
  dlopen(builtins.c_str(), RTLD_NOW);
}

}  // namespace

int Nvrtc::target_for(int arch) const {
  int count = 0;
  nvrtcGetNumSupportedArchs(&count);
  std::vector<int> archs(count);
  nvrtcGetSupportedArchs(archs.data());

  // A cubin also runs on later cards of the same major version.
  int target = 0;
  for (const int known : archs) {
    if (known / 10 == arch / 10 && known <= arch) target = std::max(target, known);
  }
  if (target != 0) return target;
  const bool too_old = arch > archs.front();
  fail(Error::Kind::device, "NVRTC {}.{} is too {} for this GPU (sm_{}); {}", version / 1000,
       version % 1000 / 10, too_old ? "old" : "new", arch,
       too_old ? "install a later one: pip install --upgrade 'tilewise[cuda13]', or a later toolkit"
               : how_to_install(version / 1000 - 1));
}

Nvrtc open_nvrtc(int driver_major) {
  void* library = find_library(driver_major, oldest_cuda_major);
  if (library == nullptr) fail_no_nvrtc(driver_major);

  Nvrtc compiler;
#define TILEWISE_RESOLVE(name, parameters) resolve(library, #name, compiler.name);
  TILEWISE_NVRTC_FUNCTIONS(TILEWISE_RESOLVE)
#undef TILEWISE_RESOLVE

  int major = 0;
  int minor = 0;
  compiler.nvrtcVersion(&major, &minor);
  compiler.version = major * 1000 + minor * 10;
  load_builtins(compiler);
  return compiler;
}

const Nvrtc& nvrtc() {
  static const Nvrtc compiler = open_nvrtc(driver().version / 1000);
  return compiler;
}

}  // namespace tilewise::cuda
