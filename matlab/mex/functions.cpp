#include "functions.hpp"

#include <algorithm>
#include <initializer_list>

#include "layout.hpp"

namespace tilewise::matlab {
namespace {

ConstView pages(const ConstView& array) { return to_library(Item::image, array); }

Mode as_in_conv2(Mode mode) {
  return mode == Mode::same ? Mode::conv2_same : mode == Mode::valid ? Mode::conv2_valid : mode;
}

// For a call whose result the library allocates. Integer and logical images give double.
Context library_context(const Context& context, std::initializer_list<DType> images) {
  const bool single = std::ranges::all_of(images, [](DType one) { return one == DType::float32; });
  return {.dtype = context.dtype.value_or(single ? DType::float32 : DType::float64),
          .device = context.device};
}

// Lets `operation(const Context&)` write straight into MATLAB's array.
template <class Operation>
Array result_of(Item item, std::initializer_list<DType> images, const Context& context,
                const Operation& operation) {
  Array result;
  Context inner = library_context(context, images);
  inner.allocate_result = [&](const Dims& shape, DType dtype, Device device) {
    result = context.allocate_result(size_in_matlab(item, shape), dtype, device);
    return Array(to_library(item, result.view()));
  };
  operation(inner);
  return result;
}

template <auto operation>
Array filter(const ConstView& images, const ConstView& masks, FilterOptions options,
             const Context& context) {
  options.mode = as_in_conv2(options.mode);
  return result_of(Item::image, {images.dtype}, context, [&](const Context& inner) {
    operation(pages(images), pages(masks), options, inner);
  });
}

template <auto operation>
Array box(const ConstView& images, Size size, BoxOptions options, const Context& context) {
  options.mode = as_in_conv2(options.mode);
  return result_of(Item::image, {images.dtype}, context, [&](const Context& inner) {
    operation(pages(images), to_library(size), options, inner);
  });
}

// Ties go to the first in row order, so `locate` and `track` must see the images as MATLAB shows
// them, which costs a tenth of their speed. Messages take images to be transposed, so a call that
// fails is made again that way.
template <class Operation, class Options>
auto upright(const Operation& operation, const ConstView& first, const ConstView& second,
             const Options& options, const Options& transposed_options, const Context& context) {
  const Context inner = library_context(context, {first.dtype, second.dtype});
  try {
    return operation(transposed(Item::image, pages(first)), transposed(Item::image, pages(second)),
                     options, inner);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::value) {
      operation(pages(first), pages(second), transposed_options, inner);
    }
    throw;
  }
}

Array from_upright(Item item, const ConstView& result, const Context& context) {
  return to_matlab(item, transposed(item, result), context.allocate_result);
}

}  // namespace

Array convolve(const ConstView& images, const ConstView& masks, FilterOptions options,
               const Context& context) {
  return filter<tilewise::convolve>(images, masks, options, context);
}

Array correlate(const ConstView& images, const ConstView& masks, FilterOptions options,
                const Context& context) {
  return filter<tilewise::correlate>(images, masks, options, context);
}

Array weighted_sum(const ConstView& stack, const ConstView& weights, const Context& context) {
  return result_of(Item::image, {stack.dtype}, context, [&](const Context& inner) {
    tilewise::weighted_sum(to_library(Item::stack, stack), weights_to_library(weights), inner);
  });
}

Array dot(const ConstView& a, const ConstView& b, const Context& context) {
  return result_of(Item::number, {a.dtype, b.dtype}, context,
                   [&](const Context& inner) { tilewise::dot(pages(a), pages(b), inner); });
}

Array match(const ConstView& regions, const ConstView& templates, Metric metric,
            const Context& context) {
  return result_of(Item::image, {regions.dtype, templates.dtype}, context,
                   [&](const Context& inner) {
                     tilewise::match(pages(regions), pages(templates), metric, inner);
                   });
}

Array box_sum(const ConstView& images, Size size, BoxOptions options, const Context& context) {
  return box<tilewise::box_sum>(images, size, options, context);
}

Array box_mean(const ConstView& images, Size size, BoxOptions options, const Context& context) {
  return box<tilewise::box_mean>(images, size, options, context);
}

Array affine_grid(const ConstView& matrices, Size shape, const Context& context) {
  const Array converted = matrices_to_library("affine_grid", matrices, /*to_one_based=*/true);
  return result_of(Item::pairs, {matrices.dtype}, context, [&](const Context& inner) {
    tilewise::affine_grid(converted, to_library(shape), inner);
  });
}

Array remap(const ConstView& images, const ConstView& points, RemapOptions options,
            const Context& context) {
  options.one_based = true;
  return result_of(Item::image, {images.dtype}, context, [&](const Context& inner) {
    tilewise::remap(pages(images), pairs_to_library("remap", "points", points), options, inner);
  });
}

Array warp_affine(const ConstView& images, const ConstView& matrices, WarpOptions options,
                  const Context& context) {
  const Array converted = matrices_to_library("warp_affine", matrices, /*to_one_based=*/false);
  if (options.shape) options.shape = to_library(*options.shape);
  return result_of(Item::image, {images.dtype}, context, [&](const Context& inner) {
    tilewise::warp_affine(pages(images), converted, options, inner);
  });
}

Array windows(const ConstView& images, Size size, std::optional<Size> step,
              const Context& context) {
  if (step) step = to_library(*step);
  return to_matlab(Item::image, tilewise::windows(pages(images), to_library(size), step),
                   context.allocate_result);
}

Location locate(const ConstView& regions, const ConstView& templates, const LocateOptions& options,
                const Context& context) {
  const Location found = upright(tilewise::locate, regions, templates, options, options, context);
  return {.shift = from_upright(Item::shift, found.shift, context),
          .score = from_upright(Item::number, found.score, context),
          .status = from_upright(Item::number, found.status, context)};
}

Field track(const ConstView& images, const ConstView& reference, TrackOptions options,
            const Context& context) {
  TrackOptions swapped = options;
  swapped.window = to_library(options.window);
  swapped.search = to_library(options.search);
  if (options.step) swapped.step = to_library(*options.step);
  const Field field = upright(tilewise::track, images, reference, options, swapped, context);
  return {
      .centres = points_to_matlab(transposed(Item::pairs, field.centres), context.allocate_result),
      .shift = from_upright(Item::pairs, field.shift, context),
      .score = from_upright(Item::image, field.score, context),
      .status = from_upright(Item::image, field.status, context),
      .lattice = {}};
}

Array points(const ConstView& shift, const ConstView& centres, Size shape, const Context& context) {
  const ConstView vectors = pairs_to_library("points", "field.shift", shift);
  const Array dense = tilewise::points(vectors, lattice_to_library("points", centres, shift),
                                       to_library(shape), library_context(context, {shift.dtype}));
  return points_to_matlab(dense, context.allocate_result);
}

Array align(const ConstView& images, const ConstView& reference, Model model,
            const Context& context) {
  const Array matrices = tilewise::align(pages(images), pages(reference), model,
                                         library_context(context, {images.dtype, reference.dtype}));
  return matrices_to_matlab(matrices, context.allocate_result);
}

}  // namespace tilewise::matlab
