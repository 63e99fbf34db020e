// Box sums and means. A thread takes a band of a strip of columns, with lanes along the row, and
// reads it once. No pixel is ever subtracted, so a NaN or a huge value stays in its own windows;
// integers take the same path, in wrapping arithmetic, unless box_running-inl.hpp suits them.
//
// Along the row (box_rows-inl.hpp), each pass in the first-level cache adds about four shifted
// copies of the last. Wide windows start from sums of every 16th pixel, which fall into lanes and
// so cost the same at any length.
//
// Down the columns, rows fall into blocks of the window's height. A window is the end of one block
// and the start of the next, so it is a suffix sum plus a prefix sum: three additions at any
// height. Blocks start at fixed rows, so the bands that the threads get change no bit. A tall
// window would need too much memory that way, and leave too few bands: see box_tall-inl.hpp.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/cutting.hpp"
#include "core/parallel.hpp"
#include "core/portable/boundary.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/box/box.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/box/box_rows-inl.hpp"
#include "cpu/box/box_running-inl.hpp"
#include "cpu/box/box_tall-inl.hpp"
#include "cpu/simd/writer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// Leaves 120 roundings of the 264 that a long sum may cost to the passes along the row.
constexpr std::int64_t max_plain_height = 144;
constexpr std::int64_t max_block_bytes = std::int64_t{2} << 20;
constexpr std::int64_t strip_bytes = 4096;

// Sums a band, for windows of up to max_plain_height rows.
template <class T>
class PlainColumns {
 public:
  PlainColumns(const BoxProblem& problem, std::int64_t max_cols)
      : problem_(problem),
        pitch_(round_up(max_cols, lanes)),
        block_((problem.window.rows + 1) * pitch_),
        writer_(problem.batch, problem.result, max_cols) {
    std::fill_n(&block_[problem.window.rows * pitch_], pitch_, T{0});
  }

  // Row 0 of the block is the prefix sum of the rows that have come. Each of them takes the place
  // of a suffix sum of the block before that is no longer needed. The last row is the empty suffix.
  void sum(RowSums<T>& rows, const Rect& band, std::int64_t first_output) {
    const Tag d;
    const Finish<T> finish(problem_);
    const std::int64_t height = problem_.window.rows;
    const std::int64_t pitch = pitch_;
    const std::int64_t cols = band.cols;
    T* prefix = block_.data();
    std::int64_t y = band.top - problem_.padding.top;
    for (std::int64_t i = 1; i < height; ++i) {
      const T* row = rows.row(y++);
      const Upcoming upcoming = rows.upcoming();
      for (std::int64_t x = 0; x < cols; x += lanes) {
        upcoming.fetch(x);
        hn::Store(hn::LoadU(d, row + x), d, prefix + i * pitch + x);
      }
    }
    for (std::int64_t left_over = band.rows; left_over > 0; left_over -= height) {
      for (T* suffix = prefix + (height - 2) * pitch; suffix > prefix; suffix -= pitch) {
        for (std::int64_t x = 0; x < cols; x += lanes) {
          hn::Store(hn::Add(hn::Load(d, suffix + x), hn::Load(d, suffix + pitch + x)), d,
                    suffix + x);
        }
      }
      for (std::int64_t i = 0; i < std::min(height, left_over); ++i) {
        const T* row = rows.row(y++);
        const Upcoming upcoming = rows.upcoming();
        T* out = writer_.run(first_output, cols);
        first_output += problem_.result.cols;
        const T* earlier = prefix + (i == 0 ? height * pitch : 0);
        T* place = prefix + i * pitch;
        for (std::int64_t x = 0; x < cols; x += lanes) {
          upcoming.fetch(x);
          const auto term = hn::LoadU(d, row + x);
          const auto sum = hn::Add(term, hn::Load(d, earlier + x));
          const auto window = hn::Add(sum, hn::Load(d, place + pitch + x));
          hn::Store(sum, d, prefix + x);
          hn::Store(term, d, place + x);
          store_at_most(finish(window), d, out + x, cols - x);
        }
      }
    }
  }

 private:
  using Tag = hn::ScalableTag<T>;
  static constexpr std::int64_t lanes = lanes_of<Tag>;

  const BoxProblem& problem_;
  std::int64_t pitch_;
  Scratch<T> block_;
  Writer<T> writer_;
};

// A band first reads a block's worth of rows that the band above reads too. So there is one for
// every thread, and more, to even out their load, only while bands stay long.
std::int64_t band_rows(const BoxProblem& problem, std::int64_t cols) {
  const std::int64_t strips = problem.batch.count() * divide_up(problem.result.cols, cols);
  const std::int64_t blocks = divide_up(problem.result.rows, problem.window.rows);
  const std::int64_t one_each = divide_up(thread_count(), strips);
  const std::int64_t several_each = divide_up(8 * std::int64_t{thread_count()}, strips);
  const std::int64_t bands = std::max(one_each, std::min(several_each, blocks / 12));
  return std::min(problem.result.rows, divide_up(blocks, bands) * problem.window.rows);
}

template <class T>
void sum_bands(const BoxProblem& problem, Size band) {
  const Tiling tiling{.item = {problem.result.rows, problem.result.cols}, .tile = band};
  const auto sum_tiles = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    RowSums<T> rows(problem, band.cols);
    PlainColumns<T> columns(problem, band.cols);
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      rows.select(at.item(), at.rect().left);
      columns.sum(rows, at.rect(), at.first_pixel());
    }
  };
  const std::int64_t rows = band.rows + std::min(problem.window.rows, problem.images.rows);
  const std::int64_t cols = band.cols + std::min(problem.window.cols, problem.images.cols);
  parallel_for(problem.batch.count() * tiling.per_item(), row_nanoseconds(cols) * rows, sum_tiles);
}

template <class T, class Out>
void sum_running(const BoxProblem& problem) {
  const Size size(problem.result.rows, problem.result.cols);
  const Tiling tiling{.item = size, .tile = {band_rows(problem, size.cols), size.cols}};
  const auto sum_tiles = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    RunningSums<T, Out> sums(problem);
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance())
      sums.sum(at.item(), at.rect(), at.first_pixel());
  };
  const std::int64_t rows = tiling.tile.rows + problem.window.rows;
  parallel_for(problem.batch.count() * tiling.per_item(), row_nanoseconds(size.cols) * rows,
               sum_tiles);
}

// Wide enough for the columns that neighbours both read to be few, unless that takes much memory.
template <class T>
std::int64_t strip_cols(const BoxProblem& problem, std::int64_t least_bytes) {
  const std::int64_t width = problem.window.cols;
  const std::int64_t widest =
      std::max(std::clamp<std::int64_t>(8 * width, least_bytes / sizeof(T), 1 << 18), width);
  return std::min(problem.result.cols,
                  round_up(part_length(problem.result.cols, widest), full_lanes<T>));
}

template <class T>
void box_as(const BoxProblem& problem) {
  constexpr std::int64_t max_block_elements = max_block_bytes / sizeof(T);
  const std::int64_t cols = strip_cols<T>(problem, strip_bytes);
  const std::int64_t height = problem.window.rows;
  if constexpr (std::is_integral_v<T>) {
    if (height <= max_plain_height && suits_running_sums<T>(problem)) {
      return problem.result.dtype == DType::int64 ? sum_running<T, std::int64_t>(problem)
                                                  : sum_running<T, T>(problem);
    }
  }
  if (height <= max_plain_height && height * cols <= max_block_elements) {
    sum_bands<T>(problem, {band_rows(problem, cols), cols});
  } else {
    sum_tall_boxes<T>(problem, strip_cols<T>(problem, 2 * strip_bytes));
  }
}

// Then twice as many lanes do the work, and the writer widens the sums.
bool fits_int32(const BoxProblem& problem) {
  const double largest = std::max(std::ldexp(1.0, 8 * size_of(problem.images.dtype)),
                                  std::abs(problem.extension.fill));
  return largest * static_cast<double>(problem.window.rows * problem.window.cols) < 0x1p31;
}

}  // namespace

void run_box(const BoxProblem& problem) {
  switch (problem.result.dtype) {
    case DType::int32:
      return box_as<std::int32_t>(problem);
    case DType::int64:
      return fits_int32(problem) ? box_as<std::int32_t>(problem) : box_as<std::int64_t>(problem);
    case DType::float32:
      return box_as<float>(problem);
    default:
      return box_as<double>(problem);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_box);

void run(const BoxProblem& problem) { TILEWISE_DISPATCH(run_box)(problem); }

}  // namespace tilewise::cpu
#endif
