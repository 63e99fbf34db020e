#include "ops/call/call.hpp"
#include "ops/sample/affine_check.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array warp_affine(const ConstView& images, const ConstView& matrices, const WarpOptions& options,
                  const Context& context) {
  return named("warp_affine", [&] {
    const ops::Input source = ops::image_input("images", images, context.channel_axis);
    const ops::Input transforms = ops::matrices_input(matrices);
    const Size shape = options.shape.value_or(Size(source.item.rows, source.item.cols));
    ops::check_size("shape", shape, 0);
    if (shape.rows * shape.cols > 0) ops::check_not_empty(source);
    const ops::Output output =
        ops::rounded({shape.rows, shape.cols}, ops::natural_dtype({images.dtype}), context);
    const ops::Call call({source, transforms}, {output}, context,
                         "for every matrix on every image");
    ops::check_affine(transforms,
                      options.inverse ? shape : Size(source.item.rows, source.item.cols));
    return call.run([&](const Arrays& arrays) {
      return WarpProblem{.batch = arrays.batch,
                         .images = arrays.inputs[0],
                         .matrices = arrays.inputs[1],
                         .result = arrays.results[0],
                         .invert = !options.inverse,
                         .interpolation = options.interpolation,
                         .extension = {options.boundary, options.fill},
                         .band = {xy_of(arrays.first), xy_of(shape)}};
    });
  });
}

}  // namespace tilewise
