#include "arguments.hpp"

#include <optional>

namespace tilewise::python {
namespace {

// Anything that Python accepts as an index. A huge one saturates, and fails the library's limits.
std::optional<std::int64_t> whole_number(nb::handle value) {
  if (PyIndex_Check(value.ptr()) == 0) return std::nullopt;
  const Py_ssize_t number = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  return std::nullopt;
}

}  // namespace

std::string_view Argument::text() const {
  Py_ssize_t length = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(value.ptr(), &length);
  if (characters == nullptr) fail_type("a string");
  return {characters, static_cast<std::size_t>(length)};
}

double Argument::number() const {
  // NumPy's complex scalars would convert, and lose their imaginary part.
  const bool complex = !PyLong_Check(value.ptr()) && !PyFloat_Check(value.ptr()) &&
                       std::string_view(Py_TYPE(value.ptr())->tp_name).starts_with("numpy.c");
  if (complex) fail_type("a real number");
  const double number = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) fail_type("a real number");
  return number;
}

std::int64_t Argument::integer() const {
  const auto number = whole_number(value);
  if (!number) fail_type("an integer");
  return *number;
}

bool Argument::flag() const {
  // Not mere truth: a string here is another option in the wrong place.
  if (PyObject_RichCompareBool(value.ptr(), Py_True, Py_EQ) == 1) return true;
  PyErr_Clear();
  if (PyObject_RichCompareBool(value.ptr(), Py_False, Py_EQ) == 1) return false;
  fail_type("True or False");
}

Size Argument::size() const {
  if (const auto side = whole_number(value)) return {*side};
  if (PySequence_Check(value.ptr()) != 0 && PySequence_Size(value.ptr()) == 2) {
    const auto rows = whole_number(nb::object(value[0]));
    const auto cols = whole_number(nb::object(value[1]));
    if (rows && cols) return {*rows, *cols};
  }
  fail_type("an integer or a pair of integers (rows, columns)");
}

void Argument::fail(Error::Kind kind, const std::string& complaint) const {
  throw Error(kind, std::string(operation) + ": " + name + " " + complaint);
}

void Argument::fail_type(const char* expected) const {
  PyErr_Clear();
  const nb::str shown(nb::module_::import_("reprlib").attr("repr")(value));
  fail(Error::Kind::type, std::string("must be ") + expected + ", not " + shown.c_str());
}

}  // namespace tilewise::python
