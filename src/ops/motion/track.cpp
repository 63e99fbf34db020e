#include <algorithm>
#include <array>
#include <limits>

#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "ops/motion/pairs.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

// The best position must not be on the rim, so the rim lies one pixel beyond the search.
std::int64_t beyond(std::int64_t search) { return search == 0 ? 0 : search + 1; }

// Offers a search that leaves about half of each side to the window.
[[noreturn]] void fail_to_fit(const ops::Input& images, const TrackOptions& options, Size region) {
  const auto search_in = [](std::int64_t side, std::int64_t wanted) {
    return std::min(wanted, std::max<std::int64_t>(side / 4 - 1, side >= 5 ? 1 : 0));
  };
  const Size search(search_in(images.item.rows, options.search.rows),
                    search_in(images.item.cols, options.search.cols));
  const Size window(std::min(options.window.rows, images.item.rows - 2 * beyond(search.rows)),
                    std::min(options.window.cols, images.item.cols - 2 * beyond(search.cols)));
  ops::check_not_empty(images);
  if (search == Size(0)) {
    fail_value("images has shape {}; a side along which to search needs at least 5 pixels",
               describe(images.view->shape));
  }
  fail_value(
      "images has shape {}, but window {} and search {} need at least {}; window {} and search {} "
      "fit",
      describe(images.view->shape), describe(options.window), describe(options.search),
      describe(region), describe(window), describe(search));
}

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

    margin = {beyond(options.search.rows), beyond(options.search.cols)};
    region = {window.rows + 2 * margin.rows, window.cols + 2 * margin.cols};
    if (region.rows > images.item.rows || region.cols > images.item.cols) {
      fail_to_fit(images, options, region);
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
    Pairs pairs{whole.batch, cropped(images, 0, region), cropped(reference, margin, window)};
    ops::append_axis(pairs, count.rows, step.rows * images.row_stride,
                     step.rows * reference.row_stride);
    ops::append_axis(pairs, count.cols, step.cols * images.col_stride,
                     step.cols * reference.col_stride);
    return pairs;
  }
};

void write_centres(const Lattice& lattice, const Result& centres, const ops::Worker& worker) {
  const std::array<double, 6> matrix{static_cast<double>(lattice.step.cols), 0,        lattice.x, 0,
                                     static_cast<double>(lattice.step.rows), lattice.y};
  worker.run(GridProblem{{}, ops::matrices_input(view(matrix.data(), {2, 3})).item, centres});
}

void find_shifts(const Layout& layout, const TrackOptions& options, const Arrays& arrays,
                 const ops::Worker& worker) {
  const portable::Findings findings = ops::findings_of(arrays);
  const DType real = arrays.results[0].dtype;
  const portable::Cells cells{arrays.batch.count(), static_cast<int>(layout.count.rows),
                              static_cast<int>(layout.count.cols)};
  for_each_piece(
      ops::pairs_of(arrays), std::numeric_limits<std::int64_t>::max(), max_batch_axes - 2,
      [&](const Pairs& piece, std::int64_t first) {
        worker.run(LocateProblem{layout.windows_of(piece), findings.from(cells.index(first, 0, 0)),
                                 real, options.metric, options.refine});
      });
  if (options.validate) worker.run(FieldProblem{portable::MarkOutliers{cells, findings}, real});
  worker.run(FieldProblem{portable::DropFailures{cells, findings}, real});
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
    const auto [rows, cols] = layout.count;
    const ops::Output vectors = ops::compared({rows, cols, 2}, moved, fixed, context);
    constexpr std::string_view purpose = "for every image on every reference";
    ops::broadcast_batches({moved, fixed}, purpose);  // Its error comes before any allocation.

    // The centres have no batch, and are written where the images are.
    ops::Input one_image = moved;
    one_image.batch_axes = 0;
    Context in_place = context;
    in_place.device.reset();
    in_place.out.reset();
    const ops::Call centres({one_image}, {vectors}, in_place);
    const ops::Call call(
        {moved, fixed},
        {vectors, ops::compared({rows, cols}, moved, fixed, context), {{rows, cols}, DType::uint8}},
        context, purpose);
    call.home().run_together([&](const ops::Worker& home) {
      centres.solve(
          [&](const Arrays& arrays, const ops::Worker& worker) {
            write_centres(layout.lattice(), arrays.results[0], worker);
          },
          home);
      call.solve([&](const Arrays& arrays,
                     const ops::Worker& worker) { find_shifts(layout, options, arrays, worker); },
                 home);
    });
    return Field{centres.result(0), call.result(0), call.result(1), call.result(2),
                 layout.lattice()};
  });
}

}  // namespace tilewise
