// `track` with windows that deform. The frames become scenes (core/portable/deform/scene.hpp and
// stop.hpp) and a pyramid. From its coarsest level on, each starts from a search (search.hpp) and
// takes a few passes (pass.hpp). The full size ends with narrow windows, and then its last sums
// give the field of the wide ones too, for a verdict (verdict.hpp).
#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "core/cutting.hpp"
#include "ops/deform/levels.hpp"
#include "ops/deform/tracking.hpp"
#include "ops/motion/pairs.hpp"

namespace tilewise::ops {
namespace {

using deform::Estimate;
using deform::Vector;
using deform::Window;
using portable::Xy;

// Sigmas, as shares of the caller's window.
constexpr float wide_sigma = 0.45F;
constexpr float middling_sigma = 0.3F;
constexpr float narrow_sigma = 0.17F;
constexpr int narrow_passes = 2;

// In cells. The coarse levels have one window, however small the caller's is.
constexpr float least_sigma = 0.6F;
constexpr float coarse_sigma = 1.3F;
constexpr float choosing_sigma = 1;

// With the spline's own blur, these taps are flat but for the finest detail, which it would move
// too little: flatter ones double the error on solar granulation. The coarse levels do without.
constexpr std::array<float, 5> sharpening{-7.0F / 64, 1.0F / 4, 23.0F / 32, 1.0F / 4, -7.0F / 64};
constexpr int sharpening_reach = 2;

// Hands out the parts of one allocation, or with no memory only counts its bytes.
class Arena {
 public:
  explicit Arena(void* memory = nullptr) : memory_(static_cast<std::byte*>(memory)) {}

  template <class T>
  T* take(std::int64_t count) {
    constexpr std::int64_t alignment = 256;
    const std::int64_t start =
        std::exchange(bytes_, bytes_ + round_up(count * std::int64_t{sizeof(T)}, alignment));
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + start) : nullptr;
  }

  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  std::int64_t bytes_ = 0;
};

struct Memory {
  deform::Gauge* gauges = nullptr;
  std::vector<deform::Scenes> scenes;  // Of each level.
  float* filtered = nullptr;           // A level's bands, and in the end the full size's splines.
  deform::Shade* shades = nullptr;
  portable::Findings findings;
  std::array<Estimate*, 2> estimates{};  // The latest, and the level above's or the wide windows'.
  std::array<Vector*, 2> variances{};
  Vector* predictors = nullptr;
  deform::Slopes* slopes = nullptr;
  deform::CellSums* sums = nullptr;
  deform::Weights* weights = nullptr;
  deform::Measurement* measurements = nullptr;
  deform::Verdict* verdicts = nullptr;

  Memory(const std::vector<Level>& levels, Arena& arena) {
    const std::int64_t items = levels[0].grid.cells.items;
    std::int64_t cells = 0;
    std::int64_t nodes = 0;
    std::int64_t pixels = 0;
    for (const Level& level : levels) {
      cells = std::max<std::int64_t>(cells, level.grid.cells.count());
      nodes = std::max<std::int64_t>(nodes, level.nodes.cells.count());
      pixels = std::max(pixels, 2 * items * level.padded().rows * level.padded().cols);
      scenes.push_back({arena.take<float>(2 * items * level.pixels()), items, level.size});
    }
    // SumCells reads a little beyond the scenes and the splines, so neither may come last.
    gauges = arena.take<deform::Gauge>(2 * items);
    filtered = arena.take<float>(pixels);
    shades = arena.take<deform::Shade>(items * levels[0].pixels() /
                                       (deform::Shade::side * deform::Shade::side));
    findings = {arena.take<Vector>(nodes), arena.take<float>(nodes),
                arena.take<unsigned char>(nodes), sizeof(float)};
    estimates = {arena.take<Estimate>(cells), arena.take<Estimate>(cells)};
    variances = {arena.take<Vector>(cells), arena.take<Vector>(cells)};
    predictors = arena.take<Vector>(2 * cells);
    slopes = arena.take<deform::Slopes>(cells);
    sums = arena.take<deform::CellSums>(2 * cells);
    weights = arena.take<deform::Weights>(cells);
    measurements = arena.take<deform::Measurement>(cells);
    verdicts = arena.take<deform::Verdict>(cells);
  }
};

class Deformer {
 public:
  Deformer(const Tracking& tracking, const TrackedItems& items, const std::vector<Level>& levels,
           Memory memory, const Worker& worker)
      : tracking_(tracking),
        items_(items),
        levels_(levels),
        memory_(std::move(memory)),
        worker_(worker),
        count_(items.pairs.batch.count()),
        is_free_{tracking.search.cols > 0 ? 1 : 0, tracking.search.rows > 0 ? 1 : 0} {}

  void run() {
    reveal();
    Copies copies(items_, worker_);
    base_ = {levels_[0].grid, copies.guess(tracking_.guess_lattice, levels_[0].grid)};
    for (int index = static_cast<int>(levels_.size()) - 1; index >= 0; --index) {
      start_level(index);
      const Window own =
          index > 0 ? Window::of({coarse_sigma, coarse_sigma}) : window(middling_sigma);
      for (int i = 0; i < levels_[index].passes; ++i) pass(index, own, index > 0 ? 1.6F : 1.3F);
    }
    for (int i = 0; i < narrow_passes; ++i) pass(0, window(narrow_sigma), 1.5F);
    widen();
    report();
  }

 private:
  template <class Step>
  void take(const Step& step, DType real = DType::float32) const {
    worker_.run(DeformProblem{step, real});
  }

  [[nodiscard]] Window window(float share) const {
    const Size size = tracking_.lattice.window;
    const auto sigma = [&](std::int64_t side, int cell) {
      return std::max(share * static_cast<float>(side) / static_cast<float>(cell), least_sigma);
    };
    return Window::of({sigma(size.cols, levels_[0].cell.x), sigma(size.rows, levels_[0].cell.y)});
  }

  void reveal() const {
    Copies copies(items_, worker_);
    const deform::Sources sources{frames_of(copies.frames(items_.pairs.templates)),
                                  frames_of(copies.frames(items_.pairs.regions)), count_,
                                  memory_.gauges};
    const deform::Scenes& full = memory_.scenes[0];
    take(deform::TakeGauge{{2 * count_, 1, 1}, sources}, items_.real);
    take(deform::Reveal{{2 * count_, full.size.y, full.size.x}, sources, full.pixels}, items_.real);

    const portable::Cells blocks{count_, full.size.y / deform::Shade::side,
                                 full.size.x / deform::Shade::side};
    take(deform::MeasureShades{blocks, full, memory_.shades});
    take(deform::RemoveStop{blocks, full, memory_.shades, memory_.gauges});
    for (std::size_t index = 1; index < levels_.size(); ++index) {
      const deform::Scenes& own = memory_.scenes[index];
      take(deform::Halve{
          {2 * count_, own.size.y, own.size.x}, memory_.scenes[index - 1], own.pixels});
    }
  }

  void sharpen() const {
    std::array<float, 2 * sharpening.size()> factors{};
    std::ranges::copy(sharpening, std::ranges::copy(sharpening, factors.begin()).out);
    constexpr std::int64_t count = factors.size();
    const Size size = tracking_.size;
    worker_.run(SeparableProblem{
        Batch{1, {2 * count_}},
        dense_images(memory_.scenes[0].pixels, DType::float32, size, worker_),
        {.data = factors.data(), .cols = count, .plane_stride = count, .row_stride = count},
        {memory_.filtered, DType::float32, size.rows, size.cols},
        count / 2,
        {sharpening_reach, sharpening_reach},
        {Boundary::reflect}});
  }

  void sum_cells(int index, std::int64_t fields) const {
    const Level& level = levels_[index];
    portable::Cells cells = level.grid.cells;
    cells.items *= fields;
    deform::Scenes splines = memory_.scenes[index];
    if (index == 0) splines.pixels = memory_.filtered;
    take(deform::SumCells{cells, level.cell, splines, index == 0 ? sharpening_reach : 0,
                          memory_.predictors, memory_.sums});
  }

  void search(int index) const {
    const Level& level = levels_[index];
    const Size padded = level.padded();
    take(deform::CutBands{{2 * count_, xy_of(padded).y, xy_of(padded).x},
                          level.border,
                          memory_.scenes[index],
                          static_cast<float>(level.scale),
                          base_,
                          memory_.filtered});
    const Operand references = dense_images(memory_.filtered, DType::float32, padded, worker_);
    Operand images = references;
    advance(images, count_ * images.pixels());
    const auto [left, top] = level.first_node;
    Pairs pairs{{},
                cropped(images, {top, left},
                        {search_side + 2 * level.border.y, search_side + 2 * level.border.x}),
                cropped(references, {top + level.border.y, left + level.border.x}, search_side)};
    const auto add_axis = [&](std::int64_t extent, std::int64_t stride) {
      append_axis(pairs, extent, stride, stride);
    };
    add_axis(count_, images.pixels());
    add_axis(level.nodes.cells.rows, level.node_step * padded.cols);
    add_axis(level.nodes.cells.cols, level.node_step);
    worker_.run(LocateProblem{pairs, memory_.findings, DType::float32, tracking_.metric,
                              Refine::quadratic});
  }

  void start_level(int index) {
    const Level& level = levels_[index];
    const bool is_top = index + 1 == std::ssize(levels_);
    const auto scale = static_cast<float>(level.scale);
    if (level.is_searched()) search(index);
    if (index == 0) sharpen();
    std::swap(memory_.estimates[0], memory_.estimates[1]);
    take(deform::Seed{level.grid.cells, level.grid, scale, base_,
                      levels_[is_top ? index : index + 1].grid,
                      is_top ? nullptr : memory_.estimates[1], level.nodes,
                      level.is_searched() ? memory_.findings : portable::Findings{},
                      memory_.predictors, memory_.estimates[0]});
    if (!level.is_searched()) return;
    sum_cells(index, 2);
    take(deform::Choose{level.grid.cells, Window::of({choosing_sigma, choosing_sigma}), level.cell,
                        level.grid, scale, base_, is_top, memory_.sums, memory_.predictors,
                        memory_.estimates[0]});
  }

  void pass(int index, const Window& own, float stride) const {
    const Level& level = levels_[index];
    const portable::Cells& cells = level.grid.cells;
    take(deform::Smooth{cells, own, level.cell, memory_.estimates[0], memory_.predictors,
                        memory_.slopes});
    sum_cells(index, 1);
    take(deform::Weigh{cells, index > 0 ? own : window(wide_sigma), memory_.sums, memory_.weights});
    take(deform::Solve{cells, own, level.cell, is_free_, stride, index > 0, memory_.sums,
                       memory_.weights, memory_.predictors, memory_.slopes, memory_.estimates[0],
                       memory_.variances[0]});
  }

  // A pass with wide windows, which reads no pixel. Its predictor must forget the narrow ones'
  // noise.
  void widen() const {
    const Level& level = levels_[0];
    const portable::Cells& cells = level.grid.cells;
    Vector* const predictor = memory_.predictors + cells.count();
    take(deform::Smooth{cells, window(1.6F * wide_sigma), level.cell, memory_.estimates[0],
                        predictor, memory_.slopes});
    take(deform::Solve{cells, window(wide_sigma), level.cell, is_free_, 1, false, memory_.sums,
                       memory_.weights, predictor, memory_.slopes, memory_.estimates[1],
                       memory_.variances[1], memory_.predictors});
  }

  void report() const {
    const Level& level = levels_[0];
    const portable::Cells& cells = level.grid.cells;
    take(deform::Blend{cells, window(2 * wide_sigma), memory_.estimates[1], memory_.variances[1],
                       memory_.estimates[0], memory_.variances[0], memory_.measurements});
    take(deform::Judge{cells, window(wide_sigma), is_free_, tracking_.validates, memory_.sums,
                       memory_.weights, memory_.measurements, memory_.verdicts});
    const deform::Grid lattice = grid_of(tracking_.lattice, count_, tracking_.count);
    const Xy<int> search = xy_of(tracking_.search);
    take(deform::Report{lattice.cells, lattice, level.grid, memory_.scenes[0], base_,
                        deform::vector_of(search.x, search.y), memory_.measurements,
                        memory_.verdicts, items_.results},
         items_.real);
  }

  const Tracking& tracking_;
  const TrackedItems& items_;
  const std::vector<Level>& levels_;
  Memory memory_;
  const Worker& worker_;
  std::int64_t count_;
  Xy<int> is_free_;
  deform::Base base_;
};

}  // namespace

void track_by_deformation(const Tracking& tracking, const TrackedItems& items,
                          const Worker& worker) {
  const std::vector<Level> levels = plan_levels(tracking, items.pairs.batch.count());
  Arena sizes;
  const Memory counted(levels, sizes);
  const std::shared_ptr<void> block = worker.scratch(sizes.bytes());
  Arena arena(block.get());
  Deformer(tracking, items, levels, Memory(levels, arena), worker).run();
}

}  // namespace tilewise::ops
