#include "core/cutting.hpp"
#include "ops/sample/sampling.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array remap(const ConstView& images, const ConstView& points, const RemapOptions& options,
            const Context& context) {
  return named("remap", [&] {
    const ops::Input source = ops::image_input("images", images, context.channel_axis);
    const ops::Input positions = ops::points_input(points);
    if (positions.item.pixels() > 0) ops::check_not_empty(source);
    ops::check_sampling(options.interpolation);
    const ops::Output output = ops::sampled({positions.item.rows, positions.item.cols},
                                            images.dtype, options.interpolation, context);
    const ops::Call call({source, positions}, {output}, context,
                         "for every set of points on every image");
    const Extension extension{options.boundary, options.fill};
    const auto solver = [&](const Arrays& arrays, const Spline& spline, const ops::Worker& worker) {
      const Result& result = arrays.results[0];
      worker.run(RemapProblem{
          .batch = arrays.batch,
          .images = arrays.inputs[0],
          .points = cropped(arrays.inputs[1], arrays.first, {result.rows, result.cols}),
          .result = result,
          .interpolation = options.interpolation,
          .extension = extension,
          .origin = options.one_based ? 1 : 0,
          .real = output.real(),
          .spline = spline});
    };
    return ops::solve_samples(call, options.interpolation, extension, std::cref(solver));
  });
}

}  // namespace tilewise
