#include <memory>

#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "ops/motion/pairs.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

// Through copies of a few templates at a time, in which the masked pixels are NaN.
void locate_masked(const LocateProblem& problem, const ops::Worker& worker) {
  constexpr std::int64_t most_pixels = 1 << 20;
  const Operand& templates = problem.pairs.templates;
  for_each_piece(
      problem.pairs, most_pixels / templates.pixels(), 1, [&](Pairs piece, std::int64_t first) {
        Result copy{nullptr, problem.real, templates.rows, templates.cols};
        const std::shared_ptr<void> memory = worker.scratch(2 * result_bytes(piece.batch, copy));
        copy.data = memory.get();
        const Result mask = from_item(copy, piece.batch.count());
        ops::convert(piece.batch, piece.templates, copy, worker);
        ops::convert(piece.batch, piece.weights, mask, worker);
        const auto [cols, rows] = xy_of({copy.rows, copy.cols});
        worker.run(FieldProblem{
            portable::ApplyMask{{piece.batch.count(), rows, cols}, copy.data, mask.data},
            problem.real});
        piece.templates = ops::dense_images(copy.data, problem.real, {rows, cols}, worker);
        worker.run(problem.part(piece, first));
      });
}

}  // namespace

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
    if (options.refine == Refine::deform) {
      fail_value("refine is 'deform', which needs a whole field; use 'gradient', or call track");
    }
    const auto call_with = [&](ops::Inputs inputs) {
      return ops::Call(inputs,
                       {ops::compared({2}, region, pattern, context),
                        ops::compared({}, region, pattern, context),
                        {{}, DType::uint8}},
                       context, "for every template in every region");
    };
    const ops::Call call =
        options.mask ? call_with({region, pattern, ops::mask_input(*options.mask, pattern)})
                     : call_with({region, pattern});
    call.solve([&](const Arrays& arrays, const ops::Worker& worker) {
      const LocateProblem problem{ops::pairs_of(arrays),   ops::findings_of(arrays),
                                  arrays.results[0].dtype, options.metric,
                                  options.refine,
                                  /*marks_weak=*/true};
      options.mask ? locate_masked(problem, worker) : worker.run(problem);
    });
    return Location{call.result(0), call.result(1), call.result(2)};
  });
}

}  // namespace tilewise
