#include "functions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <variant>

#include "layout.hpp"

namespace tilewise::matlab {
namespace {

// The library's choice, if integers and logicals were double.
DType usual_dtype(const Signature& signature, Arguments arguments, const Arguments& given,
                  std::optional<int> channel_axis) {
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    std::optional<ConstView>& input = arguments.inputs[i];
    if (input)
      input->dtype = given.inputs[i]->dtype == DType::float32 ? DType::float32 : DType::float64;
  }
  return signature.shapes(arguments, {}, channel_axis).arrays[0].dtype();
}

// The library's axis for the dimension that holds the colours. MATLAB drops trailing dimensions of
// size 1, so grey images get theirs back.
int to_channel_axis(const Signature& signature, int dimension, bool is_upright,
                    Arguments& arguments) {
  const int least = is_upright ? 3 : 1;
  constexpr int most = max_batch_axes + 2;
  if (dimension < least || dimension > most) {
    throw Error(Error::Kind::value,
                fmt::format("{}: channel_axis is {}; it must be a dimension from {} to {}",
                            signature.name, dimension, least, most));
  }
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    std::optional<ConstView>& input = arguments.inputs[i];
    if (!input || (i > 0 && signature.inputs[i].name != "reference")) continue;
    while (input->shape.size() < std::max(dimension, item_axes(signature.inputs[i].role) + 1)) {
      input->shape.push_back(1);
      input->strides.push_back(0);
    }
  }
  return -dimension;
}

}  // namespace

std::vector<Array> run(const Signature& signature, const Arguments& given, const Context& context) {
  // Matrices can lead straight to points that count from 1, which saves a pass over those.
  const bool makes_grid = signature.inputs[0].role == Role::matrices;
  Arguments arguments = given;
  arguments.as_in_matlab = true;
  const bool is_upright =
      std::ranges::count(signature.results, "status", &Signature::Result::name) > 0;
  std::optional<int> channel_axis = context.channel_axis;
  if (channel_axis) channel_axis = to_channel_axis(signature, *channel_axis, is_upright, arguments);
  std::vector<Array> inputs(signature.inputs.size());
  const auto is_guess = [&](std::size_t i) { return signature.inputs[i].name == "guess"; };
  const bool has_lattice = std::ranges::any_of(
      given.options, [](const Value& option) { return std::holds_alternative<Lattice>(option); });
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::optional<ConstView>& input = arguments.inputs[i]) {
      input = inputs[i] =
          is_guess(i) ? guess_to_library(signature.name, *input, has_lattice)
                      : input_to_library(signature.name, signature.inputs[i], *input, makes_grid);
    }
  }
  for (Value& option : arguments.options) {
    if (Size* size = std::get_if<Size>(&option)) *size = {size->cols, size->rows};
    if (auto* each = std::get_if<PerAxis>(&option)) *each = {each->cols, each->rows};
  }

  // Ties go to the first in row order, so what has a status must see the images as MATLAB shows
  // them, which costs a tenth of the speed. Messages take images to be transposed, so the checks
  // of `usual_dtype` come first.
  const DType usual = usual_dtype(signature, arguments, given, channel_axis);
  if (is_upright) {
    arguments.options = given.options;
    for (Value& option : arguments.options) {
      if (auto* lattice = std::get_if<Lattice>(&option)) *lattice = transposed(*lattice);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (arguments.inputs[i] && !is_guess(i))
        arguments.inputs[i] = transposed(signature.inputs[i].role, inputs[i]);
    }
  }

  // The library writes straight into MATLAB's arrays.
  std::vector<Array> results;
  const auto allocate = [&](const Dims& shape, DType dtype, Device device) {
    const Role role = signature.results.at(results.size()).role;
    const Dims size = size_in_matlab(role, is_upright ? transposed(role, shape) : shape);
    results.push_back(context.allocate_result(size, dtype, device));
    const View view = to_library(role, results.back());
    return Array(is_upright ? transposed(role, view) : view);
  };
  const Results made = signature.run(arguments, {.dtype = context.dtype.value_or(usual),
                                                 .device = context.device,
                                                 .allocate_result = allocate,
                                                 .channel_axis = channel_axis});
  if (signature.kind == Signature::Kind::views) {
    copy(made.arrays[0], allocate(made.arrays[0].shape(), made.arrays[0].dtype(), Device::cpu()));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!makes_grid) count_from_one(signature.results[i].role, results[i]);
  }
  return results;
}

}  // namespace tilewise::matlab
