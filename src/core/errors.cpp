#include "core/errors.hpp"

#include <fmt/ranges.h>

#include <iterator>

namespace tilewise {

Phrase describe(const Dims& shape) {
  const bool one_axis = shape.size() == 1;
  const std::string reversed = fmt::to_string(
      fmt::join(std::reverse_iterator(shape.end()), std::reverse_iterator(shape.begin()), "x"));
  return {fmt::format("({}{})", fmt::join(shape, ", "), one_axis ? "," : ""),
          one_axis ? reversed + "x1" : reversed};
}

Phrase describe(Size size) { return describe(Dims{size.rows, size.cols}); }

Phrase describe(DType dtype) {
  const std::string usual(name(dtype));
  switch (dtype) {
    case DType::boolean:
      return {usual, "logical"};
    case DType::float32:
      return {usual, "single"};
    case DType::float64:
      return {usual, "double"};
    default:
      return {usual, usual};
  }
}

}  // namespace tilewise

fmt::format_context::iterator fmt::formatter<tilewise::Phrase>::format(
    const tilewise::Phrase& phrase, format_context& context) const {
  return formatter<std::string_view>::format(phrase.usual, context);
}
