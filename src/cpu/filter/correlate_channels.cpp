// Correlation of images whose channels come last, each with a mask of its own. The lanes go across
// the channels, so nothing is transposed. A thread goes down a strip with its extended rows in a
// ring, or where it can reads them in place. It keeps up to a dozen neighbouring outputs in
// registers while the weights pass by.
#include "cpu/filter/correlate_channels.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/parallel.hpp"
#include "core/transform.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"
#include "cpu/simd/store.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/filter/correlate_channels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/row_loader-inl.hpp"
#include "cpu/simd/slide-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// With three weights and a pixel these fill 16 registers. The portable target is built small.
constexpr int max_outputs = is_portable ? 2 : 12;
constexpr std::int64_t ring_bytes = 256 << 10;

// Neighbouring outputs of one row. Pixels, weights and outputs are all `channels` apart.
template <class Real>
struct Windows {
  const Real* const* rows;  // From the first window's first pixel on, less `start`.
  std::int64_t start;
  const Real* weights;
  Size mask;
  std::int64_t channels;
  Real* out;
  Upcoming upcoming;       // Pixels that the next row of outputs reads first.
  std::int64_t row_bytes;  // Of the result.
};

template <int Taps, int Outputs, class Real>
HWY_INLINE void add_taps(Vector<Real> (&sums)[Outputs], const Real* pixels, const Real* weights,
                         std::int64_t channels) {
  const hn::ScalableTag<Real> d;
  Vector<Real> taps[Taps];
  for (int tap = 0; tap < Taps; ++tap) taps[tap] = hn::LoadU(d, weights + tap * channels);
#pragma GCC unroll 32
  for (int position = 0; position < Outputs + Taps - 1; ++position, pixels += channels) {
    asm("" : "+r"(pixels));  // Or g++ keeps an address for each position, and spills them.
    Vector<Real> pixel = hn::LoadU(d, pixels);
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    if constexpr (Taps > 1) asm("" : "+v"(pixel.raw));  // As in `slide`, whose step is a constant.
#endif
#pragma GCC unroll 32
    for (int tap = 0; tap < Taps; ++tap) {
      const int x = position - tap;
      if (x >= 0 && x < Outputs) sums[x] = hn::MulAdd(pixel, taps[tap], sums[x]);
    }
  }
}

// The last vector of channels overlaps the one before it.
template <class Real, int Outputs>
void sum_windows(const Windows<Real>& given) {
  const hn::ScalableTag<Real> d;
  const Windows<Real> windows = given;
  const std::int64_t channels = windows.channels;
  for (std::int64_t next = 0; next < channels; next += full_lanes<Real>) {
    const std::int64_t channel = std::min(next, channels - full_lanes<Real>);
    constexpr auto bytes = static_cast<std::int64_t>(Outputs * sizeof(Vector<Real>));
    for (std::int64_t byte = 0; byte < bytes; byte += cache_line_bytes) {
      prefetch(windows.upcoming.data,
               windows.upcoming.first_byte + next / full_lanes<Real> * bytes + byte);
      prefetch(windows.out, windows.row_bytes + next / full_lanes<Real> * bytes + byte);
    }
    Vector<Real> sums[Outputs];
#pragma GCC unroll 32
    for (Vector<Real>& sum : sums) sum = hn::Zero(d);
    const Real* weights = windows.weights + channel;
    for (std::int64_t y = 0; y < windows.mask.rows; ++y) {
      const Real* pixels = windows.rows[y] + windows.start + channel;
      std::int64_t left = windows.mask.cols;
#pragma GCC unroll 1
      for (; left >= 3; left -= 3, pixels += 3 * channels, weights += 3 * channels) {
        add_taps<3>(sums, pixels, weights, channels);
      }
      if (left == 2) add_taps<2>(sums, pixels, weights, channels);
      if (left == 1) add_taps<1>(sums, pixels, weights, channels);
      weights += left * channels;
    }
    Real* out = windows.out + channel;
#pragma GCC unroll 32
    for (int x = 0; x < Outputs; ++x, out += channels) hn::StoreU(sums[x], d, out);
  }
}

template <class Real, int... Index>
auto kernel_of_width(std::int64_t outputs,
                     std::integer_sequence<int, Index...> /*widths less one*/) {
  static constexpr std::array kernels{&sum_windows<Real, Index + 1>...};
  return kernels[outputs - 1];
}

// One thread's buffers.
template <class Real>
class StripCorrelator {
 public:
  StripCorrelator(const PictureFilterProblem& problem, const Tiling& tiling)
      : problem_(problem),
        channels_(problem.result.channels),
        loader_(problem.images, channels_, problem.extension),
        pitch_(
            round_up((tiling.tile.cols + problem.window.cols - 1) * channels_, full_lanes<Real>)),
        ring_((problem.window.rows + 1) * pitch_),
        rows_(2 * problem.window.rows),
        weights_(problem.masks.pixels() * channels_) {}

  void correlate(const TileCursor& cursor) {
    const auto [mask_rows, mask_cols] = problem_.window;
    const Operand& images = problem_.images;
    const Rect tile = cursor.rect();
    const std::int64_t image = problem_.batch.offset(images.batch_strides, cursor.item());
    select(problem_.batch.offset(problem_.masks.batch_strides, cursor.item()));
    const std::int64_t top = tile.top - problem_.padding.top;
    const std::int64_t left = tile.left - problem_.padding.left;
    const Columns columns = columns_of(left, tile.cols);
    // Rows of zero padding are left out.
    const bool skips = is_zero(problem_.extension);
    const std::int64_t first = skips ? -top : 0;
    const std::int64_t end = skips ? images.rows - top : tile.rows + mask_rows;
    const auto slot = [&](std::int64_t y) { return &ring_[y % problem_.window.rows * pitch_]; };
    for (std::int64_t y = 1 - mask_rows; y < tile.rows; ++y) {
      if (const std::int64_t last = y + mask_rows - 1; last >= first && last < end) {
        for (const auto [from, to] :
             {std::array{std::int64_t{0}, columns.begin}, std::array{columns.end, tile.cols}}) {
          if (from < to)
            loader_.load(image, top + last, left + from, to - from + mask_cols - 1,
                         slot(last) + from * channels_);
        }
      }
      if (y < 0) continue;
      const std::int64_t begin = std::clamp<std::int64_t>(first - y, 0, mask_rows);
      const std::int64_t count = std::clamp(end - y, begin, mask_rows) - begin;
      for (std::int64_t i = 0; i < count; ++i) {
        rows_[i] = slot(y + begin + i);
        if (columns.begin == columns.end) continue;
        const std::int64_t row =
            extended_index(top + y + begin + i, images.rows, problem_.extension.boundary);
        rows_[mask_rows + i] =
            static_cast<const Real*>(images.data) + image + row * images.row_stride;
      }
      const std::int64_t next_row =
          image + (top + y + mask_rows) * images.row_stride + left * images.col_stride;
      const std::int64_t pixel = cursor.first_pixel() + y * problem_.result.cols;
      sum_row(&weights_[begin * mask_cols * channels_], count, columns, Upcoming(images, next_row),
              Place::in(problem_.result, pixel * channels_));
    }
  }

 private:
  // A strip's outputs, in parts of `step`. Those of [begin, end) read the image in place.
  struct Columns {
    std::int64_t left;  // Of the first window, in the image.
    std::int64_t count;
    std::int64_t step;
    std::int64_t begin = count;
    std::int64_t end = count;
  };

  [[nodiscard]] Columns columns_of(std::int64_t left, std::int64_t count) const {
    const Operand& images = problem_.images;
    const std::int64_t step = part_length(count, max_outputs);
    const bool has_fill =
        problem_.extension.boundary == Boundary::constant && !is_zero(problem_.extension);
    const std::int64_t begin = round_up(std::max<std::int64_t>(-left, 0), step);
    const std::int64_t inside = images.cols - left - problem_.window.cols + 1;
    const std::int64_t end = inside >= count ? count : inside / step * step;
    if (begin >= end || has_fill || images.dtype != dtype_of<Real>() ||
        !has_flat_rows(images, channels_)) {
      return {left, count, step};
    }
    return {left, count, step, begin, end};
  }

  void select(std::int64_t offset) {
    if (selected_ == offset) return;
    selected_ = offset;
    const auto [rows, cols] = problem_.window;
    RowLoader<Real> loader(problem_.masks, channels_, {});
    for (std::int64_t y = 0; y < rows; ++y)
      loader.load(offset, y, 0, cols, &weights_[y * cols * channels_]);
  }

  void sum_row(const Real* weights, std::int64_t mask_rows, const Columns& columns,
               Upcoming upcoming, const Place& to) const {
    const bool is_direct = to.dtype == dtype_of<Real>();
    Real* out = is_direct ? static_cast<Real*>(to.data) : &ring_[problem_.window.rows * pitch_];
    const std::int64_t row_bytes =
        is_direct ? problem_.result.cols * channels_ * std::int64_t{sizeof(Real)} : 0;
    for (std::int64_t x = 0; x < columns.count; x += columns.step) {
      const bool is_in_place = x >= columns.begin && x < columns.end;
      kernel_of_width<Real>(std::min(columns.step, columns.count - x),
                            std::make_integer_sequence<int, max_outputs>())(
          {&rows_[is_in_place ? problem_.window.rows : 0],
           (is_in_place ? columns.left + x : x) * channels_,
           weights,
           {mask_rows, problem_.window.cols},
           channels_,
           out + x * channels_,
           upcoming,
           row_bytes});
      upcoming.first_byte += columns.step * upcoming.col_bytes;
    }
    if (!is_direct) store_rect(out, 0, {1, columns.count * channels_}, to);
  }

  const PictureFilterProblem& problem_;
  std::int64_t channels_;
  RowLoader<Real> loader_;
  std::int64_t pitch_;
  Scratch<Real> ring_;         // A row of sums follows it.
  Scratch<const Real*> rows_;  // Under one row of outputs: in the ring, and then in the image.
  Scratch<Real> weights_;
  std::optional<std::int64_t> selected_;
};

template <class Real>
void correlate_strips(const PictureFilterProblem& problem, const Tiling& tiling, std::int64_t begin,
                      std::int64_t end) {
  StripCorrelator<Real> correlator(problem, tiling);
  for (TileCursor cursor(tiling, begin); begin < end; ++begin, cursor.advance())
    correlator.correlate(cursor);
}

template <class Real>
void correlate_as(const PictureFilterProblem& problem) {
  const Result& result = problem.result;
  const std::int64_t fitting =
      ring_bytes / std::int64_t{sizeof(Real)} / problem.window.rows / result.channels;
  const Tiling tiling{
      .item = {result.rows, result.cols},
      .tile = {part_length(result.rows, 8 * problem.window.rows + 16),
               part_length(result.cols, std::max<std::int64_t>(fitting, 2 * max_outputs))}};
  const auto terms = static_cast<double>((problem.masks.pixels() + 8) * result.channels);
  parallel_for(problem.batch.count() * tiling.per_item(),
               200 + 0.2 * terms * static_cast<double>(tiling.tile_pixels()) / full_lanes<Real>,
               [&](std::int64_t begin, std::int64_t end) {
                 correlate_strips<Real>(problem, tiling, begin, end);
               });
}

}  // namespace

void run_channels(const PictureFilterProblem& problem) {
  problem.real == DType::float32 ? correlate_as<float>(problem) : correlate_as<double>(problem);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_channels);

void correlate_channels(const PictureFilterProblem& problem) {
  TILEWISE_DISPATCH(run_channels)(problem);
}

}  // namespace tilewise::cpu
#endif
