#pragma once

#include <string_view>

#include "core/problem.hpp"
#include "ops/call/inputs.hpp"

namespace tilewise::ops {

// Where a sliding window's outputs lie.
struct Sliding {
  Dims shape;
  Padding padding;

  // For a band of the outputs.
  [[nodiscard]] Padding padding_from(Size first) const {
    return {padding.top - first.rows, padding.left - first.cols};
  }
};

// Throws if, in `valid` mode, the window does not fit in the images.
Sliding slide(const Input& images, std::string_view window_name, Size window, Mode mode);

}  // namespace tilewise::ops
