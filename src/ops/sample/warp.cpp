#include "ops/sample/affine_check.hpp"
#include "ops/sample/sampling.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {
namespace {

Array warp(const ConstView& images, const ConstView& matrices, bool is_perspective,
           const WarpOptions& options, const Context& context) {
  const ops::Input source = ops::image_input("images", images, context.channel_axis);
  const ops::Input transforms = ops::matrices_input(matrices);
  const Size size(source.item.rows, source.item.cols);
  const Size shape = options.shape.value_or(size);
  ops::check_size("shape", shape, 0);
  if (shape.rows * shape.cols > 0) ops::check_not_empty(source);
  ops::check_sampling(options.interpolation);
  const ops::Output output = ops::sampled(shape, images.dtype, options.interpolation, context);
  const ops::Call call({source, transforms}, {output}, context, "for every matrix on every image");
  if (!is_perspective) ops::check_affine(transforms, options.inverse ? shape : size);
  const Extension extension{options.boundary, options.fill};
  const auto solver = [&](const Arrays& arrays, const Spline& spline, const ops::Worker& worker) {
    worker.run(WarpProblem{.batch = arrays.batch,
                           .images = arrays.inputs[0],
                           .matrices = arrays.inputs[1],
                           .result = arrays.results[0],
                           .invert = !options.inverse,
                           .interpolation = options.interpolation,
                           .extension = extension,
                           .band = {xy_of(arrays.first), xy_of(shape)},
                           .real = output.real(),
                           .spline = spline,
                           .is_perspective = is_perspective && transforms.item.rows == 3});
  };
  return ops::solve_samples(call, options.interpolation, extension, std::cref(solver));
}

}  // namespace

Array warp_affine(const ConstView& images, const ConstView& matrices, const WarpOptions& options,
                  const Context& context) {
  return named("warp_affine", [&] { return warp(images, matrices, false, options, context); });
}

Array warp_perspective(const ConstView& images, const ConstView& matrices,
                       const WarpOptions& options, const Context& context) {
  return named("warp_perspective", [&] { return warp(images, matrices, true, options, context); });
}

}  // namespace tilewise
