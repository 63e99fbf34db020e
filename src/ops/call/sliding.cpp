#include "ops/call/sliding.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace tilewise::ops {

Sliding slide(const Input& images, std::string_view window_name, Size window, Mode mode) {
  const std::int64_t rows = images.item.rows;
  const std::int64_t cols = images.item.cols;
  if (mode == Mode::same) return {{rows, cols}, {window.rows / 2, window.cols / 2}};
  if (mode == Mode::conv2_same) {
    return {{rows, cols}, {(window.rows - 1) / 2, (window.cols - 1) / 2}};
  }
  if (mode == Mode::conv2_valid) {
    return {{std::max<std::int64_t>(rows - window.rows + 1, 0),
             std::max<std::int64_t>(cols - window.cols + 1, 0)},
            {}};
  }
  check_not_empty(images);
  if (mode == Mode::full) {
    return {{rows + window.rows - 1, cols + window.cols - 1}, {window.rows - 1, window.cols - 1}};
  }
  if (window.rows > rows || window.cols > cols) {
    fail_value(
        "{} ({}, {}) does not fit in {} ({}, {}), as mode 'valid' needs; use 'same' or 'full'",
        window_name, window.rows, window.cols, images.name, rows, cols);
  }
  return {{rows - window.rows + 1, cols - window.cols + 1}, {}};
}

}  // namespace tilewise::ops
