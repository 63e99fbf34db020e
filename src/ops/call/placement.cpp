#include "ops/call/placement.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "core/errors.hpp"
#include "ops/call/layout.hpp"

namespace tilewise::ops {
namespace {

Dims batch_shape(const Input& input) {
  return Dims(std::span(input.view->shape.data(), input.batch_axes));
}

[[noreturn]] void fail_batches(const Input& first, const Input& second, std::string_view advice) {
  const Phrase of_first = describe(batch_shape(first));
  const Phrase of_second = describe(batch_shape(second));
  // MATLAB's dimensions up to `last` keep their places, and a new one of size 1 follows them.
  const int last = second.view->shape.size() - second.batch_axes;
  Dims order;
  for (int axis = 1; axis <= second.view->shape.size(); ++axis) {
    order.push_back(axis);
    if (axis == last) order.push_back(second.view->shape.size() + 1);
  }
  throw Error(Error::Kind::value,
              fmt::format("the batches of {} {} and {} {} do not broadcast; {}", first.name,
                          of_first, second.name, of_second, advice),
              fmt::format("the {} pages of {} and the {} pages of {} do not expand; each dimension "
                          "must be equal in both, or 1 in one. To pair each with each, pass "
                          "permute({}, [{}])",
                          of_first.in_matlab, first.name, of_second.in_matlab, second.name,
                          second.name, fmt::join(order, " ")));
}

}  // namespace

Dims broadcast_batches(Inputs inputs, std::string_view advice) {
  const auto fewer_axes = [](const Input& a, const Input& b) {
    return a.batch_axes < b.batch_axes;
  };
  Dims shape = batch_shape(*std::ranges::max_element(inputs, fewer_axes));
  for (const Input& input : inputs) {
    for (int axis = 0; axis < input.batch_axes; ++axis) {
      const std::int64_t extent = input.view->shape[axis];
      std::int64_t& common = shape[axis - input.batch_axes];
      if (common == 1) common = extent;
      if (extent != 1 && extent != common) {
        fail_batches(*inputs.begin(), *std::prev(inputs.end()), advice);
      }
    }
  }
  return shape;
}

Operand broadcast(const Input& input, int batch_axes) {
  Operand operand = input.item;
  const int missing_axes = batch_axes - input.batch_axes;
  for (int axis = 0; axis < input.batch_axes; ++axis) {
    const bool broadcasts = input.view->shape[axis] == 1;
    operand.batch_strides[missing_axes + axis] = broadcasts ? 0 : input.view->strides[axis];
  }
  return operand;
}

Arrays broadcast(Inputs inputs, const Dims& batch) {
  Arrays arrays;
  arrays.batch.rank = batch.size();
  std::ranges::copy(batch, arrays.batch.extents.begin());
  for (const Input& input : inputs)
    arrays.inputs[arrays.input_count++] = broadcast(input, batch.size());
  return arrays;
}

Arrays merged(const Arrays& arrays) {
  Arrays compact = arrays;
  Batch& batch = compact.batch;
  batch = {};
  const std::span inputs(compact.inputs.data(), compact.input_count);
  for (int axis = 0; axis < arrays.batch.rank; ++axis) {
    const std::int64_t extent = arrays.batch.extents[axis];
    if (extent == 1) continue;
    const bool joins =
        batch.rank > 0 && std::ranges::all_of(inputs, [&](const Operand& input) {
          return input.batch_strides[batch.rank - 1] == input.batch_strides[axis] * extent;
        });
    if (!joins) batch.extents[batch.rank++] = 1;
    batch.extents[batch.rank - 1] *= extent;
    for (Operand& input : inputs) input.batch_strides[batch.rank - 1] = input.batch_strides[axis];
  }
  for (Operand& input : inputs) {
    std::fill(input.batch_strides.begin() + batch.rank, input.batch_strides.end(), 0);
  }
  return compact;
}

std::optional<cuda::Queue> working_queue(Inputs inputs, const Context& context) {
  const Input& first = *inputs.begin();
  const Device home = first.view->device;
  const Device worker = context.device.value_or(home);
  if (home.is_cuda() && worker != home) {
    fail_value("device is {}, but {} is on {}; work runs where that is, so move it or omit device",
               name(worker), first.name, name(home));
  }
  for (const Input& input : inputs) {
    const Device place = input.view->device;
    if (place == home || (input.may_stay_on_host && (!place.is_cuda() || place == worker))) {
      continue;
    }
    fail_value("{} is on {} and {} is on {}; move them to one device", first.name, name(home),
               input.name, name(place));
  }
  if (!worker.is_cuda()) return std::nullopt;
  cuda::require_device(worker.index);
  return cuda::Queue{.device = worker.index,
                     .stream = context.stream,
                     .scratch = context.allocate_scratch ? &context.allocate_scratch : nullptr};
}

Array allocate_result(const Dims& shape, DType dtype, Device device, const Context& context) {
  if (!context.allocate_result) return {shape, dtype, device};
  dense_bytes(shape, dtype, device);  // Refuses sizes that the allocator might not.
  return context.allocate_result(shape, dtype, device);
}

}  // namespace tilewise::ops
