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

}  // namespace

void read_tensors_directly(nb::handle tensor_type, nb::handle framework) {
  const nb::object capsule = tensor_type.attr("__dlpack_c_exchange_api__");
  exchange =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  PyErr_Clear();
  if (exchange == nullptr || exchange->major_version != 1 || exchange->view_tensor == nullptr)
    return;
  plain_type = tensor_type.inc_ref();
  framework_module = framework.inc_ref();
}

nb::handle torch_framework() { return framework_module; }

std::optional<View> plain_tensor_view(nb::handle object, bool writable) {
  if (!object.type().is(plain_type)) return std::nullopt;
  // DLPack knows neither of these.
  if (!nb::object(object.attr("requires_grad")).is(Py_False) ||
      !object.attr("is_neg")().is(Py_False)) {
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
  if (writable) framework_module.attr("note_write")(object);
  return view;
}

}  // namespace tilewise::python
