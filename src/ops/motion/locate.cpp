#include "ops/call/call.hpp"
#include "ops/motion/pairs.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {

Location locate(const ConstView& regions, const ConstView& templates, const LocateOptions& options,
                const Context& context) {
  return named("locate", [&] {
    const ops::Input region = ops::image_input("regions", regions);
    const ops::Input pattern = ops::image_input("templates", templates);
    ops::check_fits(region, pattern);
    if (pattern.item.pixels() == region.item.pixels()) {
      fail_value(
          "templates {} is as large as regions {}, which leaves one position; crop the templates "
          "on each side by one pixel more than the largest shift",
          describe(templates.shape), describe(regions.shape));
    }
    ops::check_metric(options.metric);
    const ops::Call call({region, pattern},
                         {ops::compared({2}, region, pattern, context),
                          ops::compared({}, region, pattern, context),
                          {{}, DType::uint8}},
                         context, "for every template in every region");
    call.run([&](const Arrays& arrays) {
      return LocateProblem{ops::pairs_of(arrays), ops::findings_of(arrays), arrays.results[0].dtype,
                           options.metric, options.refine};
    });
    return Location{call.result(0), call.result(1), call.result(2)};
  });
}

}  // namespace tilewise
