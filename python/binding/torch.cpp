#include "torch.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "spellings.hpp"

namespace tilewise::python {
namespace nb = nanobind;

namespace {

// The start of DLPackExchangeAPI in dlpack.h, as it is for every version 1.x that has it.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* previous_api;
  std::array<void (*)(), 3> functions_that_own_tensors;
  int (*view_tensor)(void* object, nb::dlpack::dltensor* tensor);  // May be null.
};

// Never released: they are needed until the interpreter ends.
nb::handle plain_type;
nb::handle framework_module;
const ExchangeApi* exchange = nullptr;
nb::handle note_writes;
nb::handle forward_ad_names;
nb::handle dispatch_names;

// Whether make_fx may be tracing, or tensors may have tangents. A variable that PyTorch no longer
// has counts as a yes, which leaves the tensor to the Python layer.
bool may_be_watched() {
  static const nb::handle level_name = PyUnicode_InternFromString("_current_level");
  static const nb::handle mode_name = PyUnicode_InternFromString("_is_in_torch_dispatch_mode");
  PyObject* dual_level = PyDict_GetItem(forward_ad_names.ptr(), level_name.ptr());
  return dual_level == nullptr || PyLong_AsLong(dual_level) >= 0 ||
         PyDict_GetItem(dispatch_names.ptr(), mode_name.ptr()) != Py_False;
}

// Whether the tensor has something that DLPack does not know. torch.jit.trace makes sizes into
// tensors, which is the quickest way to notice it.
bool has_more_than_values(nb::handle tensor) {
  static const nb::handle requires_grad = nb::getattr(plain_type, "requires_grad").release();
  static const nb::handle is_neg = nb::getattr(plain_type, "is_neg").release();
  static const nb::handle numel = nb::getattr(plain_type, "numel").release();
  static const auto get =
      reinterpret_cast<descrgetfunc>(PyType_GetSlot(Py_TYPE(requires_grad.ptr()), Py_tp_descr_get));
  const nb::object needs_gradient = nb::steal(get(requires_grad.ptr(), tensor.ptr(), nullptr));
  if (!needs_gradient.is_valid()) throw nb::python_error();
  return !needs_gradient.is(Py_False) || !is_neg(tensor).is(Py_False) ||
         !PyLong_CheckExact(numel(tensor).ptr());
}

}  // namespace

void read_tensors_directly(nb::handle tensor_type, nb::handle framework) {
  const nb::object capsule = tensor_type.attr("__dlpack_c_exchange_api__");
  exchange =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  PyErr_Clear();
  if (exchange == nullptr || exchange->major_version != 1 || exchange->view_tensor == nullptr)
    return;
  note_writes = nb::getattr(framework, "note_writes").release();
  forward_ad_names = nb::getattr(framework, "forward_ad_names").release();
  dispatch_names = nb::getattr(framework, "dispatch_names").release();
  plain_type = tensor_type.inc_ref();
  framework_module = framework.inc_ref();
}

nb::handle torch_framework() { return framework_module; }

std::optional<View> plain_tensor_view(nb::handle object, bool writable) {
  if (!object.type().is(plain_type) || may_be_watched() || has_more_than_values(object)) {
    return std::nullopt;
  }
  nb::dlpack::dltensor tensor;
  if (exchange->view_tensor(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }

  const auto* spelling = std::ranges::find(spellings, tensor.dtype, &Spelling::dlpack);
  const bool on_gpu = tensor.device.device_type == nb::device::cuda::value;
  if (spelling == spellings.end() || tensor.data == nullptr || tensor.ndim > Dims::capacity ||
      (!on_gpu && tensor.device.device_type != nb::device::cpu::value)) {
    return std::nullopt;
  }
  const auto axes = static_cast<std::size_t>(tensor.ndim);
  const View view{.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                  .dtype = spelling->dtype,
                  .device = on_gpu ? Device::cuda(tensor.device.device_id) : Device::cpu(),
                  .shape = Dims(std::span<const std::int64_t>(tensor.shape, axes)),
                  .strides = Dims(std::span<const std::int64_t>(tensor.strides, axes))};
  if (reinterpret_cast<std::uintptr_t>(view.data) % size_of(view.dtype) != 0) return std::nullopt;
  if (writable) note_writes(nb::make_tuple(object));
  return view;
}

}  // namespace tilewise::python
