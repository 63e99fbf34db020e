#include "cuda/runtime/driver.hpp"

#include <atomic>
#include <string>

#include "core/errors.hpp"
#include "core/system/libraries.hpp"
#include "core/system/system.hpp"
#include "cuda/runtime/symbols.hpp"

namespace tilewise::cuda {
namespace {

constexpr const char* driver_name = os::is_windows ? "nvcuda.dll" : "libcuda.so.1";

std::atomic<bool> started = false;
bool forked = false;

[[maybe_unused]] const bool watches_forks = os::in_forked_children([] { forked = started; });

[[noreturn]] void fail_forked() {
  fail(Error::Kind::device,
       "the GPU cannot be used in a process that was forked after CUDA started; fork before the "
       "first GPU call, or start workers afresh (in Python, with the 'spawn' method)");
}

[[noreturn]] void fail_no_driver(std::string_view reason) {
  fail(Error::Kind::device,
       "no NVIDIA driver was found ({}); install version 525 or later, and in a container pass "
       "the GPU through (docker run --gpus all)",
       reason);
}

std::string describe_status(const api::Driver& cu, api::Status status) {
  const char* text = nullptr;
  cu.cuGetErrorString(status, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", status);
}

// Comes before the other symbols, some of which an old driver lacks.
int checked_version(void* library) {
  api::Status (*get_version)(int*) = nullptr;
  resolve(library, "cuDriverGetVersion", get_version);
  int version = 0;
  if (get_version(&version) == api::stub_library) {
    fail_no_driver(fmt::format("{} is the toolkit's stub", driver_name));
  }
  if (version / 1000 < oldest_cuda_major) {
    fail(Error::Kind::device,
         "the NVIDIA driver supports CUDA {}, and CUDA {} is needed; install driver 525 or later",
         version_text(version), oldest_cuda_major);
  }
  return version;
}

api::Driver start_driver() {
  const os::Path path = driver_name;
  void* library = os::open_library(path);
  if (library == nullptr) fail_no_driver(os::why_not_opened(path));

  api::Driver cu{.version = checked_version(library)};
#define TILEWISE_RESOLVE(name, parameters) resolve(library, #name, cu.name);
  TILEWISE_DRIVER_FUNCTIONS(TILEWISE_RESOLVE)
#undef TILEWISE_RESOLVE

  started = true;
  const api::Status status = cu.cuInit(0);
  if (status == api::success) return cu;
  started = false;
  // The driver's answer where another library started it before a fork.
  if (status == api::not_initialized) fail_forked();
  if (status == api::no_device) {
    fail(Error::Kind::device,
         "the NVIDIA driver sees no GPU; check nvidia-smi and the variable CUDA_VISIBLE_DEVICES");
  }
  fail(Error::Kind::device, "the NVIDIA driver did not start: {}; check nvidia-smi",
       describe_status(cu, status));
}

}  // namespace

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

const api::Driver& driver() {
  if (forked) fail_forked();
  static const api::Driver cu = start_driver();
  return cu;
}

bool is_forked_child() { return forked; }

void fail_driver(api::Status status, std::string_view action) {
  if (status == api::out_of_memory) {
    fail(Error::Kind::memory, "the GPU has too little free memory to {}", action);
  }
  fail(Error::Kind::device, "the GPU failed to {}: {}", action, describe_status(driver(), status));
}

}  // namespace tilewise::cuda
