#include <algorithm>
#include <array>
#include <limits>

#include "core/errors.hpp"
#include "ops/motion/findings.hpp"
#include "ops/motion/pairs.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

// Where the windows lie, and the regions in which they are sought.
struct Layout {
  Size window;
  Size margin;
  Size region;
  Size step;
  Size count;

  Layout(const ops::Input& images, const TrackOptions& options) : window(options.window) {
    ops::check_size("window", window, 1);
    ops::check_size("search", options.search, 0);
    step = options.step.value_or(Size(std::max<std::int64_t>(window.rows / 2, 1),
                                      std::max<std::int64_t>(window.cols / 2, 1)));
    ops::check_size("step", step, 1);
    if (options.search == Size(0)) fail_value("search is 0; it must be at least 1 along one axis");

    // The best position must not be on the rim, so the rim lies one pixel beyond the search.
    const auto beyond = [](std::int64_t search) { return search == 0 ? 0 : search + 1; };
    margin = {beyond(options.search.rows), beyond(options.search.cols)};
    region = {window.rows + 2 * margin.rows, window.cols + 2 * margin.cols};
    if (region.rows > images.item.rows || region.cols > images.item.cols) {
      fail_value(
          "images has shape {}, but window {} and search {} need at least {}; make one of them "
          "smaller",
          describe(images.view->shape), describe(window), describe(options.search),
          describe(region));
    }
    count = {(images.item.rows - region.rows) / step.rows + 1,
             (images.item.cols - region.cols) / step.cols + 1};
  }

  [[nodiscard]] Lattice lattice() const {
    return {static_cast<double>(region.cols - 1) / 2, static_cast<double>(region.rows - 1) / 2,
            step};
  }

  // From pairs of images to pairs of a region and a window, in place.
  [[nodiscard]] Pairs windows_of(const Pairs& whole) const {
    const Operand& images = whole.regions;
    const Operand& reference = whole.templates;
    Pairs pairs{whole.batch, ops::cropped(images, 0, region),
                ops::cropped(reference, margin, window)};
    ops::append_axis(pairs, count.rows, step.rows * images.row_stride,
                     step.rows * reference.row_stride);
    ops::append_axis(pairs, count.cols, step.cols * images.col_stride,
                     step.cols * reference.col_stride);
    return pairs;
  }
};

void write_centres(const Layout& layout, const ops::Finder::Target& centres,
                   const ops::Worker& worker) {
  const Lattice lattice = layout.lattice();
  const std::array<double, 6> matrix{static_cast<double>(lattice.step.cols), 0,        lattice.x, 0,
                                     static_cast<double>(lattice.step.rows), lattice.y};
  const auto [rows, cols] = layout.count;
  worker.run(GridProblem{.batch = {},
                         .matrices = ops::matrices_input(view(matrix.data(), {2, 3})).item,
                         .result = {centres.data(), centres.computed, rows, cols, 2}});
  centres.deliver(worker);
}

}  // namespace

Field track(const ConstView& images, const ConstView& reference, const TrackOptions& options,
            const Context& context) {
  return named("track", [&] {
    const ops::Input moved = ops::image_input("images", images);
    const ops::Input fixed = ops::image_input("reference", reference);
    ops::check_same_size(moved, fixed);
    ops::check_metric(options.metric);
    const Layout layout(moved, options);
    const ops::Finder finder(moved, fixed, context,
                             "pass one reference for all images, or one for each");
    const DType real = finder.real();
    const Size count = layout.count;

    const auto solve = [&](const Pairs& whole, const portable::Findings& findings,
                           const ops::Worker& worker) {
      for_each_piece(whole, std::numeric_limits<std::int64_t>::max(), max_batch_axes - 2,
                     [&](const Pairs& piece, std::int64_t first) {
                       worker.run(LocateProblem{layout.windows_of(piece),
                                                findings.from(first * count.rows * count.cols),
                                                real, options.metric, options.refine});
                     });
      const portable::Cells cells{whole.batch.count(), static_cast<int>(count.rows),
                                  static_cast<int>(count.cols)};
      if (options.validate) worker.run(FieldProblem{portable::MarkOutliers{cells, findings}, real});
      worker.run(FieldProblem{portable::DropFailures{cells, findings}, real});
    };
    const ops::Finder::Target centres = finder.target({count.rows, count.cols, 2});
    const Location found =
        finder.find({count.rows, count.cols}, solve,
                    [&](const ops::Worker& worker) { write_centres(layout, centres, worker); });
    return Field{centres.result, found.shift, found.score, found.status, layout.lattice()};
  });
}

}  // namespace tilewise
