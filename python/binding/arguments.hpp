// From Python objects to options.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "tilewise/tilewise.hpp"

namespace tilewise::python {

namespace nb = nanobind;

// One argument of one operation. What it throws names both.
struct Argument {
  const char* operation;
  const char* name;
  nb::handle value;

  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] Size size() const;

  [[nodiscard]] Mode mode() const { return parse_mode(operation, text()); }
  [[nodiscard]] Boundary boundary() const { return parse_boundary(operation, text()); }
  [[nodiscard]] Metric metric() const { return parse_metric(operation, text()); }
  [[nodiscard]] Interpolation interpolation() const {
    return parse_interpolation(operation, text());
  }

  // Throws "operation: name complaint".
  [[noreturn]] void fail(Error::Kind kind, const std::string& complaint) const;
  // Throws "operation: name must be expected, not value".
  [[noreturn]] void fail_type(const char* expected) const;
};

}  // namespace tilewise::python
