#include "core/errors.hpp"

#include <fmt/ranges.h>

namespace tilewise {

std::string describe(const Dims& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace tilewise
