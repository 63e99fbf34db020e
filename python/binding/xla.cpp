#include "xla.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tilewise/tilewise.hpp"
#include "xla_api.hpp"

namespace tilewise::python {
namespace {

class XlaCall {
 public:
  XlaCall(const xla::CallFrame& frame, bool on_gpu) : frame_(frame) {
    if (!on_gpu) return;
    xla::GetDevice device{.ctx = frame.ctx};
    xla::GetStream stream{.ctx = frame.ctx};
    if (!succeeds(frame.api->get_device(&device)) || !succeeds(frame.api->get_stream(&stream))) {
      throw Error(Error::Kind::device, "tilewise: XLA names no GPU or no stream for this call");
    }
    device_ = Device::cuda(device.device_ordinal);
    stream_ = stream.stream;
  }

  void run() const {
    const Signature* signature = find_operation_or_derivative(word("operation"));
    if (signature == nullptr) fail("names no operation of this version");
    std::int64_t given = 0;
    Context context{.stream = stream_};
    if (signature->kind == Signature::Kind::computes) context.dtype = result(0).dtype;
    if (const auto axis = numbers("channel_axis", 1))
      context.channel_axis = static_cast<int>(**axis);
    context.allocate_result = [&](const Dims& shape, DType dtype, Device) {
      const View next = result(given++);
      if (next.shape != shape || next.dtype != dtype) fail("has other results than its operation");
      return Array(next);
    };
    if (device_.is_cuda()) {
      context.allocate_scratch = [this](const Dims& shape, DType dtype, Device) {
        return scratch(shape, dtype);
      };
    }
    const Results results = signature->run(arguments_for(*signature), context);
    for (std::int64_t i = 0; i < frame_.rets.size; ++i) {
      if (results.arrays.at(i).view().data != result(i).data) fail("has its results out of order");
    }
  }

 private:
  [[noreturn]] static void fail(const std::string& complaint) {
    throw Error(Error::Kind::value, "tilewise: a custom call of XLA " + complaint);
  }

  bool succeeds(xla::Error* error) const {
    xla::DestroyError destroy{.error = error};
    if (error != nullptr) frame_.api->destroy_error(&destroy);
    return error == nullptr;
  }

  [[nodiscard]] const void* attribute(std::string_view name, bool is_word) const {
    const xla::Attributes& all = frame_.attrs;
    for (std::int64_t i = 0; i < all.size; ++i) {
      if (std::string_view(all.names[i]->ptr, all.names[i]->len) != name) continue;
      if ((all.types[i] == xla::string_attribute) != is_word) fail("has a wrong attribute");
      return all.attrs[i];
    }
    return nullptr;
  }

  [[nodiscard]] std::string_view word(std::string_view name) const {
    const auto* bytes = static_cast<const xla::Bytes*>(attribute(name, /*is_word=*/true));
    return bytes == nullptr ? std::string_view() : std::string_view(bytes->ptr, bytes->len);
  }

  [[nodiscard]] std::optional<const double*> numbers(std::string_view name,
                                                     std::size_t count) const {
    const auto* array = static_cast<const xla::Numbers*>(attribute(name, /*is_word=*/false));
    if (array == nullptr) return std::nullopt;
    if (array->size != count) fail("has a wrong attribute");
    return static_cast<const double*>(array->data);
  }

  [[nodiscard]] Value value_of(const Signature::Option& option) const {
    using enum Signature::Option::Type;
    if (option.type == word) {
      const std::string_view text = this->word(option.name);
      return text.empty() ? Value() : std::string(text);
    }
    const bool is_one = option.type == flag || option.type == number;
    const auto found = numbers(option.name, is_one ? 1 : option.type == lattice ? 6 : 2);
    if (!found) return {};
    const double* at = *found;
    const auto sides = [](const double* pair) {
      return Size(static_cast<std::int64_t>(pair[0]), static_cast<std::int64_t>(pair[1]));
    };
    if (is_one) return option.type == flag ? Value(*at != 0) : Value(*at);
    if (option.type == lattice) return Lattice{at[0], at[1], sides(at + 2), sides(at + 4)};
    return option.type == size ? Value(sides(at)) : Value(PerAxis(at[0], at[1]));
  }

  [[nodiscard]] View view_of(const xla::Buffers& buffers, std::int64_t index) const {
    if (index >= buffers.size) fail("lacks a buffer");
    const xla::Buffer& buffer = *buffers.args[index];
    const auto* code = std::ranges::find(xla::type_codes, buffer.dtype);
    if (code == std::end(xla::type_codes) && buffer.dtype != xla::complex64) {
      fail("has a type that cannot be read");
    }
    const DType dtype = buffer.dtype == xla::complex64
                            ? DType::float64
                            : static_cast<DType>(code - std::begin(xla::type_codes));
    const Dims shape(std::span<const std::int64_t>(buffer.dims, buffer.dims + buffer.rank));
    return {buffer.data, dtype, device_, shape, dense_strides(shape)};
  }

  [[nodiscard]] View result(std::int64_t index) const { return view_of(frame_.rets, index); }

  [[nodiscard]] Arguments arguments_for(const Signature& signature) const {
    const auto bits = numbers("absent", 1);
    const auto absent = static_cast<unsigned>(bits ? **bits : 0);
    Arguments arguments;
    std::int64_t operand = 0;
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
      if ((absent >> i & 1U) == 0) arguments.inputs.at(i) = view_of(frame_.args, operand++);
    }
    std::ranges::transform(signature.options, arguments.options.begin(),
                           [this](const Signature::Option& option) { return value_of(option); });
    return arguments;
  }

  // XLA reuses what is freed in the order of its stream.
  [[nodiscard]] Array scratch(const Dims& shape, DType dtype) const {
    const auto bytes = static_cast<std::size_t>(shape.product() * size_of(dtype));
    xla::Allocate request{.ctx = frame_.ctx, .size = bytes, .alignment = 16};
    if (!succeeds(frame_.api->allocate(&request))) {
      throw Error(Error::Kind::memory,
                  "XLA has no " + std::to_string(bytes) + " bytes of scratch left on the GPU");
    }
    const auto release = [this, bytes](void* data) {
      xla::Free back{.ctx = frame_.ctx, .size = bytes, .data = data};
      succeeds(frame_.api->free(&back));
    };
    return Array({request.data, dtype, device_, shape, dense_strides(shape)},
                 {request.data, release});
  }

  const xla::CallFrame& frame_;
  Device device_;
  void* stream_ = nullptr;
};

template <bool on_gpu>
xla::Error* handle(xla::CallFrame* frame) {
  // XLA first asks which version the handler speaks.
  if (xla::Extension* asked = frame->extension_start;
      asked != nullptr && asked->type == xla::metadata_extension) {
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(asked)->metadata;
    metadata.api_version = {};
    metadata.traits = 0;
    return nullptr;
  }
  const auto report = [frame](const std::exception& error, int code) {
    xla::CreateError create{.message = error.what(), .errc = code};
    return frame->api->create_error(&create);
  };
  try {
    XlaCall(*frame, on_gpu).run();
    return nullptr;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::memory) return report(error, xla::resource_exhausted);
    return report(error,
                  error.kind() == Error::Kind::value ? xla::invalid_argument : xla::internal);
  } catch (const std::exception& error) {
    return report(error, xla::internal);
  }
}

}  // namespace

nanobind::dict xla_handlers() {
  const nanobind::dict handlers;
  handlers["cpu"] = nanobind::capsule(reinterpret_cast<void*>(handle<false>));
  handlers["CUDA"] = nanobind::capsule(reinterpret_cast<void*>(handle<true>));
  return handlers;
}

}  // namespace tilewise::python
