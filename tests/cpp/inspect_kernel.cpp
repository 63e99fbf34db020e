// inspect_kernel ARCH NAME [CONSTANT...] prints what a kernel costs, and writes NAME.cubin.
#include "inspect_kernel.hpp"

#include <fstream>
#include <span>

int main(int argc, char** argv) try {
  const std::span arguments(argv, argc);
  if (argc < 3) throw std::runtime_error("usage: inspect_kernel ARCH NAME [CONSTANT...]");
  tilewise::cuda::Kernel kernel{.name = arguments[2]};
  for (const char* constant : arguments.subspan(3)) {
    kernel.constants.at(kernel.constant_count++) = std::stoi(constant);
  }
  const auto report = tilewise::cuda::inspect(kernel, std::stoi(arguments[1]));
  std::ofstream(fmt::format("{}.cubin", kernel.name), std::ios::binary) << report.cubin;
  fmt::print("{}{} registers, {} bytes spilled, {} bytes of stack, compiled in {:.2f} s\n",
             report.log, report.registers, report.spill_bytes, report.stack_bytes, report.seconds);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 1;
}
