#include "host_compiler.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string_view>

namespace emulator {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

// accesses.cpp says what the sanitizers are for.
constexpr std::string_view flags =
    "-std=c++20 -O1 -g1 -march=native -fPIC -shared -nostdlib -pipe -w -I. -fmax-errors=5 "
    "-fvisibility=hidden -fno-exceptions -fno-rtti -fno-strict-aliasing -fno-math-errno -fno-plt "
    "-fsanitize=thread,alignment,bounds-strict -fno-sanitize-recover=all "
    "--param=tsan-instrument-func-entry-exit=0 "
    "-Wl,--wrap=__tsan_init,--wrap=__ubsan_handle_type_mismatch_v1_abort"
    ",--wrap=__ubsan_handle_out_of_bounds_abort"
    ",--wrap=__tsan_read1,--wrap=__tsan_read2,--wrap=__tsan_read4,--wrap=__tsan_read8"
    ",--wrap=__tsan_read16,--wrap=__tsan_read_range"
    ",--wrap=__tsan_write1,--wrap=__tsan_write2,--wrap=__tsan_write4,--wrap=__tsan_write8"
    ",--wrap=__tsan_write16,--wrap=__tsan_write_range";

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Leaves out the other headers, so that editing one kernel keeps the others cached.
void add_included(const std::string& text, const Files& headers, Files& included) {
  for (const auto& [name, header] : headers) {
    if (text.find(fmt::format("#include \"{}\"", name)) != std::string::npos &&
        included.emplace(name, header).second) {
      add_included(header, headers, included);
    }
  }
}

Program with_shim(Program program) {
  const fs::path folder = EMULATOR_SOURCE_FOLDER;
  program.headers["hooks.hpp"] = read_file(folder / "hooks.hpp");
  for (const fs::path& file : fs::recursive_directory_iterator(folder / "shim")) {
    if (!fs::is_directory(file)) {
      program.headers[file.lexically_relative(folder / "shim")] = read_file(file);
    }
  }
  program.source = fmt::format(
      "#include \"builtins.cuh\"\n#line 1\n{1}\n#define EMULATED_KERNEL {0}\n"
      "#define EMULATED_KERNEL_NAME \"{0}\"\n#include \"entry.cuh\"\n",
      program.kernel, program.source);
  return program;
}

}  // namespace

fs::path cache_path(const Program& program, const std::string& salt) {
  Files included;
  add_included(program.source, program.headers, included);
  std::string everything = salt + program.source;
  for (const auto& [name, text] : included) everything += text;
  fs::create_directories(EMULATOR_CACHE_FOLDER);
  return fs::path(EMULATOR_CACHE_FOLDER) /
         fmt::format("{}-{:016x}", program.kernel, std::hash<std::string>()(everything));
}

fs::path compile_for_host(const Program& program, int arch) {
  const Program shimmed = with_shim(program);
  const std::string command =
      fmt::format("'{}' {} -D__CUDA_ARCH__={} -x c++ {}.cu -x none '{}' -lm -lc -lgcc -o kernel.so",
                  EMULATOR_COMPILER, flags, arch * 10, program.kernel, EMULATOR_DRIVER);
  fs::path library = cache_path(shimmed, command) += ".so";
  if (fs::exists(library)) return library;

  // Each caller has its own folder, and the library appears whole by a rename.
  const fs::path folder = fmt::format("{}.{}", library.string(), gettid());
  for (const auto& [name, text] : shimmed.headers) {
    fs::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text;
  }
  std::ofstream(folder / (program.kernel + ".cu")) << shimmed.source;
  const std::string in_folder = fmt::format("cd '{}' && {} 2>log", folder.string(), command);
  const int status = std::system(in_folder.c_str());  // NOLINT(bugprone-command-processor)
  const std::string log = read_file(folder / "log");
  if (status == 0) fs::rename(folder / "kernel.so", library);
  fs::remove_all(folder);
  if (status != 0) throw std::runtime_error("the emulator's compiler says:\n" + log);
  return library;
}

}  // namespace emulator
