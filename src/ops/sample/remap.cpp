#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array remap(const ConstView& images, const ConstView& points, const RemapOptions& options,
            const Context& context) {
  return named("remap", [&] {
    const ops::Input source = ops::image_input("images", images, context.channel_axis);
    const ops::Input positions = ops::points_input(points);
    if (positions.item.pixels() > 0) ops::check_not_empty(source);
    const ops::Output output = ops::rounded({positions.item.rows, positions.item.cols},
                                            ops::natural_dtype({images.dtype}), context);
    const ops::Call call({source, positions}, {output}, context,
                         "for every set of points on every image");
    return call.run([&](const Arrays& arrays) {
      return RemapProblem{.batch = arrays.batch,
                          .images = arrays.inputs[0],
                          .points = cropped(arrays.inputs[1], arrays.first,
                                            {arrays.results[0].rows, arrays.results[0].cols}),
                          .result = arrays.results[0],
                          .interpolation = options.interpolation,
                          .extension = {options.boundary, options.fill},
                          .origin = options.one_based ? 1 : 0};
    });
  });
}

}  // namespace tilewise
