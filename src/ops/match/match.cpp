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
    // Differences cancel, so wide pixels are not rounded before they are compared.
    const DType natural = ops::natural_dtype({regions.dtype, templates.dtype});
    const ops::Output output{.shape = {rows, cols},
                             .dtype = ops::real_dtype(context, natural),
                             .computed_in_float64 = natural == DType::float64,
                             .allows_bands = true};
    const ops::Call call({region, pattern}, output, context,
                         "for every template in every region pass regions[:, None]");
    return call.run([metric](const Arrays& arrays) {
      const auto& [all, sought] = arrays.inputs;
      const Size reach(arrays.result.rows + sought.rows - 1, arrays.result.cols + sought.cols - 1);
      return MatchProblem{arrays.batch, ops::cropped(all, arrays.first, reach), sought,
                          arrays.result, metric};
    });
  });
}

}  // namespace tilewise
