#include "arguments.hpp"

#include <nanobind/stl/string.h>

#include <optional>
#include <variant>

#include "arrays.hpp"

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

struct ToPython {
  nb::object operator()(std::monostate /*none*/) const { return nb::none(); }
  nb::object operator()(Size size) const { return nb::make_tuple(size.rows, size.cols); }
  nb::object operator()(PerAxis each) const { return nb::make_tuple(each.rows, each.cols); }
  nb::object operator()(const Lattice& at) const {
    return nb::make_tuple(at.x, at.y, (*this)(at.step), (*this)(at.window));
  }
  nb::object operator()(const auto& plain) const { return nb::cast(plain); }
};

}  // namespace

std::string_view Argument::text() const {
  Py_ssize_t length = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(value.ptr(), &length);
  if (characters == nullptr) fail_type("a string");
  return {characters, static_cast<std::size_t>(length)};
}

double Argument::number() const {
  // NumPy's complex scalars would convert and lose their imaginary part, and a tensor its gradient.
  if (!PyLong_Check(value.ptr()) && !PyFloat_Check(value.ptr())) {
    const nb::object kind =
        nb::getattr(nb::getattr(value, "dtype", nb::none()), "kind", nb::none());
    if (kind.equal(nb::str("c"))) fail_type("a real number");
    frameworks().attr("refuse_loss")(std::string(operation), std::string(name), value);
  }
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

PerAxis Argument::per_axis() const {
  const Py_ssize_t count = PySequence_Check(value.ptr()) != 0 ? PySequence_Size(value.ptr()) : -1;
  PyErr_Clear();  // An array without axes has no length.
  if (count < 0) return number();
  if (count != 2 || nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value)) {
    fail_type("a number or a pair of numbers (rows, columns)");
  }
  const auto at = [this](int i) {
    return Argument{operation, name, nb::object(value[i])}.number();
  };
  return {at(0), at(1)};
}

DType Argument::dtype() const {
  const nb::object spelt = frameworks().attr("dtype_name")(value);
  return parse_dtype(operation, Argument{operation, name, spelt}.text());
}

Value Argument::option(const Signature::Option& option) const {
  if (value.is_none() && !option.is_required && option.fallback.index() == 0) return {};
  switch (option.type) {
    case Signature::Option::Type::flag:
      return flag();
    case Signature::Option::Type::number:
      return number();
    case Signature::Option::Type::size:
      return size();
    case Signature::Option::Type::per_axis:
      return per_axis();
    case Signature::Option::Type::word:
      return std::string(text());
    case Signature::Option::Type::lattice:
      break;
  }
  const nb::object step = value[2];
  const nb::object window = value[3];
  return Lattice{nb::cast<double>(value[0]), nb::cast<double>(value[1]),
                 Argument{operation, name, step}.size(), Argument{operation, name, window}.size()};
}

void Argument::fail(Error::Kind kind, const std::string& complaint) const {
  throw Error(kind, std::string(operation) + ": " + std::string(name) + " " + complaint);
}

void Argument::fail_type(const char* expected) const {
  PyErr_Clear();
  const nb::str shown(nb::module_::import_("reprlib").attr("repr")(value));
  fail(Error::Kind::type, std::string("must be ") + expected + ", not " + shown.c_str());
}

void check_axis_count(const Argument& argument, Py_ssize_t count) {
  if (count <= Dims::capacity) return;
  argument.fail(Error::Kind::value, "has " + std::to_string(count) + " axes, but at most " +
                                        std::to_string(max_batch_axes) + " batch axes work");
}

nb::object to_python(const Value& value) { return std::visit(ToPython{}, value); }

nb::object to_tuple(const Dims& dims) {
  nb::object tuple = nb::steal(PyTuple_New(dims.size()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int axis = 0; axis < dims.size(); ++axis) {
    PyTuple_SetItem(tuple.ptr(), axis, nb::int_(dims[axis]).release().ptr());
  }
  return tuple;
}

Dims to_dims(const Argument& sides) {
  check_axis_count(sides, static_cast<Py_ssize_t>(nb::len(sides.value)));
  Dims dims;
  for (const nb::handle side : nb::tuple(sides.value)) dims.push_back(nb::cast<std::int64_t>(side));
  return dims;
}

}  // namespace tilewise::python
