#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "ops/call/sliding.hpp"
#include "ops/separable/separable.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {
namespace {

Array filter(const ConstView& image_view, const ConstView& mask_view, bool flip,
             const FilterOptions& options, const Context& context) {
  const ops::Input images = ops::image_input("images", image_view, context.channel_axis);
  const ops::Input masks = ops::masks_input(mask_view);
  const ops::Sliding sliding =
      ops::slide(images, "masks", {masks.item.rows, masks.item.cols}, options.mode);
  const ops::Output output =
      ops::rounded(sliding.shape, ops::natural_dtype({image_view.dtype}), context);
  ops::Call call({images, masks}, {output}, context, "for a bank of masks");
  const Extension extension{options.boundary, options.fill};
  if (auto result = ops::run_if_separable(call, masks, flip, sliding, extension)) return *result;
  const ops::Filtering filtering{{masks.item.rows, masks.item.cols}, sliding, extension};
  const ops::Masks given = flip ? ops::Masks::flipped : ops::Masks::whole;
  if (auto result = filtering.run_as_picture(call, given)) return *result;
  return call.run([&](const Arrays& arrays) {
    return CorrelateProblem{.batch = arrays.batch,
                            .images = arrays.inputs[0],
                            .masks = flip ? flipped(arrays.inputs[1]) : arrays.inputs[1],
                            .result = arrays.results[0],
                            .padding = sliding.padding_from(arrays.first),
                            .extension = extension};
  });
}

}  // namespace

Array convolve(const ConstView& images, const ConstView& masks, const FilterOptions& options,
               const Context& context) {
  return named("convolve", [&] { return filter(images, masks, true, options, context); });
}

Array correlate(const ConstView& images, const ConstView& masks, const FilterOptions& options,
                const Context& context) {
  return named("correlate", [&] { return filter(images, masks, false, options, context); });
}

}  // namespace tilewise
