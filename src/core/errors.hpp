// Throwing Error with a formatted message, and formatting the library's own types in one.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

#include "tilewise/error.hpp"
#include "tilewise/view.hpp"

namespace tilewise {

// A shape as NumPy prints it: "(100,)", "(3, 4)".
std::string describe(const Dims& shape);

// Messages leave out the operation's name, which the operation itself puts in front.
template <class... Args>
[[noreturn]] void fail(Error::Kind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_value(fmt::format_string<Args...> format, Args&&... args) {
  fail(Error::Kind::value, format, std::forward<Args>(args)...);
}

}  // namespace tilewise
