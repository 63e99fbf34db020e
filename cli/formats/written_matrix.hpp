// A matrix written out on the command line, as in MATLAB, Python or a pasted table.
#pragma once

#include <string_view>
#include <vector>

#include "tilewise/view.hpp"

namespace tilewise::cli {

struct WrittenMatrix {
  Dims shape;  // At least two axes. Nested brackets may give more.
  std::vector<double> values;
};

// Tells a matrix, even a faulty one, from the name of a file.
bool looks_written_out(std::string_view text);

WrittenMatrix parse_written_matrix(std::string_view text);

}  // namespace tilewise::cli
