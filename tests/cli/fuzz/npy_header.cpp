// libFuzzer's entry point for the .npy header: it is refused, or survives being written again.
#include "formats/npy_header.hpp"

#include <cstdlib>
#include <stdexcept>

#include "elements.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace tilewise::cli;
  NpyHeader header;
  try {
    header = parse_npy_header({data, size});
    if (byte_count(header.shape, header.dtype) < 0) std::abort();
  } catch (const std::runtime_error&) {
    return 0;
  }
  const std::string written = format_npy_header(header.shape, header.dtype);
  const NpyHeader again = parse_npy_header(written);
  if (header.data_offset > static_cast<std::int64_t>(size) || again.shape != header.shape ||
      again.dtype != header.dtype || again.data_offset != std::ssize(written) ||
      again.data_offset % 64 != 0) {
    std::abort();
  }
  return 0;
}
