// What every derivative does: check the operation's own arguments, line the batches up, and add up
// the items along the axes that the result lacks, within bounded scratch.
#pragma once

#include <array>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "core/errors.hpp"
#include "ops/adjoint/steps.hpp"
#include "tilewise/signature.hpp"

namespace tilewise::ops {

// An input or the result of a derivative. Numbers and weights become images of one pixel, and the K
// of weights and stacks becomes their last batch axis.
struct Part {
  std::string_view name;
  ConstView view;
  Role role = Role::image;
  bool has_colours = false;  // If the context names an axis for them.
  bool may_stay_on_host = false;
};

inline Part pictures(std::string_view name, const ConstView& view) {
  return {name, view, Role::image, /*has_colours=*/true};
}

// An array of that shape for the checks, which has one value.
ConstView outline(const Dims& shape, DType dtype = DType::float32);

// The outline of the operation's result. `operation(context, inputs...)` calls it.
template <class Operation, class... Views>
ConstView result_of(const Context& context, const Operation& operation, const Views&... inputs) {
  const Context query{.shapes_only = true, .channel_axis = context.channel_axis};
  return outline(operation(query, outline(inputs.shape, inputs.dtype)...).shape());
}

// Checks that an input has the shape of `like`, which the message calls `other`.
void check_shape(std::string_view name, const ConstView& view, std::string_view other,
                 const ConstView& like);

// Some of a derivative's items.
struct Piece {
  SummedBatch batch;
  std::array<Operand, 3> inputs;
  Target to;
};

struct Method {
  std::function<void(const Piece&)> solve;
  bool sums = false;  // Whether it takes batches that sum their last axis.

  // Its scratch, in elements.
  double scratch_per_term = 0;
  double scratch_per_result = 0;
  bool may_transform = false;  // Which takes twice as much again.
};

// The first input decides where work runs. `result` is an outline.
Array derive(const Part& result, std::initializer_list<Part> inputs, const Context& context,
             const Method& method);

// The rows and columns of images, whose shape the operation has accepted.
Size image_size(const ConstView& images, const Context& context);

// The context's channel_axis, counted from the end of the images' axes. That is also where
// operations from images to images put the colours of their result.
Context with_colours_from_end(Context context, const ConstView& images);

}  // namespace tilewise::ops
