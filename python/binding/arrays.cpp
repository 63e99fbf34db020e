#include "arrays.hpp"

#include <nanobind/ndarray.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gil.hpp"

namespace tilewise::python {
namespace {

// Never released: they are needed until the interpreter ends.
nb::handle frameworks_package;
nb::handle numpy_array_type;

// How DLPack and the buffer protocol spell a DType.
struct Spelling {
  DType dtype;
  nb::dlpack::dtype_code code;
  std::string_view letters;  // Which of these stands for which size depends on the platform.
};

using Code = nb::dlpack::dtype_code;
constexpr std::array<Spelling, 12> spellings{{
    {.dtype = DType::float32, .code = Code::Float, .letters = "f"},
    {.dtype = DType::float64, .code = Code::Float, .letters = "d"},
    {.dtype = DType::uint8, .code = Code::UInt, .letters = "B"},
    {.dtype = DType::uint16, .code = Code::UInt, .letters = "H"},
    {.dtype = DType::int16, .code = Code::Int, .letters = "h"},
    {.dtype = DType::int32, .code = Code::Int, .letters = "il"},
    {.dtype = DType::int64, .code = Code::Int, .letters = "lq"},
    {.dtype = DType::int8, .code = Code::Int, .letters = "b"},
    {.dtype = DType::uint32, .code = Code::UInt, .letters = "IL"},
    {.dtype = DType::uint64, .code = Code::UInt, .letters = "LQ"},
    {.dtype = DType::float16, .code = Code::Float, .letters = "e"},
    {.dtype = DType::boolean, .code = Code::Bool, .letters = "?"},
}};

std::optional<DType> element_type(const Py_buffer& buffer) {
  std::string_view format = buffer.format;
  if (format.starts_with('=') || format.starts_with('<')) format.remove_prefix(1);
  if (format.size() != 1) return std::nullopt;
  for (const Spelling& spelling : spellings) {
    if (size_of(spelling.dtype) == buffer.itemsize &&
        spelling.letters.find(format[0]) != std::string_view::npos) {
      return spelling.dtype;
    }
  }
  return std::nullopt;
}

void check_axis_count(const Argument& argument, Py_ssize_t count) {
  if (count <= Dims::capacity) return;
  argument.fail(Error::Kind::value, "has " + std::to_string(count) + " axes, but at most " +
                                        std::to_string(max_batch_axes) + " batch axes work");
}

// The view of a NumPy array, unless its type or alignment is one that the library cannot read. The
// memory outlives the buffer, because NumPy never moves an array to which we hold a reference.
std::optional<View> numpy_view(const Argument& argument, nb::handle array, Access access) {
  Py_buffer buffer;
  const int request = access == Access::write ? PyBUF_RECORDS : PyBUF_RECORDS_RO;
  if (PyObject_GetBuffer(array.ptr(), &buffer, request) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  check_axis_count(argument, buffer.ndim);
  const std::optional<DType> dtype = element_type(buffer);
  if (!dtype) return std::nullopt;

  View view{.data = buffer.buf, .dtype = *dtype};
  auto address_bits = reinterpret_cast<Py_ssize_t>(buffer.buf);
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    view.shape.push_back(buffer.shape[axis]);
    view.strides.push_back(buffer.strides[axis] / buffer.itemsize);
    if (buffer.shape[axis] > 1) address_bits |= buffer.strides[axis];
  }
  if (buffer.len != 0 && address_bits % buffer.itemsize != 0) return std::nullopt;
  return view;
}

Dims to_dims(nb::handle tuple) {
  Dims dims;
  for (const nb::handle value : nb::borrow<nb::tuple>(tuple)) {
    dims.push_back(nb::cast<std::int64_t>(value));
  }
  return dims;
}

nb::object to_tuple(const Dims& dims) {
  nb::object tuple = nb::steal(PyTuple_New(dims.size()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int axis = 0; axis < dims.size(); ++axis) {
    PyTuple_SetItem(tuple.ptr(), axis, nb::int_(dims[axis]).release().ptr());
  }
  return tuple;
}

// Reads a `Description` of `tilewise._frameworks`.
Operand described_operand(const Argument& argument, nb::handle framework,
                          const nb::tuple& description) {
  const auto gpu = nb::cast<int>(description[3]);
  check_axis_count(argument, static_cast<Py_ssize_t>(nb::len(nb::handle(description[4]))));
  const Argument dtype{.operation = argument.operation, .name = "dtype", .value = description[2]};
  const View view{.data = PyLong_AsVoidPtr(description[1].ptr()),
                  .dtype = parse_dtype(argument.operation, dtype.text()),
                  .device = gpu < 0 ? Device::cpu() : Device::cuda(gpu),
                  .shape = to_dims(description[4]),
                  .strides = to_dims(description[5])};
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

struct ReleaseObject {
  void operator()(void* object) const {
    const WithGil gil;
    Py_DECREF(static_cast<PyObject*>(object));
  }
};

nb::object to_numpy(const Array& array) {
  std::array<std::size_t, Dims::capacity> shape{};
  for (int axis = 0; axis < array.shape().size(); ++axis) shape[axis] = array.shape()[axis];
  nb::dlpack::dtype dtype{.bits = static_cast<std::uint8_t>(8 * size_of(array.dtype())),
                          .lanes = 1};
  for (const Spelling& spelling : spellings) {
    if (spelling.dtype == array.dtype()) dtype.code = static_cast<std::uint8_t>(spelling.code);
  }
  using Owner = std::shared_ptr<void>;
  const nb::capsule owner(new Owner(array.owner()),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  return nb::ndarray<nb::numpy>(array.view().data, array.shape().size(), shape.data(), owner,
                                array.view().strides.data(), dtype)
      .cast();
}

}  // namespace

void import_frameworks() {
  frameworks_package = nb::module_::import_("tilewise._frameworks").release();
  numpy_array_type = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
}

nb::handle frameworks() { return frameworks_package; }

Operand view_of(const Argument& argument, Access access) {
  if (argument.value.type().is(numpy_array_type)) {
    if (const auto view = numpy_view(argument, argument.value, access)) {
      return {.view = *view, .owner = nb::borrow(argument.value), .framework = {}};
    }
  }
  try {
    const nb::object framework = frameworks_package.attr("framework_of")(argument.value);
    const nb::object described =
        framework.attr("describe")(argument.value, access == Access::write);
    if (nb::isinstance<nb::tuple>(described)) {
      return described_operand(argument, framework, nb::borrow<nb::tuple>(described));
    }
    const auto view = numpy_view(argument, described, access);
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

nb::object to_python(const Array& array) {
  if (std::get_deleter<ReleaseObject>(array.owner()) == nullptr) return to_numpy(array);
  return nb::borrow(static_cast<PyObject*>(array.owner().get()));
}

}  // namespace tilewise::python
