#include "call.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <utility>

#include "gil.hpp"
#include "numpy.hpp"

namespace tilewise::python {
namespace {

const Signature& signature_of(std::string_view operation, std::size_t count) {
  const Signature* found = find_operation_or_derivative(operation);
  if (found == nullptr ||
      count != found->inputs.size() + found->options.size() + keywords_of(*found).size()) {
    throw nb::type_error("name an operation, and pass its inputs, options and keywords");
  }
  return *found;
}

bool looks_like_colours_last(const Dims& shape) {
  if (shape.size() < 3 || (shape[-1] != 3 && shape[-1] != 4)) return false;
  const auto [least, most] = std::minmax({shape[-3], shape[-2]});
  return least >= 32 && (most - 1) / 4 < least;
}

void run_signal_handlers() {
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

std::span<const std::string_view> keywords_of(const Signature& signature) {
  static constexpr std::array<std::string_view, 4> computing{"channel_axis", "dtype", "out",
                                                             "device"};
  static constexpr std::array<std::string_view, 2> measuring{"channel_axis", "device"};
  const std::size_t first = signature.takes_channel_axis ? 0 : 1;
  switch (signature.kind) {
    case Signature::Kind::computes:
      return std::span(computing).subspan(first);
    case Signature::Kind::measures:
      return std::span(measuring).subspan(first);
    case Signature::Kind::views:
      break;
  }
  return {};
}

Call::Call(std::string_view operation, nb::tuple given)
    : signature_(signature_of(operation, given.size())), given_(std::move(given)) {}

Argument Call::keyword(std::string_view name) const {
  const auto keywords = keywords_of(signature_);
  const auto found = std::ranges::find(keywords, name);
  if (found == keywords.end()) return {signature_.name, name, nb::none()};
  return at(given_.size() - (keywords.end() - found), name);
}

std::optional<int> Call::channel_axis(const Dims& images) const {
  const Argument given = keyword("channel_axis");
  if (given.value.is_none()) return std::nullopt;
  if (given.value.ptr() != Py_Ellipsis) {
    if (PyBool_Check(given.value.ptr())) given.fail_type("an integer or None");
    return static_cast<int>(std::clamp<std::int64_t>(given.integer(), -INT_MAX, INT_MAX));
  }
  if (!looks_like_colours_last(images)) return std::nullopt;
  at(0, signature_.inputs[0].name)
      .fail(Error::Kind::value,
            std::string("has shape ") + nb::repr(to_tuple(images)).c_str() +
                ", which is ambiguous; pass channel_axis=-1 if its colours come last, or "
                "channel_axis=None to take its last two axes as the image");
}

template <class ReadInput>
Arguments Call::arguments(const ReadInput& read_input) const {
  Arguments read;
  std::size_t place = 0;
  for (const Signature::Input& input : signature_.inputs) {
    const Argument array = at(place, input.name);
    if (!input.is_optional || !array.value.is_none()) read.inputs.at(place) = read_input(array);
    ++place;
  }
  Value* value = read.options.data();
  for (const Signature::Option& option : signature_.options) {
    *value++ = at(place++, option.name).option(option);
  }
  return read;
}

nb::object Call::run() {
  if (signature_.kind == Signature::Kind::views) throw nb::type_error("the frameworks make views");
  const Arguments read =
      arguments([this](const Argument& array) { return add(array, Access::read); });
  const Context context = make_context();
  const Results results = [&] {
    const WithoutGil released;
    return signature_.run(read, context);
  }();
  if (awaited_gpu_ >= 0) wait_for(awaited_gpu_, context.stream);
  if (context.out) return nb::borrow(out_.value);
  if (results.arrays.size() == 1) return to_python(results.arrays[0]);
  nb::list all;
  for (const Array& result : results.arrays) all.append(to_python(result));
  if (results.lattice) all.append(to_python(*results.lattice));
  return nb::tuple(all);
}

nb::list Call::shapes() {
  const Arguments read = arguments([](const Argument& pair) {
    const nb::object shape = pair.value[0];
    const nb::object dtype = pair.value[1];
    return ConstView{.dtype = Argument{pair.operation, pair.name, dtype}.dtype(),
                     .shape = to_dims({pair.operation, pair.name, shape})};
  });
  nb::list all;
  const Results results =
      signature_.shapes(read, requested_dtype(), channel_axis(read.inputs[0]->shape));
  for (const Array& result : results.arrays) {
    all.append(nb::make_tuple(to_tuple(result.shape()), name(result.dtype())));
  }
  return all;
}

const View& Call::add(const Argument& array, Access access) {
  Operand& operand = operands_.at(operand_count_++);
  operand = view_of(array, access);
  return operand.view;
}

std::optional<DType> Call::requested_dtype() const {
  return dtype_.value.is_none() ? std::nullopt : std::optional(dtype_.dtype());
}

Device Call::requested_device(const Operand* on_gpu) const {
  const nb::str name(device_.value);  // A torch.device prints as its name.
  const std::string_view text = Argument{signature_.name, "device", name}.text();
  if (text != "cuda") return parse_device(signature_.name, text);
  if (on_gpu != nullptr) return on_gpu->view.device;
  frameworks().attr("find_nvrtc")();
  const Device first_usable = parse_device(signature_.name, text);
  const int chosen = nb::cast<int>(nb::module_::import_("tilewise._runtime").attr("current_gpu")());
  return chosen == 0 ? first_usable : Device::cuda(chosen);
}

Context Call::make_context() {
  Context context;
  if (!out_.value.is_none()) context.out = add(out_, Access::write);
  context.dtype = requested_dtype();
  context.channel_axis = channel_axis(operands_[0].view.shape);
  if (PyThread_get_thread_ident() == main_thread) context.poll = run_signal_handlers;

  const auto operands = std::span(operands_).first(operand_count_);
  const auto found = std::ranges::find_if(
      operands, [](const Operand& operand) { return operand.view.device.is_cuda(); });
  const Operand* on_gpu = found == operands.end() ? nullptr : &*found;
  if (!device_.value.is_none()) context.device = requested_device(on_gpu);

  if (on_gpu != nullptr || context.device.value_or(Device::cpu()).is_cuda()) {
    frameworks().attr("find_nvrtc")();
  }
  if (on_gpu != nullptr) context.stream = join_streams(*on_gpu);

  const Operand& images = operands.front();
  if (images.framework.is_valid()) {
    const int axis = context.channel_axis.value_or(1);
    const bool keeps_format = signature_.takes_channel_axis &&
                              signature_.kind == Signature::Kind::computes &&
                              (axis == 1 || axis == -3);
    context.allocate_result = [&images, keeps_format](const Dims& shape, DType dtype, Device) {
      const Array result = allocate_like(images, shape, dtype);
      return keeps_format ? in_format_of(images, result) : result;
    };
  } else if (context.dtype && !context.out && numpy_type(*context.dtype).is_none()) {
    dtype_.fail(Error::Kind::type,
                "is bfloat16, which NumPy lacks; import ml_dtypes, or pass a tensor");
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
