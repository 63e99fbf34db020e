#include "numpy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "arguments.hpp"

namespace tilewise::python {
namespace {

// NumPy keeps one object for each plain type in the machine's byte order. Comparing with those is
// quicker than having NumPy spell a buffer's format. They are never released.
using PlainType = std::pair<nb::handle, DType>;
std::array<PlainType, 14> plain_types;
nb::handle dtype_attribute;
nb::handle array_type;

std::optional<DType> element_type(nb::handle array) {
  const nb::object type = nb::getattr(array, dtype_attribute);
  for (const auto& [plain, dtype] : plain_types) {
    if (type.is(plain)) return dtype;
  }
  for (const auto& [plain, dtype] : plain_types) {
    if (type.equal(plain)) return dtype;  // Such as one that was unpickled.
  }
  return std::nullopt;
}

// A result's `base`, which lends it the bytes. Making arrays so takes half the time of nb::ndarray.
struct Memory {
  std::shared_ptr<void> start;
  Py_ssize_t bytes;

  static int lend(PyObject* self, Py_buffer* buffer, int request) {
    const Memory& memory = *nb::inst_ptr<Memory>(self);
    return PyBuffer_FillInfo(buffer, self, memory.start.get(), memory.bytes, /*readonly=*/0,
                             request);
  }
};

}  // namespace

void import_numpy(nb::module_& module) {
  const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(Memory::lend)}}};
  const nb::class_<Memory> memory(module, "Memory", nb::type_slots(slots.data()));
  const nb::module_ numpy = nb::module_::import_("numpy");
  array_type = nb::getattr(numpy, "ndarray").release();
  dtype_attribute = PyUnicode_InternFromString("dtype");
  auto* next = plain_types.data();
  for (const char letter : std::string_view("fdBHhilqbILQe?")) {
    nb::object type = numpy.attr("dtype")(nb::str(&letter, 1));
    const DType dtype = parse_dtype("import", nb::str(nb::handle(type)).c_str());
    *next++ = {type.release(), dtype};
  }
}

std::optional<View> numpy_view(nb::handle array, bool writable) {
  if (!array.type().is(array_type)) return std::nullopt;
  const std::optional<DType> dtype = element_type(array);
  if (!dtype) return std::nullopt;
  Py_buffer buffer;
  const int request = writable ? PyBUF_STRIDED : PyBUF_STRIDED_RO;
  if (PyObject_GetBuffer(array.ptr(), &buffer, request) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  if (buffer.ndim > Dims::capacity) return std::nullopt;

  View view{.data = buffer.buf, .dtype = *dtype};
  const int shift = std::countr_zero(static_cast<std::size_t>(buffer.itemsize));
  auto address_bits = reinterpret_cast<Py_ssize_t>(buffer.buf);
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    view.shape.push_back(buffer.shape[axis]);
    view.strides.push_back(buffer.strides[axis] >> shift);
    if (buffer.shape[axis] > 1) address_bits |= buffer.strides[axis];
  }
  if (buffer.len != 0 && (address_bits & (buffer.itemsize - 1)) != 0) return std::nullopt;
  return view;
}

nb::object numpy_type(DType dtype) {
  const auto* plain = std::ranges::find(plain_types, dtype, &PlainType::second);
  if (plain != plain_types.end()) return nb::borrow(plain->first);
  const nb::object all = nb::module_::import_("numpy").attr("sctypeDict");
  return all.attr("get")(std::string(name(dtype)).c_str());
}

nb::object to_numpy(const Array& array) {
  return array_type(to_tuple(array.shape()), numpy_type(array.dtype()),
                    Memory{array.owner(), array.shape().product() * size_of(array.dtype())});
}

}  // namespace tilewise::python
