// `track` with rigid windows: `locate` on views of the frames, and then the median test.
#include <algorithm>

#include "core/cutting.hpp"
#include "ops/deform/tracking.hpp"
#include "ops/motion/pairs.hpp"

namespace tilewise::ops {
namespace {

Size region_of(const Tracking& tracking) {
  const Size window = tracking.lattice.window;
  return {window.rows + 2 * tracking.rim.rows, window.cols + 2 * tracking.rim.cols};
}

// From pairs of images to pairs of a region and a window, in place.
Pairs windows_of(const Tracking& tracking, const Pairs& whole) {
  const Operand& images = whole.regions;
  const Operand& reference = whole.templates;
  const Size step = tracking.lattice.step;
  Pairs pairs{whole.batch, cropped(images, 0, region_of(tracking)),
              cropped(reference, tracking.margin, tracking.lattice.window)};
  append_axis(pairs, tracking.count.rows, step.rows * images.row_stride,
              step.rows * reference.row_stride);
  append_axis(pairs, tracking.count.cols, step.cols * images.col_stride,
              step.cols * reference.col_stride);
  return pairs;
}

// Regions that a guess moves, or that reach beyond the images, are copied, a few at a time.
void locate_in_copies(const Tracking& tracking, const LocateProblem& whole,
                      const portable::Cells& cells, const deform::Vector* guess,
                      const Worker& worker) {
  constexpr std::int64_t most_pixels = 1 << 21;
  const Size region = region_of(tracking);
  const std::int64_t pixels = region.rows * region.cols;
  const std::int64_t length =
      part_length(cells.count(), std::max<std::int64_t>(most_pixels / pixels, 1));
  const std::int64_t bytes = length * pixels * size_of(whole.real);
  const std::shared_ptr<void> regions = worker.scratch(bytes);
  const std::shared_ptr<void> templates = worker.scratch(bytes);
  for (std::int64_t first = 0; first < cells.count(); first += length) {
    const std::int64_t count = std::min<std::int64_t>(length, cells.count() - first);
    const auto cut = [&](const Operand& images, Size corner, Size size,
                         const deform::Vector* shifts, void* to) {
      const auto [cols, rows] = xy_of(size);
      worker.run(DeformProblem{deform::CutWindows{{count, rows, cols},
                                                  first,
                                                  cells,
                                                  xy_of(corner),
                                                  xy_of(tracking.lattice.step),
                                                  shifts,
                                                  frames_of(images),
                                                  to},
                               whole.real});
      return dense_images(to, whole.real, size, worker);
    };
    const Pairs copies{
        count > 1 ? Batch{1, {count}} : Batch{},
        cut(whole.pairs.regions,
            {tracking.margin.rows - tracking.rim.rows, tracking.margin.cols - tracking.rim.cols},
            region, guess, regions.get()),
        cut(whole.pairs.templates, tracking.margin, tracking.lattice.window, nullptr,
            templates.get())};
    worker.run(whole.part(copies, first));
  }
  if (guess != nullptr)
    worker.run(DeformProblem{deform::AddGuess{cells, guess, whole.findings}, whole.real});
}

}  // namespace

void track_in_one_pass(const Tracking& tracking, const TrackedItems& items, const Worker& worker) {
  const deform::Grid grid = grid_of(tracking.lattice, items.pairs.batch.count(), tracking.count);
  const portable::Findings& findings = items.results.findings;
  Copies copies(items, worker);
  LocateProblem problem{items.pairs,     findings,        items.real,
                        tracking.metric, tracking.refine, /*marks_weak=*/true};
  Pairs& pairs = problem.pairs;
  if (!is_read_in_place(tracking, items))
    pairs = {pairs.batch, copies.frames(pairs.regions), copies.frames(pairs.templates)};
  const deform::Vector* guess = copies.guess(tracking.guess_lattice, grid);
  if (guess != nullptr || tracking.rim != tracking.margin) {
    locate_in_copies(tracking, problem, grid.cells, guess, worker);
  } else {
    worker.run(problem.part(windows_of(tracking, pairs), 0));
  }
  if (tracking.validates)
    worker.run(FieldProblem{portable::MarkOutliers{grid.cells, findings}, items.real});
  worker.run(
      FieldProblem{portable::DropFailures{grid.cells, items.results, xy_of(tracking.lattice.step),
                                          xy_of(tracking.lattice.window)},
                   items.real});
}

}  // namespace tilewise::ops
