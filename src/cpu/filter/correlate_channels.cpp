// Correlation of images whose channels come last, each with a mask of its own. The lanes go across
// the channels, so nothing is transposed. A thread goes down a strip with its extended rows in a
// ring, and keeps up to a dozen neighbouring outputs in registers while the weights pass by.
#include "cpu/filter/correlate_channels.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/parallel.hpp"
#include "core/transform.hpp"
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
        rows_(problem.window.rows),
        weights_(problem.masks.pixels() * channels_) {}

  void correlate(const TileCursor& cursor) {
    const auto [mask_rows, mask_cols] = problem_.window;
    const Rect tile = cursor.rect();
    const std::int64_t image = problem_.batch.offset(problem_.images.batch_strides, cursor.item());
    select(problem_.batch.offset(problem_.masks.batch_strides, cursor.item()));
    const std::int64_t top = tile.top - problem_.padding.top;
    // Rows of zero padding are left out.
    const bool skips = is_zero(problem_.extension);
    const std::int64_t first = skips ? -top : 0;
    const std::int64_t end = skips ? problem_.images.rows - top : tile.rows + mask_rows;
    const auto slot = [&](std::int64_t y) { return &ring_[y % problem_.window.rows * pitch_]; };
    for (std::int64_t y = 1 - mask_rows; y < tile.rows; ++y) {
      if (const std::int64_t last = y + mask_rows - 1; last >= first && last < end) {
        loader_.load(image, top + last, tile.left - problem_.padding.left,
                     tile.cols + mask_cols - 1, slot(last));
      }
      if (y < 0) continue;
      const std::int64_t begin = std::clamp<std::int64_t>(first - y, 0, mask_rows);
      const std::int64_t count = std::clamp(end - y, begin, mask_rows) - begin;
      for (std::int64_t i = 0; i < count; ++i) rows_[i] = slot(y + begin + i);
      const std::int64_t pixel = cursor.first_pixel() + y * problem_.result.cols;
      sum_row(&weights_[begin * mask_cols * channels_], count, tile.cols,
              Place::in(problem_.result, pixel * channels_));
    }
  }

 private:
  void select(std::int64_t offset) {
    if (selected_ == offset) return;
    selected_ = offset;
    const auto [rows, cols] = problem_.window;
    const RowLoader<Real> loader(problem_.masks, channels_, {});
    for (std::int64_t y = 0; y < rows; ++y)
      loader.load(offset, y, 0, cols, &weights_[y * cols * channels_]);
  }

  void sum_row(const Real* weights, std::int64_t mask_rows, std::int64_t cols,
               const Place& to) const {
    const bool is_direct = to.dtype == dtype_of<Real>();
    Real* out = is_direct ? static_cast<Real*>(to.data) : &ring_[problem_.window.rows * pitch_];
    const std::int64_t step = part_length(cols, max_outputs);
    for (std::int64_t x = 0; x < cols; x += step) {
      kernel_of_width<Real>(
          std::min(step, cols - x),
          std::make_integer_sequence<int, max_outputs>())({rows_.data(),
                                                           x * channels_,
                                                           weights,
                                                           {mask_rows, problem_.window.cols},
                                                           channels_,
                                                           out + x * channels_});
    }
    if (!is_direct) store_rect(out, 0, {1, cols * channels_}, to);
  }

  const PictureFilterProblem& problem_;
  std::int64_t channels_;
  RowLoader<Real> loader_;
  std::int64_t pitch_;
  Scratch<Real> ring_;  // A row of sums follows it.
  Scratch<const Real*> rows_;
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
