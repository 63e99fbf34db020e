// Compiles a kernel's source for the host, into a cache in the build folder.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace emulator {

struct Program {
  std::string kernel;  // Its name.
  std::string source;
  std::map<std::string, std::string> headers;
};

// Returns the shared library, or throws std::runtime_error with the compiler's messages. Threads
// and processes may call at once.
std::filesystem::path compile_for_host(const Program& program, int arch);

// Where something that follows from the program's text, its own headers and `salt` is cached.
std::filesystem::path cache_path(const Program& program, const std::string& salt);

}  // namespace emulator
