#include "functions.hpp"

#include <algorithm>
#include <cstddef>
#include <variant>

#include "layout.hpp"

namespace tilewise::matlab {
namespace {

// The library's choice, if integers and logicals were double.
DType usual_dtype(const Signature& signature, Arguments arguments, const Arguments& given) {
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    std::optional<ConstView>& input = arguments.inputs[i];
    if (input)
      input->dtype = given.inputs[i]->dtype == DType::float32 ? DType::float32 : DType::float64;
  }
  return signature.shapes(arguments).arrays[0].dtype();
}

}  // namespace

std::vector<Array> run(const Signature& signature, const Arguments& given, const Context& context) {
  // Matrices can lead straight to points that count from 1, which saves a pass over those.
  const bool makes_grid = signature.inputs[0].role == Role::matrices;
  Arguments arguments = given;
  arguments.as_in_matlab = true;
  std::vector<Array> inputs(signature.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::optional<ConstView>& input = arguments.inputs[i]) {
      input = inputs[i] = input_to_library(signature.name, signature.inputs[i], *input, makes_grid);
    }
  }
  for (Value& option : arguments.options) {
    if (Size* size = std::get_if<Size>(&option)) *size = {size->cols, size->rows};
    if (auto* each = std::get_if<PerAxis>(&option)) *each = {each->cols, each->rows};
  }

  // Ties go to the first in row order, so what has a status must see the images as MATLAB shows
  // them, which costs a tenth of the speed. Messages take images to be transposed, so the checks
  // of `usual_dtype` come first.
  const DType usual = usual_dtype(signature, arguments, given);
  const bool is_upright =
      std::ranges::count(signature.results, "status", &Signature::Result::name) > 0;
  if (is_upright) {
    arguments.options = given.options;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (arguments.inputs[i])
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
                                                 .allocate_result = allocate});
  if (signature.kind == Signature::Kind::views) {
    copy(made.arrays[0], allocate(made.arrays[0].shape(), made.arrays[0].dtype(), Device::cpu()));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!makes_grid) count_from_one(signature.results[i].role, results[i]);
  }
  return results;
}

}  // namespace tilewise::matlab
