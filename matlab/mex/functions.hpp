// The package's functions, on MATLAB's arrays (see layout.hpp) and with its conventions. They need
// no interpreter, so they can be tested wherever the library runs.
#pragma once

#include <vector>

#include "tilewise/tilewise.hpp"

namespace tilewise::matlab {

// Of the Context this takes `dtype`, `device` and `allocate_result`, which is given MATLAB's size
// and returns a column-major array. A lattice is that of `lattice_to_library`.
std::vector<Array> run(const Signature& signature, const Arguments& given, const Context& context);

}  // namespace tilewise::matlab
