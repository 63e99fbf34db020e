// `align` works down a pyramid. One wide search on the coarsest level finds the start, and narrow
// ones on every level correct it. core/portable/alignment.hpp describes a pass.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <vector>

#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "ops/motion/pairs.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

using portable::Survey;

constexpr std::int64_t least_side = 32;
constexpr std::int64_t least_halved_side = 40;
constexpr int narrow_margin = 3;
constexpr int most_wide_windows = 8;  // Along an axis.
constexpr int most_narrow_windows = 24;
constexpr std::int64_t scratch_bytes = 64 << 20;

// A long and narrow image cannot be halved, so its wide regions are huge. They come a few at a
// time.
constexpr std::int64_t most_region_pixels = 1 << 20;

struct Pass {
  int level = 0;
  Survey survey;

  Pass(Size images, int pyramid_level, bool is_first, Model model) : level(pyramid_level) {
    const auto rows = static_cast<int>(images.rows >> level);
    const auto cols = static_cast<int>(images.cols >> level);
    const int side = std::clamp(std::min(rows, cols) / 4, 8, 32);
    // A narrow search must lie inside the image.
    const auto lay_out = [&](int length, int& count, int& first, int& step) {
      const int room = length - side - (is_first ? 0 : 2 * narrow_margin);
      count = std::min(room / (side / 2) + 1, is_first ? most_wide_windows : most_narrow_windows);
      step = room / (count - 1);
      first = (length - side - step * (count - 1)) / 2;
    };
    // A quarter of the image, and what a turn of 10° adds for most of the windows.
    const auto margin = [&](int along, int across) {
      if (!is_first) return narrow_margin;
      return std::min(along / 4 + 2 + (model == Model::translation ? 0 : across / 16), along);
    };
    survey.scale = 1.0 / (1 << level);
    survey.side = side;
    survey.margin = {margin(cols, rows), margin(rows, cols)};
    survey.is_first = is_first;
    lay_out(rows, survey.cells.rows, survey.first.y, survey.step.y);
    lay_out(cols, survey.cells.cols, survey.first.x, survey.step.x);
  }

  [[nodiscard]] std::int64_t windows() const { return survey.cells.rows * survey.cells.cols; }
  [[nodiscard]] Size region() const {
    return {survey.side + 2 * survey.margin.y, survey.side + 2 * survey.margin.x};
  }
  [[nodiscard]] std::int64_t region_pixels() const { return region().rows * region().cols; }

  // Of all items together. Several items share a piece only if all their regions fit.
  [[nodiscard]] std::int64_t windows_at_once(std::int64_t items) const {
    if (items > 1) return items * windows();
    return std::clamp<std::int64_t>(most_region_pixels / region_pixels(), 1, windows());
  }
};

std::vector<Pass> passes_for(Size images, Model model) {
  int top = 0;
  while (std::min(images.rows, images.cols) >> (top + 1) >= least_halved_side) ++top;
  std::vector<Pass> passes{Pass(images, top, true, model)};
  for (int level = top; level >= 0; --level) passes.emplace_back(images, level, false, model);
  passes.push_back(passes.back());  // The turn that the last one found straightens the regions.
  return passes;
}

// Aligns one piece of the batch, which has at most one axis.
class Aligner {
 public:
  Aligner(const Pairs& pairs, Model model, DType real, const ops::Worker& worker)
      : items_(pairs.batch.count()), model_(model), real_(real), worker_(worker), levels_{pairs} {}

  void run(const std::vector<Pass>& passes, void* result) {
    for (int level = 0; level < passes.front().level; ++level) {
      const Pairs finer = levels_.back();
      levels_.push_back({finer.batch, halved(finer.regions), halved(finer.templates)});
    }
    std::int64_t windows = 0;
    std::int64_t pixels = 0;
    for (const Pass& pass : passes) {
      windows = std::max(windows, items_ * pass.windows());
      pixels = std::max(pixels, pass.windows_at_once(items_) * pass.region_pixels());
    }
    regions_ = hold<std::byte>(pixels * size_of(real_));
    matrices_ = hold<double>(6 * windows);
    portable::Fit fit{.survey = {},
                      .findings = ops::findings_at(hold<double>(2 * windows), hold<double>(windows),
                                                   hold<std::byte>(windows), real_),
                      .model = static_cast<int>(model_),
                      .votes = hold<portable::Vote>(windows)};
    auto* const motions = hold<portable::Motion>(items_);

    for (const Pass& pass : passes) {
      fit.survey = pass.survey;
      fit.survey.cells.items = items_;
      fit.survey.motions = motions;
      if (&pass == &passes.back()) fit.result = result;
      worker_.run(
          FieldProblem{portable::PlaceRegions{fit.survey.cells, fit.survey, matrices_}, real_});
      locate_windows(pass, fit.findings);
      worker_.run(FitProblem{fit, real_});
    }
  }

 private:
  template <class T>
  T* hold(std::int64_t count) {
    memory_.push_back(worker_.scratch(count * static_cast<std::int64_t>(sizeof(T))));
    return static_cast<T*>(memory_.back().get());
  }

  [[nodiscard]] Operand dense(const void* data, DType dtype, Size size) const {
    return {.data = data,
            .dtype = dtype,
            .on_host = worker_.queue == nullptr,
            .rows = size.rows,
            .cols = size.cols,
            .plane_stride = size.rows * size.cols,
            .row_stride = size.cols};
  }

  // An image that all items share is halved once.
  Operand halved(const Operand& images) {
    const bool is_shared = images.batch_strides[0] == 0;
    const Batch batch = is_shared ? Batch{} : levels_.front().batch;
    Result half{.dtype = real_, .rows = images.rows / 2, .cols = images.cols / 2};
    half.data = hold<std::byte>(batch.count() * half.item_size() * size_of(real_));
    worker_.run(HalveProblem{batch, images, half});
    Operand operand = dense(half.data, real_, {half.rows, half.cols});
    operand.batch_strides[0] = is_shared ? 0 : half.item_size();
    return operand;
  }

  // NaN beyond the edge disqualifies a narrow search. Every wide one reaches beyond it.
  void cut_regions(const Pass& pass, std::int64_t first, std::int64_t count) const {
    const Survey& survey = pass.survey;
    Pairs pairs = levels_[pass.level];
    pairs.templates = dense(matrices_ + 6 * first, DType::float64, {2, 3});
    if (items_ > 1) pairs.templates.batch_strides[0] = 6 * pass.windows();
    ops::append_axis(pairs, count / items_, 0, 6);
    const bool is_whole = survey.is_first || model_ == Model::translation;
    worker_.run(WarpProblem{
        .batch = pairs.batch,
        .images = pairs.regions,
        .matrices = pairs.templates,
        .result = {regions_, real_, pass.region().rows, pass.region().cols},
        .invert = false,
        .interpolation = is_whole ? Interpolation::nearest : Interpolation::cubic,
        .extension = {survey.is_first ? Boundary::nearest : Boundary::constant, std::nan("")}});
  }

  void locate_windows(const Pass& pass, const portable::Findings& findings) const {
    const Survey& survey = pass.survey;
    const Operand& reference = levels_[pass.level].templates;
    Pairs pairs{levels_.front().batch, dense(regions_, real_, pass.region()),
                cropped(reference, {survey.first.y, survey.first.x}, survey.side)};
    if (items_ > 1) pairs.regions.batch_strides[0] = pass.windows() * pass.region_pixels();
    ops::append_axis(pairs, survey.cells.rows, survey.cells.cols * pass.region_pixels(),
                     survey.step.y * reference.row_stride);
    ops::append_axis(pairs, survey.cells.cols, pass.region_pixels(),
                     survey.step.x * reference.col_stride);
    const bool is_finest = pass.level == 0 && !survey.is_first;
    const LocateProblem all{pairs, findings, real_, Metric::zncc,
                            is_finest ? Refine::gradient : Refine::quadratic};
    for_each_piece(pairs, pass.windows_at_once(items_), max_batch_axes,
                   [&](Pairs piece, std::int64_t first) {
                     cut_regions(pass, first, piece.batch.count());
                     piece.regions.data = regions_;
                     worker_.run(all.part(piece, first));
                   });
  }

  std::int64_t items_;
  Model model_;
  DType real_;
  ops::Worker worker_;
  std::vector<Pairs> levels_;
  std::vector<std::shared_ptr<void>> memory_;
  void* regions_ = nullptr;
  double* matrices_ = nullptr;
};

}  // namespace

Array align(const ConstView& images, const ConstView& reference, Model model,
            const Context& context) {
  return named("align", [&] {
    const ops::Input moved = ops::image_input("images", images);
    const ops::Input fixed = ops::image_input("reference", reference);
    ops::check_same_size(moved, fixed);
    if (std::min(moved.item.rows, moved.item.cols) < least_side) {
      fail_value(
          "images has shape {}; each side must be at least {}, so for these use locate, with the "
          "middle of the reference as its template",
          describe(images.shape), least_side);
    }
    const ops::Call call({moved, fixed}, {ops::compared({2, 3}, moved, fixed, context)}, context,
                         "for every image on every reference");

    const std::vector<Pass> passes = passes_for({moved.item.rows, moved.item.cols}, model);
    const std::int64_t item_pixels =
        moved.item.pixels() + std::max(passes.front().windows() * passes.front().region_pixels(),
                                       passes.back().windows() * passes.back().region_pixels());
    return call.solve([&](const Arrays& arrays, const ops::Worker& worker) {
      const DType real = arrays.results[0].dtype;
      for_each_piece(ops::pairs_of(arrays), scratch_bytes / (item_pixels * size_of(real)), 1,
                     [&](const Pairs& piece, std::int64_t first) {
                       Aligner(piece, model, real, worker)
                           .run(passes, from_item(arrays.results[0], first).data);
                     });
    });
  });
}

}  // namespace tilewise
