#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array match(const ConstView& regions, const ConstView& templates, Metric metric,
            const Context& context) {
  return named("match", [&] {
    const ops::Input region = ops::image_input("regions", regions);
    const ops::Input pattern = ops::image_input("templates", templates);
    ops::check_fits(region, pattern);
    const std::int64_t rows = region.item.rows - pattern.item.rows + 1;
    const std::int64_t cols = region.item.cols - pattern.item.cols + 1;
    ops::Output output = ops::compared({rows, cols}, region, pattern, context);
    output.allows_bands = true;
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
