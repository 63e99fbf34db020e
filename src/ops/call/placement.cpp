#include "ops/call/placement.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "core/errors.hpp"

namespace tilewise::ops {
namespace {

Dims batch_shape(const Input& input) {
  Dims shape;
  for (int axis = 0; axis < input.batch_axes; ++axis) shape.push_back(input.axis(axis).extent);
  return shape;
}

// Whether the batches broadcast once the second has `added` more axes of extent 1 at its end.
bool broadcasts(const Dims& first, const Dims& second, int added = 0) {
  for (int back = 1; back <= std::min(first.size() - added, second.size()); ++back) {
    const std::int64_t extent = first[-back - added];
    if (extent != 1 && second[-back] != 1 && extent != second[-back]) return false;
  }
  return true;
}

// The input with `added` axes of extent 1 after its batch, or in MATLAB before its pages.
Phrase with_new_axes(const Input& input, int added) {
  const bool colours_lead = input.channel_axis && *input.channel_axis < input.batch_axes;
  const int leading = input.batch_axes + (colours_lead ? 1 : 0);
  std::vector<std::string_view> index(leading, ":");
  index.insert(index.end(), added, "None");
  const int axes = input.view->shape.size();
  std::vector<int> order(axes + added);
  std::iota(order.begin(), order.end(), 1);
  std::rotate(order.begin() + axes - leading, order.begin() + axes, order.end());
  return {fmt::format("{}[{}]", input.name, fmt::join(index, ", ")),
          fmt::format("permute({}, [{}])", input.name, fmt::join(order, " "))};
}

[[noreturn]] void fail_batches(const Input& first, const Input& second, std::string_view purpose) {
  const bool is_longer = first.batch_axes > second.batch_axes;
  const Input& longer = is_longer ? first : second;
  const Input& shorter = is_longer ? second : first;
  const int lacking = longer.batch_axes - shorter.batch_axes;
  Phrase remedy{"each axis must be equal in both, or 1 in one",
                "each dimension must be equal in both, or 1 in one"};
  if (broadcasts(batch_shape(longer), batch_shape(shorter), lacking)) {
    const Phrase moved = with_new_axes(shorter, lacking);
    remedy = {"to pair them along their first axes pass " + moved.usual,
              "to pair them along their last dimensions pass " + moved.in_matlab};
  } else if (first.batch_axes + second.batch_axes <= max_batch_axes) {
    remedy.usual = fmt::format("{} pass {}", purpose, with_new_axes(first, second.batch_axes));
    remedy.in_matlab +=
        ". To pair each with each, pass " + with_new_axes(second, first.batch_axes).in_matlab;
  }
  const Phrase of_first = describe(batch_shape(first));
  const Phrase of_second = describe(batch_shape(second));
  throw Error(
      Error::Kind::value,
      fmt::format("the batches of {} {} and {} {} do not broadcast; {}", first.name, of_first,
                  second.name, of_second, remedy),
      fmt::format("the {} pages of {} and the {} pages of {} do not expand; {}", of_first.in_matlab,
                  first.name, of_second.in_matlab, second.name, remedy.in_matlab));
}

}  // namespace

Dims broadcast_batches(Inputs inputs, std::string_view purpose) {
  Dims shape = batch_shape(*std::ranges::max_element(inputs, {}, &Input::batch_axes));
  for (const Input& input : inputs) {
    for (const Input* earlier = inputs.begin(); earlier != &input; ++earlier) {
      if (!broadcasts(batch_shape(*earlier), batch_shape(input)))
        fail_batches(*earlier, input, purpose);
    }
    for (int axis = 0; axis < input.batch_axes; ++axis) {
      std::int64_t& common = shape[axis - input.batch_axes];
      if (common == 1) common = input.axis(axis).extent;
    }
  }
  return shape;
}

Operand broadcast(const Input& input, int batch_axes) {
  Operand operand = input.item;
  const int missing_axes = batch_axes - input.batch_axes;
  for (int axis = 0; axis < input.batch_axes; ++axis) {
    const auto [extent, stride] = input.axis(axis);
    operand.batch_strides[missing_axes + axis] = extent == 1 ? 0 : stride;
  }
  return operand;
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

}  // namespace tilewise::ops
