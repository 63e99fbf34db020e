// An operation's arguments, checked one at a time, and the result type that they imply.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "core/problem.hpp"
#include "tilewise/context.hpp"

namespace tilewise::ops {

struct Axis {
  std::int64_t extent = 1;
  std::int64_t stride = 0;
};

// A view that must outlive it, split into its batch axes, the axes of one item, and its colours.
struct Input {
  std::string_view name;
  const ConstView* view = nullptr;
  int batch_axes = 0;
  bool may_stay_on_host = false;
  Operand item;                       // Without batch strides, which depend on the other inputs.
  std::optional<int> channel_axis{};  // Counted from the view's first.
  std::optional<Axis> colours{};      // Unless they are the item's planes.

  // Counts the axes that are not the colours', so the batch's come first.
  [[nodiscard]] Axis axis(int index) const {
    if (channel_axis && index >= *channel_axis) ++index;
    return {view->shape[index], view->strides[index]};
  }
};

// [..., H, W] and [..., K, H, W], once the colours are left out. A Call makes those the last axis
// of its batch, and gives its results colours too.
Input image_input(std::string_view name, const ConstView& view,
                  std::optional<int> channel_axis = {});
Input stack_input(const ConstView& view, std::optional<int> channel_axis = {});

// For an operation that takes an image's colours together, and whose results have none.
Input with_colours_as_planes(Input images);

Input masks_input(const ConstView& view);    // [..., h, w], not empty
Input weights_input(const ConstView& view);  // [..., K]
Input points_input(const ConstView& view, std::string_view name = "points");  // [..., H, W, 2]
Input matrices_input(const ConstView& view);                                  // [..., 2 or 3, 3]

// Checks what any view must satisfy, whatever its role.
void check_view(std::string_view name, const ConstView& view);

// Checks that both sides are at least `least`, and under the limit that lets kernels index an
// extended row or column with an int.
void check_size(std::string_view name, Size size, int least);

// Checks that an image has pixels to read.
void check_not_empty(const Input& input);

// Checks that the templates have pixels, and no more rows or columns than the regions.
void check_fits(const Input& regions, const Input& templates);

// float64 if one of the images is float64 or an integer of 32 bits or more, else float32.
DType natural_dtype(std::initializer_list<DType> images);

// The context's dtype, which must be float32 or float64, or else `otherwise`.
DType real_dtype(const Context& context, DType otherwise);

}  // namespace tilewise::ops
