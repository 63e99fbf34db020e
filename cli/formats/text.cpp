// Results as text. Numbers have the fewest digits that read back as the same value.
#include <fmt/format.h>

#include <cmath>
#include <iterator>

#include "formats/sink.hpp"
#include "tilewise/motion.hpp"

namespace tilewise::cli {
namespace {

template <class T>
void append_number(std::string& text, const Array& array, std::int64_t index) {
  const T value = static_cast<const T*>(array.view().data)[index];
  if (std::isnan(value)) {
    text += "NaN";  // Without a sign, and as R and MATLAB spell it.
  } else {
    fmt::format_to(std::back_inserter(text), "{}", value);
  }
}

void append_element(std::string& text, const Array& array, std::int64_t index) {
  switch (array.dtype()) {
    case DType::uint8:  // No other result has this type.
      text += name(static_cast<Status>(bytes_of(array)[index]));
      return;
    case DType::int32:
      return append_number<std::int32_t>(text, array, index);
    case DType::int64:
      return append_number<std::int64_t>(text, array, index);
    case DType::float32:
      return append_number<float>(text, array, index);
    default:
      return append_number<double>(text, array, index);
  }
}

void put_if_long(const TextWriter& put, std::string& text) {
  if (text.size() < 1 << 16) return;
  put(text);
  text.clear();
}

std::string csv_header(const Dims& batch, const std::vector<Part>& parts) {
  std::string text;
  for (int axis = 0; axis < batch.size(); ++axis) {
    text += batch.size() == 1 ? "image," : fmt::format("image_{},", axis);
  }
  for (const Part& part : parts) {
    for (const std::string& column : part.columns) text += column + ',';
  }
  text.back() = '\n';
  return text;
}

}  // namespace

Sink write_csv(const TextWriter& put, const std::vector<Part>& parts) {
  const Part& last = parts.back();
  const Dims batch = last.batch;
  const std::int64_t lines_per_item = last.item.product() / std::ssize(last.columns);
  put(csv_header(batch, parts));
  return {.write = [=, lines_done = std::int64_t{0}](const std::vector<Array>& arrays) mutable {
    const std::int64_t lines = arrays.back().shape().product() / std::ssize(parts.back().columns);
    std::string text;
    for (std::int64_t line = 0; line < lines; ++line, ++lines_done) {
      if (!batch.empty()) text += listed(index_of(lines_done / lines_per_item, batch), ",") + ',';
      for (std::size_t i = 0; i < parts.size(); ++i) {
        const std::int64_t width = std::ssize(parts[i].columns);
        const std::int64_t first = (parts[i].has_batch ? line : line % lines_per_item) * width;
        for (std::int64_t column = 0; column < width; ++column) {
          append_element(text, arrays[i], first + column);
          text += ',';
        }
      }
      text.back() = '\n';
      put_if_long(put, text);
    }
    put(text);
  }};
}

Sink write_rows(const TextWriter& put, const Part& part) {
  const Dims& item = part.item;
  const std::int64_t line = item.empty() ? 1 : item[-1];
  const std::int64_t block = item.size() < 2 ? part.shape().product() : item[-2] * line;
  return {.write = [=, done = std::int64_t{0}](const std::vector<Array>& arrays) mutable {
    const std::int64_t count = arrays[0].shape().product();
    std::string text;
    for (std::int64_t i = 0; i < count; ++i) {
      if (done > 0 && done % block == 0) text += '\n';
      append_element(text, arrays[0], i);
      text += ++done % line == 0 ? '\n' : ' ';
      put_if_long(put, text);
    }
    put(text);
  }};
}

}  // namespace tilewise::cli
