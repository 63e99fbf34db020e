#include "ops/call/inputs.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace tilewise::ops {
namespace {

constexpr std::int64_t side_limit = std::int64_t{1} << 30;

// Callers' strides along an axis of extent 1 are arbitrary. Dense ones let back ends see more
// items as dense, and keep the choice of kernel independent of them.
Operand item_of(const ConstView& view, Axis planes, Axis rows, Axis cols) {
  if (cols.extent == 1) cols.stride = 1;
  if (rows.extent == 1) rows.stride = cols.extent;
  if (planes.extent == 1) planes.stride = rows.extent * cols.extent;
  return {.data = view.data,
          .dtype = view.dtype,
          .on_host = !view.device.is_cuda(),
          .planes = planes.extent,
          .rows = rows.extent,
          .cols = cols.extent,
          .plane_stride = planes.stride,
          .row_stride = rows.stride,
          .col_stride = cols.stride};
}

Input split(std::string_view name, const ConstView& view, int item_axes, std::string_view form,
            std::optional<int> channel_axis = {}) {
  check_view(name, view);
  const int axes = view.shape.size();
  const int least_axes = item_axes + (channel_axis ? 1 : 0);
  if (axes < least_axes) {
    fail_value("{} has shape {}, and needs at least {} {}: {}{}", name, describe(view.shape),
               least_axes, least_axes == 1 ? "axis" : "axes", form,
               channel_axis ? ", and the colours that channel_axis names" : "");
  }
  if (axes - item_axes > max_batch_axes) {
    fail_value("{} has shape {}, with {} batch axes; at most {} work, so merge some by reshaping",
               name, describe(view.shape), axes - item_axes, max_batch_axes);
  }
  Input input{.name = name, .view = &view, .batch_axes = axes - least_axes, .item = {}};
  if (!channel_axis) return input;
  if (*channel_axis < -axes || *channel_axis >= axes) {
    fail_value("channel_axis is {}, but {} has shape {}, with only {} axes",
               Phrase{fmt::to_string(*channel_axis), fmt::to_string(-std::int64_t{*channel_axis})},
               name, describe(view.shape), axes);
  }
  input.channel_axis = (*channel_axis + axes) % axes;
  input.colours = {view.shape[*channel_axis], view.strides[*channel_axis]};
  return input;
}

Axis axis_of(const ConstView& view, int axis) { return {view.shape[axis], view.strides[axis]}; }

}  // namespace

void check_view(std::string_view name, const ConstView& view) {
  if (view.strides.size() != view.shape.size()) {
    fail_value("{} has shape {} but strides {}; it needs one stride an axis", name,
               describe(view.shape), describe(view.strides));
  }
  if (std::ranges::any_of(view.shape, [](std::int64_t extent) { return extent < 0; })) {
    fail_value("{} has shape {}, with a negative side", name, describe(view.shape));
  }
  if (std::ranges::count(view.shape, 0) > 0) return;
  if (view.data == nullptr) {
    fail_value("{} has shape {} but its data is a null pointer", name, describe(view.shape));
  }
  if ((reinterpret_cast<std::uintptr_t>(view.data) & (size_of(view.dtype) - 1)) != 0) {
    fail_value("{} is not aligned; the address of {} data must be a multiple of {}", name,
               tilewise::name(view.dtype), size_of(view.dtype));
  }
}

void check_size(std::string_view name, Size size, int least) {
  if (std::min(size.rows, size.cols) < least) {
    fail_value("{} is {}; each side must be at least {}", name, describe(size), least);
  }
  if (std::max(size.rows, size.cols) >= side_limit) {
    const Phrase sides{fmt::format("has {} rows and {} columns", size.rows, size.cols),
                       "is " + describe(size).in_matlab};
    fail_value("{} {}; each side must be under 2^30 ({})", name, sides, side_limit);
  }
}

void check_not_empty(const Input& input) {
  if (input.item.pixels() == 0) {
    fail_value("{} has shape {}, which is empty; it needs at least one row and one column",
               input.name, describe(input.view->shape));
  }
}

void check_fits(const Input& regions, const Input& templates) {
  check_not_empty(templates);
  const Size region(regions.item.rows, regions.item.cols);
  if (templates.item.rows <= region.rows && templates.item.cols <= region.cols) return;
  check_not_empty(regions);
  const bool is_swapped = region.rows <= templates.item.rows && region.cols <= templates.item.cols;
  fail_value("templates {} does not fit in regions {}; {}", describe(templates.view->shape),
             describe(regions.view->shape),
             is_swapped ? "the larger images come first" : "crop the templates to be the smaller");
}

Input image_input(std::string_view name, const ConstView& view, std::optional<int> channel_axis) {
  Input input = split(name, view, 2, "[..., rows, columns]", channel_axis);
  input.item = item_of(view, {}, input.axis(input.batch_axes), input.axis(input.batch_axes + 1));
  check_size(name, {input.item.rows, input.item.cols}, 0);
  return input;
}

Input with_colours_as_planes(Input images) {
  if (images.colours && images.colours->extent != 1) {
    images.item.planes = images.colours->extent;
    images.item.plane_stride = images.colours->stride;
  }
  images.colours.reset();
  return images;
}

Input masks_input(const ConstView& view) {
  Input input = image_input("masks", view);
  check_not_empty(input);
  input.may_stay_on_host = true;
  return input;
}

Input stack_input(const ConstView& view, std::optional<int> channel_axis) {
  Input input = split("stack", view, 3, "[..., K, rows, columns]", channel_axis);
  const int first = input.batch_axes;
  input.item = item_of(view, input.axis(first), input.axis(first + 1), input.axis(first + 2));
  check_size("stack", {input.item.rows, input.item.cols}, 0);
  return input;
}

Input weights_input(const ConstView& view) {
  Input input = split("weights", view, 1, "[..., K]");
  input.item = item_of(view, {}, {}, axis_of(view, -1));
  input.may_stay_on_host = true;
  return input;
}

Input points_input(const ConstView& view, std::string_view name) {
  Input input = split(name, view, 3, "[..., rows, columns, 2]");
  if (view.shape[-1] != 2) {
    fail_value("{} has shape {}; its last axis must be 2, for (x, y)", name, describe(view.shape));
  }
  check_size(name, {view.shape[-3], view.shape[-2]}, 0);
  input.item = item_of(view, axis_of(view, -1), axis_of(view, -3), axis_of(view, -2));
  return input;
}

Input matrices_input(const ConstView& view) {
  Input input = split("matrices", view, 2, "[..., 2, 3] or [..., 3, 3]");
  if ((view.shape[-2] != 2 && view.shape[-2] != 3) || view.shape[-1] != 3) {
    fail_value("matrices has shape {}; it must be [..., 2, 3] or [..., 3, 3]",
               describe(view.shape));
  }
  input.item = item_of(view, {}, axis_of(view, -2), axis_of(view, -1));
  input.may_stay_on_host = true;
  return input;
}

DType natural_dtype(std::initializer_list<DType> images) {
  const auto is_wide = [](DType dtype) { return size_of(dtype) >= 4 && dtype != DType::float32; };
  return std::ranges::any_of(images, is_wide) ? DType::float64 : DType::float32;
}

DType real_dtype(const Context& context, DType otherwise) {
  const DType dtype = context.dtype.value_or(otherwise);
  if (dtype != DType::float32 && dtype != DType::float64) {
    fail(Error::Kind::type, "dtype is {}; it must be {} or {}", describe(dtype),
         describe(DType::float32), describe(DType::float64));
  }
  return dtype;
}

}  // namespace tilewise::ops
