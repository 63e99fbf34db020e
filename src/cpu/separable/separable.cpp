// Correlation with a column and then a row. A strip of rows is summed down its columns into a
// buffer that stays in the first cache, and from there along its rows into the result.
#include "core/separable.hpp"

#include <algorithm>
#include <cstdint>

#include "core/choice.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/filter/sliding.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"
#include "cpu/simd/load.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/separable/separable.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/filter/strips-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t max_tile_rows = 64;
constexpr int run_vectors = 8;

template <class Real>
Tiling choose_tiling(const SeparableProblem& problem) {
  constexpr std::int64_t run = run_vectors * full_lanes<Real>;
  const Size result{problem.result.rows, problem.result.cols};
  const std::int64_t room = pitch<Real> - (problem.window.cols - 1);
  const std::int64_t cols =
      room < run ? room : round_up(part_length(result.cols, room / run * run), run);
  const std::int64_t rows = round_up(part_length(result.rows, max_tile_rows), strip_rows);
  return {.item = result, .tile = {std::min(result.rows, rows), std::min(result.cols, cols)}};
}

template <class Real>
double tile_cycles(const SeparableProblem& problem, const Size& tile) {
  const auto [mask_rows, mask_cols] = problem.window;
  const std::int64_t span = divide_up(tile.cols + mask_cols - 1, full_lanes<Real>);
  const std::int64_t vectors = divide_up(tile.cols, full_lanes<Real>);
  const std::int64_t rows = computed_rows(tile.rows);
  return static_cast<double>(300 + (tile.rows + mask_rows - 1) * (10 + 2 * span)) +
         static_cast<double>(rows * span) * (0.55 * static_cast<double>(mask_rows) + 2) +
         static_cast<double>(rows * vectors) * (0.7 * static_cast<double>(mask_cols) + 3);
}

// Adds the terms of `taps` weights, at most Taps, that are a vector apart. They meet the same
// vectors of pixels, so that each of these unaligned loads serves several sums.
template <int Taps, class Real>
HWY_INLINE void add_spaced_weights(Vector<Real> (&sums)[run_vectors], const Real* pixels,
                                   const Real* weights, std::int64_t taps, std::int64_t phases) {
  if constexpr (Taps > 1) {
    if (taps < Taps) return add_spaced_weights<Taps - 1>(sums, pixels, weights, taps, phases);
  }
#pragma GCC unroll 1
  for (std::int64_t phase = 0; phase < phases; ++phase) {
    Vector<Real> spaced[Taps];
#pragma GCC unroll 32
    for (int tap = 0; tap < Taps; ++tap) {
      spaced[tap] = hn::Set(hn::ScalableTag<Real>(), weights[phase + tap * full_lanes<Real>]);
    }
    slide<Metric::product, full_lanes<Real>>(sums, pixels + phase, spaced);
  }
}

// For a row of at least `run_vectors`. The last run overlaps the one before it.
template <class Real>
HWY_NOINLINE void sum_long_row(const Real* pixels, const Real* weights, std::int64_t count,
                               Real* out, std::int64_t cols, std::int64_t out_stride) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  constexpr std::int64_t run = run_vectors * lanes;
  constexpr auto element = std::int64_t{sizeof(Real)};
  const std::int64_t taps = count / lanes;
  const std::int64_t step = taps == 0 ? 1 : part_length(taps, std::int64_t{max_taps});
  for (std::int64_t next = 0; next < cols; next += run) {
    const std::int64_t x = std::min(next, cols - run);
    for (std::int64_t byte = 0; byte < run * element; byte += cache_line_bytes) {
      prefetch(out, (strip_rows * out_stride + x) * element + byte);
    }
    Vector<Real> sums[run_vectors];
#pragma GCC unroll 32
    for (Vector<Real>& sum : sums) sum = hn::Zero(d);
    for (std::int64_t tap = 0; tap < taps; tap += step) {
      add_spaced_weights<max_taps>(sums, pixels + x + tap * lanes, weights + tap * lanes,
                                   std::min(step, taps - tap), lanes);
    }
    add_spaced_weights<1>(sums, pixels + x + taps * lanes, weights + taps * lanes, 1,
                          count % lanes);
#pragma GCC unroll 32
    for (int i = 0; i < run_vectors; ++i) hn::StoreU(sums[i], d, out + x + i * lanes);
  }
}

// One thread's buffers.
template <class Real>
class TileFilter {
 public:
  TileFilter(const SeparableProblem& problem, const Tiling& tiling)
      : problem_(problem),
        buffer_rows_(round_up(tiling.tile.rows, strip_rows) + problem.window.rows - 1),
        pixels_(buffer_rows_ * pitch<Real>),
        sums_(strip_rows * pitch<Real>) {
    // Spare lanes and rows compute on these, and stale bytes could be slow denormals.
    const std::int64_t cols =
        std::max(tiling.tile.cols, full_lanes<Real>) + problem.window.cols - 1;
    for (std::int64_t y = 0; y < buffer_rows_; ++y) std::fill_n(&pixels_[y * pitch<Real>], cols, 0);
    for (int y = 0; y < strip_rows; ++y) std::fill_n(&sums_[y * pitch<Real>], cols, 0);
  }

  void filter(const TileCursor& cursor) {
    const auto [mask_rows, mask_cols] = problem_.window;
    const Operand& images = problem_.images;
    const Rect tile = cursor.rect();
    const std::int64_t image = problem_.batch.offset(images.batch_strides, cursor.item());
    const Real* column = static_cast<const Real*>(problem_.factors.data) +
                         problem_.batch.offset(problem_.factors.batch_strides, cursor.item());
    const std::int64_t stride = problem_.result.cols;
    Real* out = static_cast<Real*>(problem_.result.data) + cursor.first_pixel();
    const Rect read{tile.top - problem_.padding.top, tile.left - problem_.padding.left,
                    tile.rows + mask_rows - 1, tile.cols + mask_cols - 1};
    // Narrow tiles are loaded whole, since they fit in the cache and a call has its price.
    const bool is_wide = tile.cols >= run_vectors * full_lanes<Real>;

    for (std::int64_t y = 0, loaded = 0; y < tile.rows; y += strip_rows) {
      const std::int64_t rows = std::min<std::int64_t>(tile.rows - y, strip_rows);
      const std::int64_t needed = is_wide ? y + rows + mask_rows - 1 : read.rows;
      if (loaded < needed) {
        load_rect(images, image, {read.top + loaded, read.left, needed - loaded, read.cols},
                  problem_.extension, &pixels_[loaded * pitch<Real>], pitch<Real>);
        loaded = needed;
      }
      sum_tile<Real>(&pixels_[y * pitch<Real>], {column, mask_rows, 1},
                     {sums_.data(), rows, read.cols, pitch<Real>},
                     is_wide ? upcoming(image, read.top + loaded, read.left) : Upcoming{});
      if (problem_.refills) refill(read);
      if (is_wide) {
        for (std::int64_t i = 0; i < rows; ++i) {
          sum_long_row(&sums_[i * pitch<Real>], column + mask_rows, mask_cols,
                       out + (y + i) * stride, tile.cols, stride);
        }
      } else {
        sum_tile<Real>(sums_.data(), {column + mask_rows, 1, mask_cols},
                       {out + y * stride, rows, tile.cols, stride}, {});
      }
    }
  }

 private:
  [[nodiscard]] Upcoming upcoming(std::int64_t image, std::int64_t top, std::int64_t left) const {
    const Operand& images = problem_.images;
    if (images.col_stride != 1) return {};
    const std::int64_t element = size_of(images.dtype);
    return {images.data, (image + top * images.row_stride + left) * element,
            images.row_stride * element, element};
  }

  void refill(const Rect& read) {
    const std::int64_t begin = std::clamp<std::int64_t>(-read.left, 0, read.cols);
    const std::int64_t end = std::clamp(problem_.images.cols - read.left, begin, read.cols);
    for (int y = 0; y < strip_rows; ++y) {
      Real* row = &sums_[y * pitch<Real>];
      std::fill(row, row + begin, fill_as<Real>(problem_.extension));
      std::fill(row + end, row + read.cols, fill_as<Real>(problem_.extension));
    }
  }

  const SeparableProblem& problem_;
  std::int64_t buffer_rows_;
  Scratch<Real> pixels_;
  Scratch<Real> sums_;
};

template <class Real>
void filter_tiles(const SeparableProblem& problem, const Tiling& tiling, std::int64_t begin,
                  std::int64_t end) {
  TileFilter<Real> filter(problem, tiling);
  for (TileCursor cursor(tiling, begin); begin < end; ++begin, cursor.advance()) {
    filter.filter(cursor);
  }
}

template <class Real>
void filter(const SeparableProblem& problem) {
  const Tiling tiling = choose_tiling<Real>(problem);
  parallel_for(problem.batch.count() * tiling.per_item(),
               tile_cycles<Real>(problem, tiling.tile) * nanoseconds_a_cycle,
               [&](std::int64_t begin, std::int64_t end) {
                 filter_tiles<Real>(problem, tiling, begin, end);
               });
}

template <class Real>
double cycles(const SeparableProblem& problem) {
  const Tiling tiling = choose_tiling<Real>(problem);
  return static_cast<double>(problem.batch.count() * problem.result.item_size()) /
         static_cast<double>(tiling.tile_pixels()) * tile_cycles<Real>(problem, tiling.tile);
}

}  // namespace

double separable_cycles(const SeparableProblem& problem) {
  return problem.result.dtype == DType::float32 ? cycles<float>(problem) : cycles<double>(problem);
}

void run_separable(const SeparableProblem& problem) {
  problem.result.dtype == DType::float32 ? filter<float>(problem) : filter<double>(problem);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(separable_cycles);
HWY_EXPORT(run_separable);

SeparableTimes times_of(const SeparableProblem& problem) {
  if (problem.factors.cols > max_running_weights) return {.factored = never};
  return {.factored = TILEWISE_DISPATCH(separable_cycles)(problem) * nanoseconds_a_cycle,
          .multiplied = nanoseconds_to_correlate(multiplied(problem))};
}

void run(const SeparableProblem& problem) { TILEWISE_DISPATCH(run_separable)(problem); }

}  // namespace tilewise::cpu
#endif
