// The names of the enumerators that options take, in their order.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "tilewise/enums.hpp"

namespace tilewise::ops {

template <class... Words>
constexpr auto list(Words... each) {
  return std::array{std::string_view(each)...};
}

template <class Enum>
inline constexpr std::array<std::string_view, 0> words{};
template <>
inline constexpr auto words<Mode> = list("full", "same", "valid");
template <>
inline constexpr auto words<Boundary> = list("constant", "nearest", "reflect", "mirror", "wrap");
template <>
inline constexpr auto words<Metric> = list("product", "ssd", "zssd", "sad", "zncc");
template <>
inline constexpr auto words<Interpolation> = list("nearest", "linear", "cubic", "spline", "area");
template <>
inline constexpr auto words<Refine> = list("none", "quadratic", "gradient", "deform");
template <>
inline constexpr auto words<Model> = list("translation", "rigid", "affine");

// Throws an Error that lists the known words, unless `text` is one.
std::ptrdiff_t word_index(std::string_view operation, std::string_view option,
                          std::string_view text, std::span<const std::string_view> known);

template <class Enum>
Enum parse(std::string_view operation, std::string_view option, std::string_view text) {
  return static_cast<Enum>(word_index(operation, option, text, words<Enum>));
}

}  // namespace tilewise::ops
