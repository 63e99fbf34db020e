// The entry points of libnvrtc.so.13. Its "cubin" is the path of a library for the fake driver.
#include <dlfcn.h>

#include <algorithm>
#include <fstream>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "cuda/runtime/nvrtc.hpp"
#include "host_compiler.hpp"
#include "settings.hpp"

#define EMULATOR_DECLARE(name, parameters) extern "C" int name parameters;
TILEWISE_NVRTC_FUNCTIONS(EMULATOR_DECLARE)

namespace {

constexpr int compilation_failed = 6;

// A copy of this library in a folder named like "12.8" poses as that version. Otherwise it is later
// than any real NVRTC 13, so that the library prefers it.
std::pair<int, int> version() {
  Dl_info self{};
  dladdr(&compilation_failed, &self);
  std::istringstream folder(std::filesystem::canonical(self.dli_fname).parent_path().filename());
  std::pair<int, int> named;
  char dot = 0;
  return folder >> named.first >> dot >> named.second ? named : std::pair(13, 99);
}

std::vector<int> supported_archs() {
  if (version() < std::pair(12, 8)) return {70, 72, 75, 80, 86, 87, 89, 90};
  if (version().first == 12) return {70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120};
  if (version().first == 13) return {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
  return {80, 90, 100, 120, 150};  // An imagined future.
}

struct Compilation {
  emulator::Program program;
  std::string log;
  std::string cubin;
};

Compilation& compilation_of(void* program) { return *static_cast<Compilation*>(program); }

int arch_of(std::span<const char* const> options) {
  constexpr std::string_view prefix = "--gpu-architecture=sm_";
  for (const std::string_view option : options) {
    if (option.starts_with(prefix)) return std::stoi(std::string(option.substr(prefix.size())));
  }
  throw std::runtime_error("no real architecture was named, so there would be no cubin");
}

tilewise::cuda::Nvrtc open_real_nvrtc() {
  // Deep binding keeps its calls to itself away from this library's functions of the same names.
  void* library = dlopen(EMULATOR_REAL_NVRTC, RTLD_NOW | RTLD_DEEPBIND);
  if (library == nullptr) throw std::runtime_error("the build found no real NVRTC");
  tilewise::cuda::Nvrtc real;
#define EMULATOR_RESOLVE(name, parameters) \
  real.name = reinterpret_cast<decltype(real.name)>(dlsym(library, #name));
  TILEWISE_NVRTC_FUNCTIONS(EMULATOR_RESOLVE)
  return real;
}

// Throws with the log unless the real NVRTC accepts the program too.
void compile_for_gpu(const emulator::Program& program, std::span<const char* const> options) {
  const auto passed = emulator::cache_path(program, std::to_string(arch_of(options))) += ".passed";
  if (std::filesystem::exists(passed)) return;

  static const tilewise::cuda::Nvrtc real = open_real_nvrtc();
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : program.headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  void* handle = nullptr;
  real.nvrtcCreateProgram(&handle, program.source.c_str(), (program.kernel + ".cu").c_str(),
                          static_cast<int>(names.size()), texts.data(), names.data());
  const int status =
      real.nvrtcCompileProgram(handle, static_cast<int>(options.size()), options.data());
  std::size_t size = 0;
  real.nvrtcGetProgramLogSize(handle, &size);
  std::string log(size, '\0');
  real.nvrtcGetProgramLog(handle, log.data());
  real.nvrtcDestroyProgram(&handle);
  if (status != 0) throw std::runtime_error("the real NVRTC says:\n" + log);
  std::ofstream(passed).flush();
}

int give_size(const std::string& text, std::size_t* bytes) {
  *bytes = text.size() + 1;
  return 0;
}

int give(const std::string& text, char* to) {
  std::copy_n(text.c_str(), text.size() + 1, to);
  return 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) {
  std::tie(*major, *minor) = version();
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = static_cast<int>(supported_archs().size());
  return 0;
}

int nvrtcGetSupportedArchs(int* archs) {
  std::ranges::copy(supported_archs(), archs);
  return 0;
}

int nvrtcCreateProgram(void** program, const char* source, const char* name, int header_count,
                       const char* const* header_texts, const char* const* header_names) {
  auto* compilation = new Compilation;
  compilation->program.kernel = std::filesystem::path(name).stem();
  compilation->program.source = source;
  for (int i = 0; i < header_count; ++i) {
    compilation->program.headers[header_names[i]] = header_texts[i];
  }
  *program = compilation;
  return 0;
}

int nvrtcDestroyProgram(void** program) {
  delete &compilation_of(*program);
  *program = nullptr;
  return 0;
}

int nvrtcCompileProgram(void* program, int option_count, const char* const* options) {
  Compilation& compilation = compilation_of(program);
  const std::span all_options(options, option_count);
  try {
    if (emulator::setting("REAL_NVRTC", 0) != 0) compile_for_gpu(compilation.program, all_options);
    compilation.cubin = emulator::compile_for_host(compilation.program, arch_of(all_options));
    return 0;
  } catch (const std::exception& error) {
    compilation.log = error.what();
    return compilation_failed;
  }
}

int nvrtcGetProgramLogSize(void* program, std::size_t* bytes) {
  return give_size(compilation_of(program).log, bytes);
}

int nvrtcGetProgramLog(void* program, char* log) { return give(compilation_of(program).log, log); }

int nvrtcGetCUBINSize(void* program, std::size_t* bytes) {
  return give_size(compilation_of(program).cubin, bytes);
}

int nvrtcGetCUBIN(void* program, char* cubin) { return give(compilation_of(program).cubin, cubin); }

}  // extern "C"
