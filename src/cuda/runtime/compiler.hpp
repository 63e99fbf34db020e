// From a Kernel to machine code.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cuda/runtime/nvrtc.hpp"
#include "cuda/runtime/plan.hpp"

namespace tilewise::cuda {

struct Compiled {
  std::string cubin;
  std::string log;
};

// Defines the kernel's constants and includes its file.
std::string source_of(const Kernel& kernel);

// Compiles the source of the kernel `name`, which may include the embedded files, for a card.
Compiled compile(const Nvrtc& compiler, std::string_view name, const std::string& source, int arch,
                 std::span<const char* const> more_options = {});

}  // namespace tilewise::cuda
