#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {
namespace {

// A template whose colours come last would pass for a batch of narrow ones.
void check_colours(const ops::Input& regions, const ConstView& templates) {
  const Dims& shape = templates.shape;
  if (regions.channel_axis != regions.view->shape.size() - 1 || shape.size() < 3) return;
  if (shape[-1] != regions.view->shape[-1] || std::min(shape[-2], shape[-3]) <= 4) return;
  fail_value(
      "templates has shape {}, as if its colours came last, but channel_axis is for regions alone; "
      "move the colours of both before their rows, and omit it",
      describe(shape));
}

}  // namespace

Array match(const ConstView& regions, const ConstView& templates, Metric metric,
            const Context& context) {
  return named("match", [&] {
    const ops::Input region = ops::image_input("regions", regions, context.channel_axis);
    const ops::Input pattern = ops::image_input("templates", templates);
    check_colours(region, templates);
    ops::check_fits(region, pattern);
    const std::int64_t rows = region.item.rows - pattern.item.rows + 1;
    const std::int64_t cols = region.item.cols - pattern.item.cols + 1;
    const DType natural = ops::natural_dtype({regions.dtype, templates.dtype});
    ops::Output output = ops::rounded({rows, cols}, natural, context);
    // Differences cancel, so wide pixels are not rounded first.
    if (natural == DType::float64) output.computed_in = natural;
    const ops::Call call({region, pattern}, {output}, context,
                         "for every template in every region");
    return call.run([metric](const Arrays& arrays) {
      const Operand& sought = arrays.inputs[1];
      const Size reach(arrays.results[0].rows + sought.rows - 1,
                       arrays.results[0].cols + sought.cols - 1);
      return MatchProblem{arrays.batch, cropped(arrays.inputs[0], arrays.first, reach), sought,
                          arrays.results[0], metric};
    });
  });
}

}  // namespace tilewise
