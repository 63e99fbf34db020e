#include "cuda/runtime/compiler.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "core/errors.hpp"
#include "cuda/runtime/kernel_files.hpp"

namespace tilewise::cuda {
namespace {

void check_nvrtc(int status) {
  constexpr int out_of_memory = 1;
  if (status == out_of_memory) fail(Error::Kind::memory, "NVRTC ran out of host memory");
  if (status != 0) fail(Error::Kind::device, "NVRTC failed with error {}", status);
}

std::string fetch(void* program, int (*get_size)(void*, std::size_t*), int (*get)(void*, char*)) {
  std::size_t size = 0;
  check_nvrtc(get_size(program, &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program, bytes.data()));
  return bytes;
}

}  // namespace

std::string source_of(const Kernel& kernel) {
  const std::string ending = fmt::format("/{}.cuh", kernel.name);
  const auto file =
      std::ranges::find_if(std::span(kernel_files.names, kernel_files.count),
                           [&](std::string_view path) { return path.ends_with(ending); });
  return fmt::format("#define TILEWISE_CONSTANTS {{{}}}\n#include \"{}\"\n",
                     fmt::join(std::span(kernel.constants).first(kernel.constant_count), ", "),
                     *file);
}

Compiled compile(const Nvrtc& compiler, std::string_view name, const std::string& source, int arch,
                 std::span<const char* const> more_options) {
  const std::string target = fmt::format("--gpu-architecture=sm_{}", compiler.target_for(arch));
  std::vector<const char*> options{target.c_str(), "--std=c++20", "-default-device"};
  // Spares the compiler the declarations of textures and of the CUDA runtime.
  if (compiler.version >= 12040) options.push_back("--minimal");
  options.insert(options.end(), more_options.begin(), more_options.end());

  void* program = nullptr;
  check_nvrtc(compiler.nvrtcCreateProgram(&program, source.c_str(),
                                          fmt::format("{}.cu", name).c_str(), kernel_files.count,
                                          kernel_files.texts, kernel_files.names));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, compiler.nvrtcDestroyProgram);

  const int status =
      compiler.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  std::string log = fetch(program, compiler.nvrtcGetProgramLogSize, compiler.nvrtcGetProgramLog);
  if (!log.empty()) log.pop_back();  // The final NUL.
  if (status != 0 && !log.empty()) {
    fail(Error::Kind::device, "NVRTC could not compile the kernel {} for sm_{}:\n{}\n{}", name,
         arch, log, source);
  }
  check_nvrtc(status);
  return {.cubin = fetch(program, compiler.nvrtcGetCUBINSize, compiler.nvrtcGetCUBIN), .log = log};
}

}  // namespace tilewise::cuda
