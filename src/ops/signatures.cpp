// The record of every operation. The front ends are loops over these.
#include <algorithm>
#include <iterator>
#include <tuple>

#include "ops/record.hpp"
#include "tilewise/operations.hpp"
#include "tilewise/signature.hpp"

namespace tilewise {
namespace {

using ops::option;
using ops::parameter;
using ops::record;
using enum Signature::Kind;

template <class Options>
auto extended(const auto&... before) {
  return std::tuple(
      before..., option("boundary", &Options::boundary, "How the image continues beyond its edge"),
      option("fill", &Options::fill, "The value there, if the boundary is constant"));
}

template <class Options>
auto sliding(const auto&... before) {
  return extended<Options>(before..., option("mode", &Options::mode, "Which outputs to keep"));
}

template <class Options>
auto sampling(const auto&... before) {
  return extended<Options>(
      before..., option("interpolation", &Options::interpolation, "How to read between pixels"));
}

std::vector<Signature> image_records() {
  const Signature::Input images{"images", Role::image};
  const Signature::Input masks{"masks", Role::image};
  const Signature::Input regions{"regions", Role::image};
  const Signature::Input templates{"templates", Role::image};
  const Signature::Input matrices{"matrices", Role::matrices};
  const Signature::Result image{"out", Role::image};
  const auto size = parameter<Size>("size", "The rows and columns of a window");
  const auto shape = parameter<Size>("shape", "The rows and columns of the result");
  const auto warping = sampling<WarpOptions>(
      option("shape", &WarpOptions::shape, "Of the result; by default the images'"),
      option("inverse", &WarpOptions::inverse, "The matrices lead from result to image"));
  return {
      record(convolve, "convolve", computes, "Convolve images with masks", {images, masks},
             sliding<FilterOptions>(), {image})
          .with_colours(),
      record(correlate, "correlate", computes, "Slide masks over images, without flipping them",
             {images, masks}, sliding<FilterOptions>(), {image})
          .with_colours(),
      record(weighted_sum, "weighted_sum", computes, "Add up a stack of images with weights",
             {{"stack", Role::stack}, {"weights", Role::weights}}, std::tuple(), {image})
          .with_colours(),
      record(dot, "dot", computes, "Sum the products of two images",
             {{"a", Role::image}, {"b", Role::image}}, std::tuple(), {{"out", Role::number}}),
      record(match, "match", computes, "Score each window of regions against templates",
             {regions, templates},
             std::tuple(parameter<Metric>("metric", "How to score a window", Metric::zncc)),
             {image})
          .with_colours(),
      record(box_sum, "box_sum", computes, "Sum each window", {images}, sliding<BoxOptions>(size),
             {image})
          .with_colours(),
      record(box_mean, "box_mean", computes, "Average each window", {images},
             sliding<BoxOptions>(size), {image})
          .with_colours(),
      record(gaussian, "gaussian", computes, "Smooth images with a Gaussian", {images},
             extended<GaussianOptions>(
                 parameter<PerAxis>("sigma", "The standard deviation, in pixels"),
                 option("order", &GaussianOptions::order, "Of the derivative: 0, 1 or 2")),
             {image})
          .with_colours(),
      record(affine_grid, "affine_grid", computes, "Multiply each pixel's position by matrices",
             {matrices}, std::tuple(shape), {{"out", Role::points}}),
      record(remap, "remap", computes, "Sample images at points",
             {images, {"points", Role::points}}, sampling<RemapOptions>(), {image})
          .with_colours(),
      record(warp_affine, "warp_affine", computes, "Move images by matrices", {images, matrices},
             warping, {image})
          .with_colours(),
      record(warp_perspective, "warp_perspective", computes, "Move images by homographies",
             {images, matrices}, warping, {image})
          .with_colours(),
      record(resize, "resize", computes, "Shrink or enlarge images", {images},
             std::tuple(
                 shape,
                 option("interpolation", &ResizeOptions::interpolation, "How to weigh the pixels"),
                 option("antialias", &ResizeOptions::antialias,
                        "Smooth by as much as the images shrink")),
             {image})
          .with_colours(),
  };
}

// Not every operation has every interpolation, and a message must list only those that work.
void narrow_interpolations(Signature& signature) {
  static constexpr auto of_resize = ops::list("nearest", "linear", "cubic", "area");
  const auto found =
      std::ranges::find(signature.options, "interpolation", &Signature::Option::name);
  if (found == signature.options.end()) return;
  found->words = signature.name == "resize" ? of_resize
                                            : found->words.first(signature.name == "stack" ? 3 : 4);
  signature.run = [run = std::move(signature.run), name = signature.name, words = found->words,
                   place = found - signature.options.begin()](const Arguments& given,
                                                              const Context& context) {
    if (const auto* word = std::get_if<std::string>(&given.options.at(place))) {
      ops::word_index(name, "interpolation", *word, words);
    }
    return run(given, context);
  };
}

std::vector<Signature> all_records() {
  std::vector<Signature> all = image_records();
  std::ranges::move(ops::motion_records(), std::back_inserter(all));
  std::ranges::for_each(all, narrow_interpolations);
  return all;
}

}  // namespace

std::span<const Signature> signatures() {
  static const auto& all = *new std::vector(all_records());  // Threads may still compute at exit.
  return all;
}

const Signature* find_signature(std::string_view name) {
  const auto found = std::ranges::find(signatures(), name, &Signature::name);
  return found == signatures().end() ? nullptr : &*found;
}

int item_axes(Role role) {
  switch (role) {
    case Role::number:
      return 0;
    case Role::shift:
    case Role::weights:
      return 1;
    case Role::image:
    case Role::matrices:
      return 2;
    case Role::stack:
    case Role::points:
    case Role::field:
      return 3;
    case Role::tensors:
      break;
  }
  return 4;
}

Results Signature::shapes(Arguments arguments, std::optional<DType> dtype,
                          std::optional<int> channel_axis) const {
  static constexpr double zero = 0;  // One value of any type, which passes every check of values.
  for (std::optional<ConstView>& input : arguments.inputs) {
    if (!input) continue;
    input = {&zero, input->dtype, Device::cpu(), input->shape, {}};
    while (input->strides.size() < input->shape.size()) input->strides.push_back(0);
  }
  return run(arguments, {.dtype = dtype, .shapes_only = true, .channel_axis = channel_axis});
}

}  // namespace tilewise
