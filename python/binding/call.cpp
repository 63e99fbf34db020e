#include "call.hpp"

#include <algorithm>
#include <cstdint>
#include <span>

namespace tilewise::python {

const View& Call::add(const char* name, nb::handle value, Access access) {
  Operand& operand = operands_.at(operand_count_++);
  operand = view_of(option(name, value), access);
  return operand.view;
}

DType Call::requested_dtype() const {
  const nb::object name = frameworks().attr("dtype_name")(keywords_.dtype);
  return parse_dtype(operation_, option("dtype", name).text());
}

Device Call::requested_device(const Operand* on_gpu) const {
  const nb::str name(keywords_.device);  // A torch.device prints as its name.
  const std::string_view text = option("device", name).text();
  if (on_gpu != nullptr && text == "cuda") return on_gpu->view.device;
  return parse_device(operation_, text);
}

Context Call::make_context() {
  Context context;
  if (!keywords_.out.is_none()) context.out = add("out", keywords_.out, Access::write);
  if (!keywords_.dtype.is_none()) context.dtype = requested_dtype();

  const auto operands = std::span(operands_).first(operand_count_);
  const auto found = std::ranges::find_if(
      operands, [](const Operand& operand) { return operand.view.device.is_cuda(); });
  const Operand* on_gpu = found == operands.end() ? nullptr : &*found;
  if (!keywords_.device.is_none()) context.device = requested_device(on_gpu);

  if (on_gpu != nullptr || context.device.value_or(Device::cpu()).is_cuda()) {
    frameworks().attr("find_nvrtc")();
  }
  if (on_gpu != nullptr) context.stream = join_streams(*on_gpu);

  const Operand& images = operands.front();
  if (images.framework.is_valid()) {
    context.allocate_result = [&images](const Dims& shape, DType dtype, Device) {
      return allocate_like(images, shape, dtype);
    };
  }
  if (images.view.device.is_cuda()) {
    context.allocate_scratch = [this, stream = context.stream](const Dims& shape, DType dtype,
                                                               Device) {
      free_released_scratch(stream);
      return allocate_scratch(shape, dtype);
    };
  }
  return context;
}

// Returns the current stream of the leader's framework. Where an array's framework is on another
// stream, or shows none, the host stands between them: it waits before the work, and after it.
void* Call::join_streams(const Operand& leader) {
  const int gpu = leader.view.device.index;
  const nb::object stream = leader.framework.attr("current_stream")(gpu);
  if (stream.is_none()) awaited_gpu_ = gpu;
  for (const Operand& operand : std::span(operands_).first(operand_count_)) {
    if (operand.view.device != leader.view.device || operand.framework.is(leader.framework))
      continue;
    const nb::object other = operand.framework.attr("current_stream")(gpu);
    if (other.equal(stream)) continue;
    if (!other.is_none()) wait_for(gpu, PyLong_AsVoidPtr(other.ptr()));
    awaited_gpu_ = gpu;
  }
  return stream.is_none() ? nullptr : PyLong_AsVoidPtr(stream.ptr());
}

Array Call::allocate_scratch(const Dims& shape, DType dtype) {
  // As bytes, because JAX refuses 64-bit types by default.
  const Array bytes = allocate_like(operands_[0], {shape.product() * size_of(dtype)}, DType::uint8);
  if (awaited_gpu_ >= 0) held_scratch_.push_back(bytes);
  return Array({.data = bytes.view().data,
                .dtype = dtype,
                .device = bytes.device(),
                .shape = shape,
                .strides = dense_strides(shape)},
               bytes.owner());
}

// A batch in many pieces would otherwise hold the scratch of them all.
void Call::free_released_scratch(void* stream) {
  const auto is_released = [](const Array& held) { return held.owner().use_count() == 1; };
  if (std::ranges::none_of(held_scratch_, is_released)) return;
  const WithGil gil;
  wait_for(awaited_gpu_, stream);
  std::erase_if(held_scratch_, is_released);
}

void Call::wait_for(int gpu, void* stream) {
  frameworks().attr("synchronize")(gpu, reinterpret_cast<std::uintptr_t>(stream));
}

}  // namespace tilewise::python
