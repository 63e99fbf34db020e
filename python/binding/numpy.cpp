#include "numpy.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "spellings.hpp"

namespace tilewise::python {
namespace nb = nanobind;

namespace {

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

}  // namespace

std::optional<View> numpy_view(nb::handle array, bool writable) {
  Py_buffer buffer;
  const int request = writable ? PyBUF_RECORDS : PyBUF_RECORDS_RO;
  if (PyObject_GetBuffer(array.ptr(), &buffer, request) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  const std::optional<DType> dtype = element_type(buffer);
  if (!dtype || buffer.ndim > Dims::capacity) return std::nullopt;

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
