#include "tilewise/options.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/errors.hpp"
#include "cuda/backend.hpp"
#include "ops/words.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {

std::ptrdiff_t ops::word_index(std::string_view operation, std::string_view option,
                               std::string_view text, std::span<const std::string_view> known) {
  const auto found = std::ranges::find(known, text);
  if (found == known.end()) {
    fail_value("{}: {} is '{}'; it must be one of '{}'", operation, option, text,
               fmt::join(known, "', '"));
  }
  return found - known.begin();
}

Mode parse_mode(std::string_view operation, std::string_view text) {
  return ops::parse<Mode>(operation, "mode", text);
}

Boundary parse_boundary(std::string_view operation, std::string_view text) {
  return ops::parse<Boundary>(operation, "boundary", text);
}

Metric parse_metric(std::string_view operation, std::string_view text) {
  return ops::parse<Metric>(operation, "metric", text);
}

Interpolation parse_interpolation(std::string_view operation, std::string_view text) {
  return ops::parse<Interpolation>(operation, "interpolation", text);
}

Refine parse_refine(std::string_view operation, std::string_view text) {
  return ops::parse<Refine>(operation, "refine", text);
}

Model parse_model(std::string_view operation, std::string_view text) {
  return ops::parse<Model>(operation, "model", text);
}

std::string_view name(Status status) {
  constexpr std::array names = {"ok", "edge", "undefined", "outlier", "weak"};
  return names.at(static_cast<std::size_t>(status));
}

DType parse_dtype(std::string_view operation, std::string_view text) {
  for (int code = 0; code <= static_cast<int>(DType::float64); ++code) {
    if (name(static_cast<DType>(code)) == text) return static_cast<DType>(code);
  }
  fail(Error::Kind::type, "{}: dtype is '{}'; it must be a real type such as float32 or float64",
       operation, text);
}

Device parse_device(std::string_view operation, std::string_view text) {
  if (text == "cpu") return Device::cpu();
  if (text == "cuda") return Device::cuda(named(operation, cuda::first_usable_device));
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    const std::string_view digits = text.substr(prefix.size());
    const char* end = digits.data() + digits.size();
    int index = 0;
    const auto [stop, error] = std::from_chars(digits.data(), end, index);
    if (error == std::errc{} && stop == end && index >= 0) return Device::cuda(index);
  }
  fail_value("{}: device is '{}'; it must be 'cpu', 'cuda' or such as 'cuda:1'", operation, text);
}

}  // namespace tilewise
