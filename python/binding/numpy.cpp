#include "numpy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string_view>
#include <utility>

#include "spellings.hpp"

namespace tilewise::python {
namespace nb = nanobind;

namespace {

// NumPy keeps one object for each plain type in the machine's byte order. Comparing with those is
// quicker than having NumPy spell a buffer's format. They are never released.
std::array<std::pair<nb::handle, DType>, 14> plain_types;
nb::handle dtype_attribute;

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

}  // namespace

void import_numpy_types() {
  dtype_attribute = PyUnicode_InternFromString("dtype");
  auto* next = plain_types.data();
  for (const char letter : std::string_view("fdBHhilqbILQe?")) {
    nb::object type = nb::module_::import_("numpy").attr("dtype")(nb::str(&letter, 1));
    const DType dtype = parse_dtype("import", nb::str(nb::handle(type)).c_str());
    *next++ = {type.release(), dtype};
  }
}

std::optional<View> numpy_view(nb::handle array, bool writable) {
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

nb::object to_numpy(const Array& array) {
  std::array<std::size_t, Dims::capacity> shape{};
  for (int axis = 0; axis < array.shape().size(); ++axis) shape[axis] = array.shape()[axis];
  const nb::dlpack::dtype dtype =
      std::ranges::find(spellings, array.dtype(), &Spelling::dtype)->dlpack();
  using Owner = std::shared_ptr<void>;
  const nb::capsule owner(new Owner(array.owner()),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  return nb::ndarray<nb::numpy>(array.view().data, array.shape().size(), shape.data(), owner,
                                array.view().strides.data(), dtype)
      .cast();
}

}  // namespace tilewise::python
