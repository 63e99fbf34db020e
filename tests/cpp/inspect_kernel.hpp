// What the real NVRTC makes of a kernel. Needs no GPU.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/runtime/compiler.hpp"

namespace tilewise::cuda {

struct KernelReport {
  int registers = 0;
  int spill_bytes = 0;  // Stored to local memory.
  int stack_bytes = 0;  // Spills, and arrays that did not become registers.
  double seconds = 0;
  std::string cubin;
  std::string log;
};

// Throws Error if there is none.
inline const Nvrtc& nvrtc_without_driver() {
  constexpr int any_driver = 20;
  static const Nvrtc compiler = open_nvrtc(any_driver);
  return compiler;
}

// The sum of the numbers that come right before `unit` in the assembler's log.
inline int total_in_log(const std::string& log, std::string_view unit) {
  int total = 0;
  std::size_t at = log.find(unit);
  if (at == std::string::npos) throw std::runtime_error(fmt::format("no{} in: {}", unit, log));
  for (; at != std::string::npos; at = log.find(unit, at + 1)) {
    total += std::stoi(log.substr(log.rfind(' ', at - 1)));
  }
  return total;
}

inline KernelReport inspect(const Kernel& kernel, int arch) {
  const Nvrtc& compiler = nvrtc_without_driver();
  std::vector<const char*> options{"--ptxas-options=-v"};
  if (compiler.version >= 12090) options.push_back("--no-cache");  // A hit skips the assembler.

  const auto start = std::chrono::steady_clock::now();
  const Compiled compiled = compile(compiler, kernel.name, source_of(kernel), arch, options);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return {.registers = total_in_log(compiled.log, " registers"),
          .spill_bytes = total_in_log(compiled.log, " bytes spill stores"),
          .stack_bytes = total_in_log(compiled.log, " bytes stack frame"),
          .seconds = elapsed.count(),
          .cubin = compiled.cubin,
          .log = compiled.log};
}

}  // namespace tilewise::cuda
