#include "core/picture/resize.hpp"

#include "ops/call/call.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array resize(const ConstView& images, Size shape, const ResizeOptions& options,
             const Context& context) {
  return named("resize", [&] {
    const ops::Input source = ops::image_input("images", images, context.channel_axis);
    ops::check_size("shape", shape, 0);
    if (shape.rows * shape.cols > 0) ops::check_not_empty(source);
    if (options.interpolation == Interpolation::spline) {
      fail_value(
          "interpolation is 'spline', which only remap and the warps have; pass 'nearest', "
          "'linear', 'cubic' or 'area'");
    }
    const ops::Output output = ops::sampled(shape, images.dtype, options.interpolation, context);
    const auto axis = [&](std::int64_t pixels, std::int64_t outputs) {
      return portable::ResizeAxis{static_cast<int>(pixels), static_cast<int>(outputs),
                                  options.interpolation, options.antialias};
    };
    const ops::Call call({source}, {output}, context);
    return call.solve_pictures(1, [&](const Arrays& arrays, const ops::Worker& worker) {
      worker.run(ResizeProblem{.batch = arrays.batch,
                               .images = arrays.inputs[0],
                               .result = arrays.results[0],
                               .real = output.real(),
                               .down = axis(source.item.rows, shape.rows),
                               .across = axis(source.item.cols, shape.cols),
                               .first = arrays.first});
    });
  });
}

}  // namespace tilewise
