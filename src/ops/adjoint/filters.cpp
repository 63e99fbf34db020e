// The adjoints of convolve, correlate, the boxes and gaussian.
#include <algorithm>
#include <vector>

#include "core/cutting.hpp"
#include "ops/adjoint/derivative.hpp"
#include "ops/adjoint/sliding.hpp"
#include "ops/call/sliding.hpp"
#include "ops/separable/gaussian.hpp"
#include "tilewise/adjoint.hpp"

namespace tilewise::adjoint {
namespace {

using ops::Piece;

constexpr std::int64_t most_weights_without_transform = 64;

// A call whose arguments are checked.
struct Filter {
  Context context;
  Size outputs;
  ops::Window window;

  template <class Options>
  Filter(const ConstView& gradient, const ConstView& result, const ConstView& images, Size size,
         Mode mode, const Options& options, const Context& given)
      : context(ops::with_colours_from_end(given, images)) {
    ops::check_shape("gradient", gradient, "the result", result);
    const ops::Sliding sliding =
        ops::slide(ops::image_input("images", images, context.channel_axis), "masks", size, mode);
    outputs = {sliding.shape[0], sliding.shape[1]};
    window = {sliding.padding, {options.boundary, options.fill}};
  }
};

Filter checked(const ConstView& gradient, const ConstView& images, const ConstView& masks,
               bool flips, const FilterOptions& options, const Context& context) {
  const auto operation = [&](const Context& query, const auto&... inputs) {
    return (flips ? convolve : correlate)(inputs..., options, query);
  };
  const ConstView result = ops::result_of(context, operation, images, masks);
  return {gradient,     result,  images, {masks.shape[-2], masks.shape[-1]},
          options.mode, options, context};
}

Array by_images(const ConstView& gradient, const Dims& shape, const ConstView& masks, bool flips,
                const FilterOptions& options, const Context& context) {
  const ConstView images = ops::outline(shape);
  const Filter filter = checked(gradient, images, masks, flips, options, context);
  const auto solve = [&](const Piece& piece) {
    const Operand& weights = piece.inputs[1];
    ops::images_adjoint(piece.to, piece.inputs[0], flips ? flipped(weights) : weights,
                        filter.window);
  };
  const Size size(masks.shape[-2], masks.shape[-1]);
  return ops::derive(
      ops::pictures("images", images),
      {ops::pictures("gradient", gradient),
       {.name = "masks", .view = masks, .may_stay_on_host = true}},
      filter.context,
      {.solve = solve,
       .scratch_per_result = ops::scratch_to_fold(filter.outputs, size, options.boundary),
       .may_transform = size.rows * size.cols > most_weights_without_transform});
}

Array by_masks(const ConstView& gradient, const ConstView& images, const Dims& shape, bool flips,
               const FilterOptions& options, const Context& context) {
  const ConstView masks = ops::outline(shape);
  const Filter filter = checked(gradient, images, masks, flips, options, context);
  const auto solve = [&](const Piece& piece) {
    ops::masks_adjoint(piece.to, piece.batch, piece.inputs[0], piece.inputs[1], filter.window,
                       flips);
  };
  const Size size(shape[-2], shape[-1]);
  const bool sums = ops::sums_directly(filter.outputs, size, gradient.device.is_cuda());
  const double extended = ops::scratch_to_fold(filter.outputs, size, Boundary::nearest);
  return ops::derive({"masks", masks},
                     {ops::pictures("gradient", gradient), ops::pictures("images", images)},
                     filter.context,
                     {.solve = solve,
                      .sums = sums,
                      .scratch_per_term = sums ? 0 : extended,
                      .may_transform = !sums});
}

// The mask is centred on its output.
Array by_images(const ConstView& gradient, const ConstView& images, Filter filter,
                const std::vector<double>& column, const std::vector<double>& row) {
  const Size size(std::ssize(column), std::ssize(row));
  filter.window.padding = {size.rows / 2, size.cols / 2};
  const auto solve = [&](const Piece& piece) {
    ops::images_adjoint(piece.to, piece.inputs[0], column, row, filter.window);
  };
  return ops::derive(
      ops::pictures("images", images), {ops::pictures("gradient", gradient)}, filter.context,
      {.solve = solve,
       .scratch_per_result = ops::scratch_to_fold(filter.outputs, size, Boundary::nearest)});
}

// A box's weights along an axis, where those that always meet the same pixel are added. So they are
// no more than 2 side + 1, with that of the output's own pixel at half their number.
std::vector<double> box_weights(std::int64_t side, std::int64_t size, std::int64_t before,
                                Boundary boundary, bool mean) {
  const std::int64_t period = period_of(side, boundary);
  std::vector<double> weights(period != 0 ? period : 2 * side + 1);
  const std::int64_t first = std::ssize(weights) / 2 - before;
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    std::int64_t count = i >= first && i < first + size ? 1 : 0;
    if (period != 0)
      count = divide_up(size - extended_index(i - first, period, Boundary::wrap), period);
    if (period == 0 && i == 0) count = std::max<std::int64_t>(1 - first, 0);
    if (period == 0 && i == 2 * side) count = std::max<std::int64_t>(first + size - i, 0);
    weights[i] = static_cast<double>(count) / (mean ? static_cast<double>(size) : 1);
  }
  return weights;
}

Array box(const ConstView& gradient, const Dims& shape, Size size, bool mean,
          const BoxOptions& options, const Context& context) {
  const ConstView images = ops::outline(shape);
  const auto operation = [&](const Context& query, const ConstView& input) {
    return (mean ? box_mean : box_sum)(input, size, options, query);
  };
  const Filter filter(gradient, ops::result_of(context, operation, images), images, size,
                      options.mode, options, context);
  const Size side = filter.outputs;
  const bool repeats_images = options.boundary != Boundary::constant && side.rows * side.cols > 0 &&
                              (size.rows > 2 * side.rows + 1 || size.cols > 2 * side.cols + 1);
  if (repeats_images && side == ops::image_size(images, context)) {
    const auto [top, left] = filter.window.padding;
    return by_images(gradient, images, filter,
                     box_weights(side.rows, size.rows, top, options.boundary, mean),
                     box_weights(side.cols, size.cols, left, options.boundary, mean));
  }
  const auto solve = [&](const Piece& piece) {
    ops::box_adjoint(piece.to, piece.inputs[0], size, filter.window, mean);
  };
  return ops::derive(
      ops::pictures("images", images), {ops::pictures("gradient", gradient)}, filter.context,
      {.solve = solve, .scratch_per_result = ops::scratch_to_fold(side, size, options.boundary)});
}

Array smooth(const ConstView& gradient, const Dims& shape, PerAxis sigma,
             const GaussianOptions& options, const Context& context) {
  const ConstView images = ops::outline(shape);
  const auto operation = [&](const Context& query, const ConstView& input) {
    return gaussian(input, sigma, options, query);
  };
  const Filter filter(gradient, ops::result_of(context, operation, images), images, 1, Mode::same,
                      options, context);
  // An even mask that meets no edge pixel more often than the others is its own adjoint.
  const Boundary boundary = options.boundary;
  if (options.order.rows != 1 && options.order.cols != 1 && boundary != Boundary::nearest &&
      boundary != Boundary::mirror) {
    return gaussian(gradient, sigma, {options.order, boundary}, context);
  }
  return by_images(
      gradient, images, filter,
      ops::gaussian_weights(filter.outputs.rows, sigma.rows, options.order.rows, boundary),
      ops::gaussian_weights(filter.outputs.cols, sigma.cols, options.order.cols, boundary));
}

}  // namespace

Array convolve_images(const ConstView& gradient, const Dims& images, const ConstView& masks,
                      const FilterOptions& options, const Context& context) {
  return named("convolve_images_adjoint",
               [&] { return by_images(gradient, images, masks, true, options, context); });
}

Array convolve_masks(const ConstView& gradient, const ConstView& images, const Dims& masks,
                     const FilterOptions& options, const Context& context) {
  return named("convolve_masks_adjoint",
               [&] { return by_masks(gradient, images, masks, true, options, context); });
}

Array correlate_images(const ConstView& gradient, const Dims& images, const ConstView& masks,
                       const FilterOptions& options, const Context& context) {
  return named("correlate_images_adjoint",
               [&] { return by_images(gradient, images, masks, false, options, context); });
}

Array correlate_masks(const ConstView& gradient, const ConstView& images, const Dims& masks,
                      const FilterOptions& options, const Context& context) {
  return named("correlate_masks_adjoint",
               [&] { return by_masks(gradient, images, masks, false, options, context); });
}

Array box_sum_images(const ConstView& gradient, const Dims& images, Size size,
                     const BoxOptions& options, const Context& context) {
  return named("box_sum_images_adjoint",
               [&] { return box(gradient, images, size, false, options, context); });
}

Array box_mean_images(const ConstView& gradient, const Dims& images, Size size,
                      const BoxOptions& options, const Context& context) {
  return named("box_mean_images_adjoint",
               [&] { return box(gradient, images, size, true, options, context); });
}

Array gaussian_images(const ConstView& gradient, const Dims& images, PerAxis sigma,
                      const GaussianOptions& options, const Context& context) {
  return named("gaussian_images_adjoint",
               [&] { return smooth(gradient, images, sigma, options, context); });
}

}  // namespace tilewise::adjoint
