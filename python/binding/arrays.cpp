#include "arrays.hpp"

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gil.hpp"
#include "numpy.hpp"
#include "torch.hpp"

namespace tilewise::python {
namespace {

// Never released: it is needed until the interpreter ends.
nb::handle frameworks_package;

// Reads a `Description` of `tilewise._frameworks`.
Operand described_operand(const Argument& argument, nb::handle framework,
                          const nb::tuple& description) {
  const auto gpu = nb::cast<int>(description[3]);
  const auto part = [&](int index) {
    return Argument{argument.operation, argument.name, description[index]};
  };
  const View view{.data = PyLong_AsVoidPtr(description[1].ptr()),
                  .dtype = parse_dtype(argument.operation, part(2).text()),
                  .device = gpu < 0 ? Device::cpu() : Device::cuda(gpu),
                  .shape = to_dims(part(4)),
                  .strides = to_dims(part(5))};
  if (view.data == nullptr && view.shape.product() != 0) {
    argument.fail(Error::Kind::type, "has no memory of its own; pass a plain dense array");
  }
  return {.view = view, .owner = description[0], .framework = nb::borrow(framework)};
}

// The kind of Error that stands for an exception of the Python layer, if there is one.
std::optional<Error::Kind> kind_of(const nb::python_error& error) {
  if (error.matches(PyExc_ValueError)) return Error::Kind::value;
  if (error.matches(PyExc_TypeError)) return Error::Kind::type;
  if (error.matches(PyExc_MemoryError)) return Error::Kind::memory;
  return std::nullopt;
}

Dims channels_last_strides(const Dims& shape) {
  return {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]};
}

bool is_channels_last(const View& view) {
  if (view.shape.size() != 4 || view.shape[1] < 2 || view.shape[2] * view.shape[3] < 2)
    return false;
  const Dims strides = channels_last_strides(view.shape);
  for (int axis = 0; axis < 4; ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != strides[axis]) return false;
  }
  return true;
}

struct ReleaseObject {
  void operator()(void* object) const {
    const WithGil gil;
    Py_DECREF(static_cast<PyObject*>(object));
  }
};

}  // namespace

void import_frameworks() {
  frameworks_package = nb::module_::import_("tilewise._frameworks").release();
}

nb::handle frameworks() { return frameworks_package; }

Operand view_of(const Argument& argument, Access access) {
  const bool writable = access == Access::write;
  if (const auto view = numpy_view(argument.value, writable)) {
    return {.view = *view, .owner = nb::borrow(argument.value), .framework = {}};
  }
  if (const auto view = plain_tensor_view(argument.value, writable)) {
    return {.view = *view,
            .owner = nb::borrow(argument.value),
            .framework = nb::borrow(torch_framework())};
  }
  try {
    const nb::object framework = frameworks_package.attr("framework_of")(argument.value);
    const nb::object described = framework.attr("describe")(argument.value, writable);
    if (nb::isinstance<nb::tuple>(described)) {
      return described_operand(argument, framework, nb::borrow<nb::tuple>(described));
    }
    check_axis_count(argument, nb::cast<Py_ssize_t>(described.attr("ndim")));
    const auto view = numpy_view(described, writable);
    if (!view) argument.fail_type("an array of real numbers");
    return {.view = *view, .owner = described, .framework = {}};
  } catch (const nb::python_error& error) {
    const auto kind = kind_of(error);
    if (!kind) throw;
    argument.fail(*kind, nb::str(error.value()).c_str());
  }
}

Array allocate_like(const Operand& like, const Dims& shape, DType dtype) {
  const WithGil gil;
  try {
    const std::string_view type = name(dtype);
    const auto made = nb::borrow<nb::tuple>(like.framework.attr("empty")(
        like.owner, to_tuple(shape), nb::str(type.data(), type.size())));
    const View view{.data = PyLong_AsVoidPtr(made[1].ptr()),
                    .dtype = dtype,
                    .device = like.view.device,
                    .shape = shape,
                    .strides = dense_strides(shape)};
    return Array(view, std::shared_ptr<void>(nb::object(made[0]).release().ptr(), ReleaseObject{}));
  } catch (const nb::python_error& error) {
    const auto kind = kind_of(error);
    if (!kind) throw;
    throw Error(*kind, nb::str(error.value()).c_str());  // The operation puts its name in front.
  }
}

Array in_format_of(const Operand& like, const Array& result) {
  if (result.shape().size() != 4 || !is_channels_last(like.view)) return result;
  const WithGil gil;
  const nb::object restride = nb::getattr(to_python(result), "as_strided_", nb::none());
  if (restride.is_none()) return result;  // Only a tensor has it.
  View view = result.view();
  view.strides = channels_last_strides(view.shape);
  restride(to_tuple(view.shape), to_tuple(view.strides));
  return Array(view, result.owner());
}

nb::object to_python(const Array& array) {
  if (std::get_deleter<ReleaseObject>(array.owner()) == nullptr) return to_numpy(array);
  return nb::borrow(static_cast<PyObject*>(array.owner().get()));
}

}  // namespace tilewise::python
