// Throwing Error with a formatted message, and formatting the library's own types in one.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <string_view>

#include "tilewise/error.hpp"
#include "tilewise/options.hpp"
#include "tilewise/view.hpp"

namespace tilewise {

// A part of a message that reads otherwise in Error::what_in_matlab.
struct Phrase {
  std::string usual;
  std::string in_matlab;
};

Phrase describe(const Dims& shape);  // "(100,)" and "(3, 4)"; in MATLAB "100x1" and "4x3".
Phrase describe(Size size);
Phrase describe(DType dtype);  // "float32"; in MATLAB "single".

template <class Part>
const Part& in_matlab(const Part& part) {
  return part;  // NOLINT(bugprone-return-const-ref-from-parameter): only `fail` calls this.
}
inline const std::string& in_matlab(const Phrase& part) { return part.in_matlab; }

// Messages leave out the operation's name, which the operation itself puts in front.
template <class... Args>
[[noreturn]] void fail(Error::Kind kind, fmt::format_string<Args...> format, const Args&... args) {
  throw Error(kind, fmt::vformat(format, fmt::make_format_args(args...)),
              fmt::vformat(format, fmt::make_format_args(in_matlab(args)...)));
}

template <class... Args>
[[noreturn]] void fail_value(fmt::format_string<Args...> format, const Args&... args) {
  fail(Error::Kind::value, format, args...);
}

// Throws the current exception as an Error whose message starts with the operation's name.
[[noreturn]] void rethrow_named(std::string_view operation);

// Runs an operation's body. Only Error leaves it.
template <class Body>
auto named(std::string_view operation, const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_named(operation);
  }
}

}  // namespace tilewise

template <>
struct fmt::formatter<tilewise::Phrase> : fmt::formatter<std::string_view> {
  // Out of line, or every file that can fail would compile fmt's padding and alignment anew.
  format_context::iterator format(const tilewise::Phrase& phrase, format_context& context) const;
};
