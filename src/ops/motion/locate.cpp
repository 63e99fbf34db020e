#include "core/errors.hpp"
#include "ops/motion/findings.hpp"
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
    const ops::Finder finder(region, pattern, context,
                             "for every template in every region pass regions[:, None]");
    return finder.find(
        {}, [&](const Pairs& pairs, const portable::Findings& findings, const ops::Worker& worker) {
          worker.run(LocateProblem{pairs, findings, finder.real(), options.metric, options.refine});
        });
  });
}

}  // namespace tilewise
