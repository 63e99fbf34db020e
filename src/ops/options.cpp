#include "tilewise/options.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>

#include "core/errors.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

// `names` are in the order of the enumerators.
template <class Enum>
Enum parse(std::string_view operation, std::string_view option, std::string_view text,
           std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, text);
  if (found == names.end()) {
    fail_value("{}: {} is '{}'; it must be one of '{}'", operation, option, text,
               fmt::join(names, "', '"));
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

Mode parse_mode(std::string_view operation, std::string_view text) {
  return parse<Mode>(operation, "mode", text, {"full", "same", "valid"});
}

Boundary parse_boundary(std::string_view operation, std::string_view text) {
  return parse<Boundary>(operation, "boundary", text,
                         {"constant", "nearest", "reflect", "mirror", "wrap"});
}

Metric parse_metric(std::string_view operation, std::string_view text) {
  return parse<Metric>(operation, "metric", text, {"product", "ssd", "zssd", "sad", "zncc"});
}

Interpolation parse_interpolation(std::string_view operation, std::string_view text) {
  return parse<Interpolation>(operation, "interpolation", text, {"nearest", "linear", "cubic"});
}

Refine parse_refine(std::string_view operation, std::string_view text) {
  return parse<Refine>(operation, "refine", text, {"none", "quadratic", "gradient"});
}

Model parse_model(std::string_view operation, std::string_view text) {
  return parse<Model>(operation, "model", text, {"translation", "rigid", "affine"});
}

std::string_view name(Status status) {
  constexpr std::array names = {"ok", "edge", "undefined", "outlier"};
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
  if (text == "cuda") return Device::cuda();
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
