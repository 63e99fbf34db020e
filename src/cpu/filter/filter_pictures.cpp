// Filters whose results have interleaved colours or a narrow type. A row's colours are one long
// row, whose terms lie a pixel apart. A thread goes down a strip with the rows that it needs in a
// ring, so each pixel is converted once, and each sum goes from its register to the result.
//
// Bytes with small whole weights are summed in 16 bits, with twice the lanes and the same result.
// Channels that each have a mask of their own are in correlate_channels.cpp.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

#include "core/parallel.hpp"
#include "core/picture/filter.hpp"
#include "cpu/backend.hpp"
#include "cpu/filter/correlate_channels.hpp"
#include "cpu/filter/sliding.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/filter/filter_pictures.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/row_loader-inl.hpp"
#include "cpu/simd/row_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// Of a strip's rows, which then stay in the first cache.
constexpr std::int64_t ring_bytes = 26'000;

// What the weights are multiplied by: those of the first pass, and of the second.
struct Scales {
  float first = 1;
  float second = 1;
};

// The least power of two that makes the weights whole, or infinity.
float whole_scale(std::span<const float> weights) {
  for (int bits = 0; bits < 28; ++bits) {
    const float scale = 0x1p-12F * static_cast<float>(1 << bits);
    const auto is_whole = [scale](float weight) {
      return weight * scale == std::floor(weight * scale);
    };
    if (std::ranges::all_of(weights, is_whole)) return scale;
  }
  return INFINITY;
}

// Nothing unless all sums are exact in 16 bits.
std::optional<Scales> scales_for_int16(const PictureFilterProblem& problem) {
  const Operand& masks = problem.masks;
  const DType dtype = problem.result.dtype;
  if (problem.real != DType::float32 || (dtype != DType::uint8 && dtype != DType::int16) ||
      !has_rows_of_bytes(problem.images, problem.result.channels, problem.extension) ||
      std::ranges::any_of(masks.batch_strides, [](std::int64_t stride) { return stride != 0; })) {
    return std::nullopt;
  }
  const Scratch<float> weights(masks.pixels());
  load_rect(masks, 0, {0, 0, masks.rows, masks.cols}, {}, weights.data(), masks.cols);
  const std::span<const float> all(weights.data(), masks.pixels());
  const auto first = problem.is_factored ? all.first(problem.window.rows) : all;
  const auto second = all.subspan(first.size());
  Scales scales{whole_scale(first), second.empty() ? 1 : whole_scale(second)};
  scales.first = std::max(scales.first, 1 / scales.second);
  const auto gain = [](std::span<const float> part, float scale) {
    double sum = 0;
    for (const float weight : part) sum += std::abs(weight) * scale;
    return std::max(sum, 1.0);
  };
  const double divisor = static_cast<double>(problem.divisor) * scales.first * scales.second;
  const bool fits =
      255 * gain(first, scales.first) * gain(second, scales.second) + divisor < 0x1p15;
  return fits && (divisor == 1 || dtype == DType::uint8) ? std::optional(scales) : std::nullopt;
}

// One thread's buffers.
template <class T>
class StripFilter {
 public:
  StripFilter(const PictureFilterProblem& problem, const Tiling& tiling, Scales scales)
      : problem_(problem),
        scales_(scales),
        loader_(problem.images, problem.result.channels, problem.extension),
        rows_(problem.window.rows),
        pitch_(
            pitch_for<T>((tiling.tile.cols + problem.window.cols - 1) * problem.result.channels)),
        ring_((rows_ + 2) * pitch_),
        weights_(problem.masks.pixels()),
        offsets_((rows_ + 1) * problem.masks.pixels()) {
    // Spare lanes compute on these, and stale bytes could be slow denormals.
    std::fill_n(ring_.data(), (rows_ + 2) * pitch_, 0);
  }

  void filter(const TileCursor& cursor) {
    const Result& result = problem_.result;
    const Rect tile = cursor.rect();
    const std::int64_t image = problem_.batch.offset(problem_.images.batch_strides, cursor.item());
    select(problem_.batch.offset(problem_.masks.batch_strides, cursor.item()));
    const std::int64_t cols = tile.cols + problem_.window.cols - 1;
    const Divisor divisor(problem_.divisor *
                          static_cast<std::int64_t>(scales_.first * scales_.second));
    T* const sums = &ring_[rows_ * pitch_];
    Place to =
        Place::in(result, cursor.first_pixel() * result.channels, result.cols * result.channels);
    const std::int64_t row_bytes = to.row_stride * size_of(to.dtype);
    for (std::int64_t y = 0, slot = 0; y < tile.rows + rows_ - 1; ++y) {
      loader_.load(image, tile.top - problem_.padding.top + y, tile.left - problem_.padding.left,
                   cols, &ring_[slot * pitch_]);
      slot = slot + 1 == rows_ ? 0 : slot + 1;
      if (y < rows_ - 1) continue;
      RowTerms<T> terms{ring_.data(), &offsets_[slot * first_terms_], weights_.data(),
                        first_terms_};
      if (problem_.is_factored) {
        sum_rows(terms, cols * result.channels, sums, true);
        terms = {sums, &offsets_[rows_ * first_terms_], &weights_[first_terms_], second_terms_};
      }
      terms.divisor = divisor;
      sum_rows_to(terms, tile.cols * result.channels, to, sums + pitch_);
      to.data = static_cast<char*>(to.data) + row_bytes;
    }
  }

 private:
  using Weight = std::conditional_t<std::is_integral_v<T>, float, T>;

  // Lists the terms of a mask, with the first pass's offsets for each slot that the top row may
  // have.
  void select(std::int64_t offset) {
    if (selected_ == offset) return;
    selected_ = offset;
    const Operand& masks = problem_.masks;
    const Scratch<Weight> given(masks.pixels());
    load_rect(masks, offset, {0, 0, masks.rows, masks.cols}, {}, given.data(), masks.cols);
    const Size first(rows_, problem_.is_factored ? 1 : masks.cols);
    first_terms_ = list(given.data(), first, scales_.first, weights_.data(), offsets_.data());
    for (std::int64_t i = first_terms_; i < rows_ * first_terms_; ++i) {
      const std::int64_t next = offsets_[i - first_terms_] + pitch_;
      offsets_[i] = next < rows_ * pitch_ ? next : next - rows_ * pitch_;
    }
    if (!problem_.is_factored) return;
    second_terms_ = list(&given[rows_], {1, problem_.window.cols}, scales_.second,
                         &weights_[first_terms_], &offsets_[rows_ * first_terms_]);
  }

  // A weight of 0 counts only where it could meet something that is not finite.
  std::int64_t list(const Weight* given, Size size, float scale, T* weights,
                    std::int64_t* offsets) const {
    const bool skips = is_integer(problem_.images.dtype) && std::isfinite(problem_.extension.fill);
    std::int64_t count = 0;
    for (std::int64_t y = 0; y < size.rows; ++y) {
      for (std::int64_t x = 0; x < size.cols; ++x, ++given) {
        const bool is_only = count == 0 && y == size.rows - 1 && x == size.cols - 1;
        if (skips && *given == 0 && !is_only) continue;
        weights[count] = static_cast<T>(*given * scale);
        offsets[count++] = y * pitch_ + x * problem_.result.channels;
      }
    }
    return count;
  }

  const PictureFilterProblem& problem_;
  Scales scales_;
  RowLoader<T> loader_;
  std::int64_t rows_;  // Of the ring. Two more follow it: the first pass's sums, and the second's.
  std::int64_t pitch_;
  Scratch<T> ring_;
  Scratch<T> weights_;
  Scratch<std::int64_t> offsets_;
  std::int64_t first_terms_ = 0;
  std::int64_t second_terms_ = 0;
  std::optional<std::int64_t> selected_;
};

template <class T>
void filter_strips(const PictureFilterProblem& problem, const Tiling& tiling, Scales scales,
                   std::int64_t begin, std::int64_t end) {
  StripFilter<T> filter(problem, tiling, scales);
  for (TileCursor cursor(tiling, begin); begin < end; ++begin, cursor.advance())
    filter.filter(cursor);
}

template <class T>
void filter_as(const PictureFilterProblem& problem, Scales scales = {}) {
  const Result& result = problem.result;
  const auto [rows, cols] = problem.window;
  const std::int64_t fitting = ring_bytes / std::int64_t{sizeof(T)} / rows / result.channels;
  // Whole runs for any few colours, and several times the columns that the next strip loads again.
  const std::int64_t granule = result.channels <= 4 ? summed_run<T> : 8;
  const std::int64_t widest = std::max(fitting / granule * granule, round_up(4 * cols, granule));
  const Tiling tiling{
      .item = {result.rows, result.cols},
      .tile = {part_length(result.rows, std::max<std::int64_t>(128, 8 * rows)),
               std::min(result.cols, round_up(part_length(result.cols, widest), granule))}};
  const auto terms = static_cast<double>((problem.masks.pixels() + 6) * result.channels);
  parallel_for(problem.batch.count() * tiling.per_item(),
               200 + 0.2 * terms * static_cast<double>(tiling.tile_pixels()) / full_lanes<T>,
               [&](std::int64_t begin, std::int64_t end) {
                 filter_strips<T>(problem, tiling, scales, begin, end);
               });
}

}  // namespace

void filter_pictures(const PictureFilterProblem& problem) {
  if (const auto scales = scales_for_int16(problem))
    return filter_as<std::int16_t>(problem, *scales);
  problem.real == DType::float32 ? filter_as<float>(problem) : filter_as<double>(problem);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(filter_pictures);

bool suits(const PictureFilterProblem& problem) {
  // Larger masks are quicker by a transform, and shorter rows with an image in each lane.
  constexpr std::int64_t most_weights = 169;
  constexpr std::int64_t least_cols = 48;
  const Result& result = problem.result;
  if (!problem.colours_share_masks()) {
    return !problem.is_factored && problem.masks.pixels() <= max_block_terms &&
           result.channels >= lane_count(problem.real);
  }
  return problem.masks.pixels() <= (problem.is_factored ? max_running_weights : most_weights) &&
         result.cols * result.channels >= least_cols;
}

void run(const PictureFilterProblem& problem) {
  if (!problem.colours_share_masks()) return correlate_channels(problem);
  TILEWISE_DISPATCH(filter_pictures)(problem);
}

}  // namespace tilewise::cpu
#endif
