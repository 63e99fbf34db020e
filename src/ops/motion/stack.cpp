#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "ops/motion/pairs.hpp"
#include "ops/sample/affine_check.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {

Array stack(const ConstView& images, const ConstView& matrices,
            const std::optional<ConstView>& weights, Interpolation interpolation,
            const Context& context) {
  return named("stack", [&] {
    if (interpolation == Interpolation::spline || interpolation == Interpolation::area) {
      fail_value(
          "interpolation is '{}', which stack does not take; use 'nearest', 'linear' or 'cubic'",
          interpolation == Interpolation::area ? "area" : "spline");
    }
    const ops::Input frames =
        ops::movie_of(ops::image_input("images", images, context.channel_axis));
    const ops::Input each_matrix = ops::matrices_input(matrices);
    ops::Input transforms = ops::movie_of(each_matrix);
    const std::int64_t count = frames.item.planes;
    const auto check_count = [&](const ops::Input& input, std::int64_t own) {
      if (own == count || own == 1) return;
      fail_value("images {} has K = {} and {} {} has K = {}; give each image one",
                 describe(images.shape), count, input.name, describe(input.view->shape), own);
    };
    if (count == 0) {
      fail_value("images has shape {}; a mean needs at least one image", describe(images.shape));
    }
    if (count > cuda::max_items) {
      fail_value("images has K = {}, and the limit is {}; stack them in parts", count,
                 cuda::max_items);
    }
    check_count(transforms, transforms.item.planes);
    const ops::Input shares = weights ? ops::weights_input(*weights) : ops::Input{};
    if (weights) check_count(shares, shares.item.cols);

    const Size size(frames.item.rows, frames.item.cols);
    ops::Output output =
        ops::rounded({size.rows, size.cols}, ops::natural_dtype({images.dtype}), context);
    output.allows_bands = false;
    const ops::Call call = weights ? ops::Call({frames, transforms, shares}, {output}, context)
                                   : ops::Call({frames, transforms}, {output}, context);
    ops::check_affine(each_matrix, size);
    return call.solve([&](const Arrays& arrays, const ops::Worker& worker) {
      static constexpr float one = 1;
      constexpr std::int64_t most_frames = 1 << 18;  // A GPU holds a matrix for each.
      Pairs all = ops::pairs_of(arrays);
      if (!weights) all.weights = {.data = &one};
      if (all.templates.planes == 1) all.templates.plane_stride = 0;
      if (all.weights.cols == 1) all.weights.col_stride = 0;
      for_each_piece(
          all, most_frames / count, max_batch_axes, [&](const Pairs& piece, std::int64_t first) {
            worker.run(MeanProblem{piece.batch, piece.regions, piece.templates, piece.weights,
                                   from_item(arrays.results[0], first), interpolation});
          });
    });
  });
}

}  // namespace tilewise
