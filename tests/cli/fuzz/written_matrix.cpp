// libFuzzer's entry point for a written-out matrix: it is refused, or has a value for each element.
#include "formats/written_matrix.hpp"

#include <cstdlib>
#include <stdexcept>

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace tilewise::cli;
  WrittenMatrix matrix;
  try {
    looks_written_out({data, size});
    matrix = parse_written_matrix({data, size});
  } catch (const std::runtime_error&) {
    return 0;
  }
  if (matrix.values.empty() || matrix.shape.size() < 2 ||
      matrix.shape.product() != std::ssize(matrix.values)) {
    std::abort();
  }
  return 0;
}
