// Between Python objects and options.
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
  std::string_view operation;
  std::string_view name;
  nb::handle value;

  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] Size size() const;
  [[nodiscard]] PerAxis per_axis() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Value option(const Signature::Option& option) const;

  // Throws "operation: name complaint".
  [[noreturn]] void fail(Error::Kind kind, const std::string& complaint) const;
  // Throws "operation: name must be expected, not value".
  [[noreturn]] void fail_type(const char* expected) const;
};

// The reverse of `Argument::option`.
nb::object to_python(const Value& value);

nb::object to_tuple(const Dims& dims);
Dims to_dims(const Argument& sides);
void check_axis_count(const Argument& argument, Py_ssize_t count);

}  // namespace tilewise::python
