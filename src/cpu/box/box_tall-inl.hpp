// Box sums whose cost and memory do not depend on the window's height. Included once for each
// target.
//
// Here the columns are summed first, so that the dearer sums along the rows are formed once for
// each row of the result. Those rows come in groups of about 16, whose windows share a core. The
// cores are found first, from the totals of blocks of that many rows. A row's column sums are then
// its group's core, a few rows above the core and a few below it, so threads can take any group.
#if defined(TILEWISE_CPU_BOX_TALL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_BOX_TALL_INL
#undef TILEWISE_CPU_BOX_TALL_INL
#else
#define TILEWISE_CPU_BOX_TALL_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "cpu/box/box_rows-inl.hpp"
#include "cpu/simd/writer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// How a problem is cut. The core of group g is the blocks g + 1 to g + core_blocks.
struct TallPlan {
  TallPlan(const BoxProblem& whole, std::int64_t strip_cols)
      : problem(whole),
        pixels(whole),
        max_cols(strip_cols),
        width(std::min(strip_cols + whole.window.cols - 1, whole.images.cols)),
        block_rows(block_rows_of(whole)),
        groups(divide_up(whole.result.rows, block_rows)),
        core_blocks(whole.window.rows / block_rows - 1) {
    pixels.window.cols = 1;
    pixels.padding.left = 0;
  }

  // Every group reads again the rows of a window that fill no block, so those should be few.
  static std::int64_t block_rows_of(const BoxProblem& problem) {
    const std::int64_t height = problem.window.rows;
    std::int64_t best = std::min<std::int64_t>({height, problem.result.rows, 24});
    for (std::int64_t rows = best - 1; rows >= 12; --rows) {
      if (height % rows < height % best) best = rows;
    }
    return best;
  }

  // Of the extended image.
  [[nodiscard]] std::int64_t first_row(std::int64_t block) const {
    return block * block_rows - problem.padding.top;
  }

  // If so, a strip sums each of the image's columns once, and extends the sums.
  [[nodiscard]] bool takes_whole_rows() const { return width == problem.images.cols; }

  // The first column that is summed for the strip whose first output is in column `left`.
  [[nodiscard]] std::int64_t first_col(std::int64_t left) const {
    return takes_whole_rows() ? 0 : left - problem.padding.left;
  }

  const BoxProblem& problem;
  BoxProblem pixels;  // Its sums along the rows are the pixels themselves.
  std::int64_t max_cols;
  std::int64_t width;  // How many columns a strip sums.
  std::int64_t block_rows;
  std::int64_t groups;
  std::int64_t core_blocks;
};

// to = a + b, in whole vectors, while the next row of `source` is fetched.
template <class T>
HWY_INLINE void add_rows(const T* a, const T* b, T* to, std::int64_t cols, Upcoming upcoming) {
  const hn::ScalableTag<T> d;
  for (std::int64_t x = 0; x < cols; x += full_lanes<T>) {
    upcoming.fetch(x);
    hn::Store(hn::Add(hn::LoadU(d, a + x), hn::LoadU(d, b + x)), d, to + x);
  }
}

// Finds the cores of some columns, as suffix sums plus prefix sums of the blocks' totals.
template <class T>
class Cores {
 public:
  // `cols` is a multiple of the lanes.
  Cores(const TallPlan& plan, std::int64_t cols)
      : plan_(plan),
        cols_(cols),
        pixels_(plan.pixels, std::min(cols, plan.width)),
        sum_(cols),
        excess_(cols),
        term_(cols) {}

  // A total that joins a prefix waits in `cores` to join a suffix of the next run.
  void find(std::int64_t item, std::int64_t first_col, T* cores, std::int64_t pitch) {
    pixels_.select(item, first_col);
    const std::int64_t length = plan_.core_blocks;
    const auto core = [&](std::int64_t group) { return cores + group * pitch; };
    for (std::int64_t first = 0; first < plan_.groups; first += length) {
      const std::int64_t last = std::min(first + length, plan_.groups) - 1;
      clear();
      add_range(plan_.first_row(last + 1), (length - (last - first)) * plan_.block_rows);
      std::copy_n(sum_.data(), cols_, core(last));
      for (std::int64_t group = last - 1; group >= first; --group) {
        add(first > 0 ? core(group) : total(plan_.first_row(group + 1), plan_.block_rows));
        std::copy_n(sum_.data(), cols_, core(group));
      }
      clear();
      for (std::int64_t group = first + 1; group <= last; ++group) {
        add(total(plan_.first_row(group + length), plan_.block_rows));
        const std::int64_t next = group + length - 1;
        if (next < plan_.groups) std::copy_n(term_.data(), cols_, core(next));
        add_rows(core(group), sum_.data(), core(group), cols_, pixels_.upcoming());
      }
    }
  }

 private:
  static constexpr std::int64_t max_plain_rows = 32;

  void clear() const {
    std::fill_n(sum_.data(), cols_, T{0});
    std::fill_n(excess_.data(), cols_, T{0});
  }

  T* total(std::int64_t first, std::int64_t count) {
    stop_if_interrupted();
    std::copy_n(pixels_.row(first), cols_, term_.data());
    for (std::int64_t y = first + 1; y < first + count; ++y) {
      const T* row = pixels_.row(y);
      add_rows(row, term_.data(), term_.data(), cols_, pixels_.upcoming());
    }
    return term_.data();
  }

  void add(const T* row) const {
    const hn::ScalableTag<T> d;
    T* sums = sum_.data();
    T* excesses = excess_.data();
    for (std::int64_t x = 0, end = cols_; x < end; x += full_lanes<T>) {
      auto sum = hn::Load(d, sums + x);
      auto excess = hn::Load(d, excesses + x);
      add_compensated(hn::Load(d, row + x), sum, excess);
      hn::Store(sum, d, sums + x);
      hn::Store(excess, d, excesses + x);
    }
  }

  void add_range(std::int64_t first, std::int64_t count) {
    const BoxProblem& problem = plan_.problem;
    for (const Span& span : Spans(first, count, problem.images.rows, problem.extension.boundary)) {
      for (std::int64_t done = 0; done < span.count; done += max_plain_rows) {
        T* term = total(span.first + done, std::min(max_plain_rows, span.count - done));
        if (span.times > 1) {
          std::transform(term, term + cols_, term,
                         [&](T sum) { return multiplied(sum, span.times); });
        }
        add(term);
      }
    }
  }

  const TallPlan& plan_;
  std::int64_t cols_;
  RowSums<T> pixels_;
  Scratch<T> sum_;
  Scratch<T> excess_;
  Scratch<T> term_;
};

// Completes groups of one strip.
template <class T>
class Groups {
 public:
  explicit Groups(const TallPlan& plan)
      : plan_(plan),
        pitch_(round_up(plan.width + 1, lanes) + lanes),
        block_(plan.block_rows * pitch_),
        prefix_(pitch_),
        zeros_(pitch_),
        column_sums_(problem_of_column_sums()),
        above_(plan.pixels, plan.width),
        below_(plan.pixels, plan.width),
        rows_(column_sums_, plan.max_cols),
        writer_(plan.problem.batch, plan.problem.result, plan.max_cols) {
    std::fill_n(zeros_.data(), pitch_, T{0});
  }

  void select(const TileCursor& strip) {
    strip_ = strip.rect();
    first_output_ = strip.first_pixel();
    above_.select(strip.item(), plan_.first_col(strip_.left));
    below_.select(strip.item(), plan_.first_col(strip_.left));
  }

  // `core` is null if the windows share no block.
  void sum(std::int64_t group, const T* core) {
    const BoxProblem& problem = plan_.problem;
    const std::int64_t top = group * plan_.block_rows;
    const std::int64_t count = std::min(plan_.block_rows, problem.result.rows - top);
    sum_columns(group, count, core != nullptr ? core : zeros_.data());

    const hn::ScalableTag<T> d;
    const Finish<T> finish(problem);
    const std::int64_t cols = strip_.cols;
    rows_.select(0, plan_.takes_whole_rows() ? strip_.left : 0);
    for (std::int64_t y = 0; y < count; ++y) {
      const T* sums = rows_.row(y);
      T* out = writer_.run(first_output_ + (top + y) * problem.result.cols, cols);
      for (std::int64_t x = 0; x < cols; x += lanes) {
        store_at_most(finish(hn::LoadU(d, sums + x)), d, out + x, cols - x);
      }
    }
  }

 private:
  static constexpr std::int64_t lanes = full_lanes<T>;

  [[nodiscard]] T* line(std::int64_t y) const { return &block_[y * pitch_ + lanes]; }

  // A column of the fill may have a sum that no double holds. So one stands at either end of the
  // lines, and those continue with their ends.
  [[nodiscard]] bool has_fill_at_ends() const {
    return plan_.takes_whole_rows() && plan_.problem.extension.boundary == Boundary::constant;
  }

  [[nodiscard]] BoxProblem problem_of_column_sums() const {
    const BoxProblem& problem = plan_.problem;
    const int end = has_fill_at_ends() ? 1 : 0;
    return {.batch = {},
            .images = {.data = line(0) - end,
                       .dtype = dtype_of<T>(),
                       .rows = plan_.block_rows,
                       .cols = plan_.width + 2 * end,
                       .row_stride = pitch_},
            .result = {},
            .window = {1, problem.window.cols},
            .padding = {.left = plan_.takes_whole_rows() ? problem.padding.left - end : 0},
            .extension = {has_fill_at_ends() ? Boundary::nearest : problem.extension.boundary}};
  }

  void sum_columns(std::int64_t group, std::int64_t count, const T* core) {
    const BoxProblem& problem = plan_.problem;
    const std::int64_t width = plan_.width;
    const std::int64_t top = plan_.first_row(group);
    const T* suffix = core;
    for (std::int64_t y = plan_.block_rows - 1; y >= 0; suffix = line(y--)) {
      const T* row = above_.row(top + y);
      add_rows(row, suffix, line(y), width, above_.preceding());
    }
    const T* prefix = zeros_.data();
    std::int64_t next = plan_.first_row(group + plan_.core_blocks + 1);
    for (std::int64_t y = 0; y < count; ++y) {
      for (; next < top + y + problem.window.rows; ++next, prefix = prefix_.data()) {
        const T* row = below_.row(next);
        add_rows(row, prefix, prefix_.data(), width, below_.upcoming());
      }
      add_rows(line(y), prefix, line(y), width, below_.upcoming());
    }
    if (!has_fill_at_ends()) return;
    const T fill = multiplied(fill_as<T>(problem.extension), problem.window.rows);
    for (std::int64_t y = 0; y < plan_.block_rows; ++y) line(y)[-1] = line(y)[width] = fill;
  }

  const TallPlan& plan_;
  Rect strip_;
  std::int64_t first_output_ = 0;
  std::int64_t pitch_;
  Scratch<T> block_;
  Scratch<T> prefix_;
  Scratch<T> zeros_;
  BoxProblem column_sums_;
  RowSums<T> above_;
  RowSums<T> below_;
  RowSums<T> rows_;
  Writer<T> writer_;
};

// The cores of one strip at a time, which are found in chunks of columns.
template <class T>
class StripCores {
 public:
  StripCores(const TallPlan& plan, int threads)
      : plan_(plan),
        chunk_(chunk_cols(plan.width, threads)),
        pitch_(round_up(plan.width, chunk_)),
        cores_(plan.core_blocks > 0 ? plan.groups * pitch_ : 1) {}

  [[nodiscard]] std::int64_t chunks() const { return plan_.core_blocks > 0 ? pitch_ / chunk_ : 0; }
  [[nodiscard]] std::int64_t cols() const { return chunk_; }

  void find(Cores<T>& finder, const TileCursor& strip, std::int64_t begin, std::int64_t end) const {
    for (std::int64_t x = begin * chunk_; x < end * chunk_; x += chunk_) {
      finder.find(strip.item(), plan_.first_col(strip.rect().left) + x, &cores_[x], pitch_);
    }
  }

  void complete(Groups<T>& groups, const TileCursor& strip, std::int64_t begin,
                std::int64_t end) const {
    groups.select(strip);
    for (; begin < end; ++begin)
      groups.sum(begin, chunks() > 0 ? &cores_[begin * pitch_] : nullptr);
  }

 private:
  static std::int64_t chunk_cols(std::int64_t width, int threads) {
    const auto most =
        std::clamp<std::int64_t>(divide_up(width, threads), 512 / sizeof(T), 8192 / sizeof(T));
    return round_up(part_length(width, most), full_lanes<T>);
  }

  const TallPlan& plan_;
  std::int64_t chunk_;
  std::int64_t pitch_;
  Scratch<T> cores_;
};

// All threads work on one strip.
template <class T>
void share_tall_strip(const TallPlan& plan, const TileCursor& strip) {
  const StripCores<T> cores(plan, thread_count());
  const auto find = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    Cores<T> finder(plan, cores.cols());
    cores.find(finder, strip, begin, end);
  };
  const auto complete = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    Groups<T> groups(plan);
    cores.complete(groups, strip, begin, end);
  };
  const std::int64_t rows = plan.problem.result.rows + plan.problem.images.rows;
  if (cores.chunks() > 0)
    parallel_for(cores.chunks(), row_nanoseconds(cores.cols()) * rows / 4, find);
  parallel_for(plan.groups, 2 * row_nanoseconds(plan.width + plan.max_cols) * plan.block_rows,
               complete);
}

template <class T>
void sum_tall_boxes(const BoxProblem& problem, std::int64_t strip_cols) {
  const TallPlan plan(problem, strip_cols);
  const Tiling tiling{.item = {problem.result.rows, problem.result.cols},
                      .tile = {problem.result.rows, strip_cols}};
  const std::int64_t strips = problem.batch.count() * tiling.per_item();
  const std::int64_t rows = problem.result.rows + problem.images.rows;
  if (strips < 4 * std::int64_t{thread_count()} && rows / plan.block_rows > strips) {
    for (std::int64_t i = 0; i < strips; ++i) share_tall_strip<T>(plan, TileCursor(tiling, i));
    return;
  }
  const auto sum_strips = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    const StripCores<T> cores(plan, 1);
    Cores<T> finder(plan, cores.cols());
    Groups<T> groups(plan);
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      cores.find(finder, at, 0, cores.chunks());
      cores.complete(groups, at, 0, plan.groups);
    }
  };
  parallel_for(strips, row_nanoseconds(plan.width + strip_cols) * rows, sum_strips);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
