// Errors of the command itself. `main` prints them, and the library's, as one line.
#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace tilewise::cli {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

// For a system call that has just failed.
[[noreturn]] inline void fail_system(std::string_view what) {
  fail("{}: {}", what, std::strerror(errno));
}

// Runs `body`, and puts `subject`, such as a file's name, before the message of any error.
template <class Body>
auto concerning(std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (const std::runtime_error& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace tilewise::cli
