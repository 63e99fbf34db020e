// The tilewise command. arguments.cpp reads the command line, job.cpp turns it into a call of the
// library, and stream.cpp runs that call from the sources of inputs.cpp to the sinks of
// outputs.cpp. Shape and type rules are the library's alone.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>

#include "arguments.hpp"
#include "inputs.hpp"
#include "job.hpp"
#include "outputs.hpp"
#include "stream.hpp"
#include "tilewise/runtime.hpp"
#include "unaligned.hpp"

namespace tilewise::cli {
namespace {

// Unlike after an error, every output has been written.
constexpr int exit_unaligned = 2;

// Messages quote files and their names, which may hold line breaks and escape codes.
[[noreturn]] void exit_with(std::string message, int code = EXIT_FAILURE) {
  std::ranges::replace_if(message, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  std::fprintf(stderr, "tilewise: %s\n", message.c_str());
  std::_Exit(code);  // After a failed write, HDF5's exit handler prints or crashes.
}

void describe_machine() {
  const Info about = info();
  print(fmt::format("version: {}\nSIMD target: {}\nthreads: {}\n", about.version, about.simd_target,
                    about.threads));
  if (about.gpus.empty()) print(fmt::format("GPU: none ({})\n", about.why_no_gpu));
  for (const Gpu& gpu : about.gpus) {
    print(fmt::format("cuda:{}: {}, compute capability {}.{}, {} MiB\n", gpu.index, gpu.name,
                      gpu.compute_capability / 10, gpu.compute_capability % 10,
                      gpu.memory_bytes >> 20));
  }
}

void run_info(const Arguments& arguments) {
  if (arguments.arrays.empty()) return describe_machine();
  const Source source = open_source(arguments.arrays[0]);
  print(fmt::format("{} {}\n", describe(source.shape), name(source.dtype)));
}

void run_operation(const Arguments& arguments) {
  if (arguments.threads) set_num_threads(*arguments.threads);
  const Job job = make_job(arguments);
  Outputs outputs(arguments, job.parts);
  Unaligned unaligned(job.parts[job.motion.value_or(0)]);
  const auto write = [&](const Arrays& arrays) {
    outputs.write(arrays);
    if (job.motion) unaligned.note(arrays[*job.motion]);
  };
  stream(job, write, Progress(!outputs.prints() || isatty(STDOUT_FILENO) == 0));
  outputs.commit();
  if (unaligned.any()) exit_with(unaligned.message(), exit_unaligned);
}

}  // namespace
}  // namespace tilewise::cli

int main(int argc, char** argv) {
  using namespace tilewise::cli;
  try {
    if (const auto arguments = parse_arguments(argc, argv)) {
      (arguments->command == "info" ? run_info : run_operation)(*arguments);
    }
    return EXIT_SUCCESS;
  } catch (const std::bad_alloc&) {
    exit_with("out of memory");
  } catch (const std::exception& error) {
    exit_with(error.what());
  }
}
