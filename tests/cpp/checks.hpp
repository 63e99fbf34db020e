// Helpers for tests of errors and of child processes.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <string>

#include "tilewise/error.hpp"

namespace tilewise {

// Matches a callable that throws an Error of this kind, whose message has all these parts.
template <class... Parts>
auto throws(Error::Kind kind, const Parts&... parts) {
  using testing::Property;
  return testing::Throws<Error>(testing::AllOf(
      Property(&Error::kind, kind), Property(&Error::what, testing::HasSubstr(parts))...));
}

// Sets an environment variable until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
};

}  // namespace tilewise
