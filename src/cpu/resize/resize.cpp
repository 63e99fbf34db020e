// resize. A thread goes down a strip with its rows in a ring. Sums down the columns have their
// lanes along a row. For sums along the rows, a few rows are transposed so that each has a lane,
// whatever the number of colours. That costs more, so it takes whichever has fewer rows: the
// result, or the image.
#include "core/picture/resize.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/resize/nearest.hpp"
#include "cpu/resize/table.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resize/resize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.hpp"
#include "cpu/simd/row_loader-inl.hpp"
#include "cpu/simd/row_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// Longer sums go in blocks of these, which are added with compensation.
constexpr std::int64_t max_ring_rows = 32;
constexpr int max_row_terms = 128;

constexpr std::int64_t strip_bytes = 6144;

// Sums along the rows of a strip.
template <class Real>
class RowResizer {
 public:
  RowResizer(const ResizeTable<Real>& table, std::int64_t channels, std::int64_t most_pixels,
             std::int64_t most_outputs, bool is_finite)
      : table_(table),
        channels_(channels),
        is_pair_(is_finite && table.pitch() == 2),
        pixels_((most_pixels + 1) * channels * lanes),
        sums_(most_outputs * channels * lanes) {}

  // At most a vector's lanes of rows, from the first pixel that output `left` reads.
  void resize(const Real* from, std::int64_t from_pitch, std::int64_t rows, std::int64_t left,
              std::int64_t cols, Real* to, std::int64_t to_pitch) const {
    LaneOffsets<Real> sources;
    LaneOffsets<Real> targets;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      sources[lane] = std::min(lane, rows - 1) * from_pitch;  // Spare lanes repeat the last row.
      targets[lane] = std::min(lane, rows - 1) * to_pitch;
    }
    const std::int64_t count = table_.span(left, cols).count * channels_;
    interleave<Real>({.data = from, .dtype = dtype_of<Real>(), .cols = count, .row_stride = count},
                     sources, {pixels_.data(), 1, count});
    std::fill_n(&pixels_[count * lanes], channels_ * lanes, 0);
    if (table_.pitch() > max_row_terms) {
      sum_in_blocks(left, cols);
    } else if (channels_ % 4 == 0) {
      is_pair_ ? sum<4, true>(left, cols) : sum<4, false>(left, cols);
    } else if (channels_ % 3 == 0) {
      is_pair_ ? sum<3, true>(left, cols) : sum<3, false>(left, cols);
    } else {
      is_pair_ ? sum<1, true>(left, cols) : sum<1, false>(left, cols);
    }
    deinterleave(sums_.data(), cols * channels_, to, targets);
  }

 private:
  static constexpr std::int64_t lanes = full_lanes<Real>;

  template <int Colours>
  static HWY_INLINE void sum_terms(const Real* pixels, std::int64_t step, const Real* weights,
                                   int count, bool has_zeros, Real* to) {
    const hn::ScalableTag<Real> d;
    Vector<Real> sums[Colours];
    for (Vector<Real>& sum : sums) sum = hn::Zero(d);
    for (int i = 0; i < count; ++i, pixels += step) {
      if (has_zeros && weights[i] == 0) continue;
      const Vector<Real> weight = hn::Set(d, weights[i]);
      for (int c = 0; c < Colours; ++c)
        sums[c] = hn::MulAdd(weight, hn::Load(d, pixels + c * lanes), sums[c]);
    }
    for (int c = 0; c < Colours; ++c) hn::Store(sums[c], d, to + c * lanes);
  }

  // With `Pair`, every output has two terms. The table's spare weights are 0.
  template <int Colours, bool Pair>
  HWY_NOINLINE void sum(std::int64_t left, std::int64_t cols) const {
    const std::int64_t step = channels_ * lanes;
    const std::int64_t pitch = table_.pitch();
    const bool has_zeros = !Pair && table_.has_zeros();
    const portable::Taps* taps = &table_.taps(left);
    const std::int64_t first = taps->first;
    for (std::int64_t colour = 0; colour < channels_; colour += Colours) {
      const Real* weights = table_.weights(left);
      const Real* pixels = &pixels_[colour * lanes];
      Real* to = &sums_[colour * lanes];
      for (std::int64_t x = 0; x < cols; ++x, weights += pitch, to += step) {
        sum_terms<Colours>(pixels + (taps[x].first - first) * step, step, weights,
                           Pair ? 2 : taps[x].count, has_zeros, to);
      }
    }
  }

  void sum_in_blocks(std::int64_t left, std::int64_t cols) const {
    const std::int64_t step = channels_ * lanes;
    for (std::int64_t i = 0; i < cols * channels_; ++i) {
      const std::int64_t x = left + i / channels_;
      const portable::Taps taps = table_.taps(x);
      const Real* pixels =
          &pixels_[(taps.first - table_.taps(left).first) * step + i % channels_ * lanes];
      HWY_ALIGN Real block[lanes];
      HWY_ALIGN Real excess[lanes] = {};
      std::fill_n(&sums_[i * lanes], lanes, 0);
      for (int tap = 0; tap < taps.count; tap += max_row_terms) {
        sum_terms<1>(pixels + tap * step, step, table_.weights(x) + tap,
                     std::min(max_row_terms, taps.count - tap), true, block);
        add_compensated(block, lanes, &sums_[i * lanes], excess);
      }
    }
  }

  const ResizeTable<Real>& table_;
  std::int64_t channels_;
  bool is_pair_;
  Scratch<Real> pixels_;
  Scratch<Real> sums_;
};

template <class Real>
struct Resizing {
  const ResizeProblem& problem;
  ResizeTable<Real> down;
  ResizeTable<Real> across;
  Tiling tiling;
};

// One thread's buffers.
template <class Real>
class StripResizer {
 public:
  explicit StripResizer(const Resizing<Real>& work)
      : problem_(work.problem),
        down_(work.down),
        across_(work.across),
        channels_(problem_.result.channels),
        shrinks_(problem_.down.outputs < problem_.down.pixels),
        loader_(problem_.images, channels_, {}),
        row_resizer_(across_, channels_, across_.widest_span(work.tiling.tile.cols),
                     work.tiling.tile.cols, is_integer(problem_.images.dtype)),
        pitch_(pitch_for<Real>(across_.widest_span(work.tiling.tile.cols) * channels_)),
        out_pitch_(pitch_for<Real>(work.tiling.tile.cols * channels_)),
        ring_rows_(shrinks_ ? std::min(down_.pitch(), max_ring_rows) : round_up(lanes + 3, lanes)),
        ring_pitch_(shrinks_ ? pitch_ : out_pitch_),
        ring_(ring_rows_ * ring_pitch_),
        wide_((std::min(lanes, std::max(problem_.images.rows, problem_.result.rows)) + 2) * pitch_),
        narrow_(lanes * out_pitch_) {
    // Spare lanes compute on these, and stale bytes could be slow denormals.
    std::fill_n(ring_.data(), ring_rows_ * ring_pitch_, 0);
  }

  void resize(const TileCursor& cursor) {
    tile_ = cursor.rect();
    image_ = problem_.batch.offset(problem_.images.batch_strides, cursor.item());
    span_ = across_.span(tile_.left, tile_.cols);
    loaded_ = down_.taps(tile_.top).first;
    next_slot_ = 0;
    const std::int64_t stride = problem_.result.cols * channels_;
    const auto place = [&](std::int64_t y) {
      return Place::in(problem_.result, cursor.first_pixel() * channels_ + y * stride, stride);
    };
    if (!shrinks_) {
      for (std::int64_t y = 0; y < tile_.rows; ++y) {
        sum_rows_to(terms(tile_.top + y, 0), tile_.cols * channels_, place(y), narrow_.data());
      }
      return;
    }
    for (std::int64_t y = 0; y < tile_.rows; y += lanes) {
      const std::int64_t rows = std::min(lanes, tile_.rows - y);
      for (std::int64_t i = 0; i < rows; ++i) sum_down(tile_.top + y + i, &wide_[(i + 2) * pitch_]);
      row_resizer_.resize(&wide_[2 * pitch_], pitch_, rows, tile_.left, tile_.cols, narrow_.data(),
                          out_pitch_);
      store_rect(narrow_.data(), out_pitch_, {rows, tile_.cols * channels_}, place(y));
    }
  }

 private:
  static constexpr std::int64_t lanes = full_lanes<Real>;

  // Makes the ring hold the rows [first, end).
  void load(std::int64_t first, std::int64_t end) {
    if (first > loaded_ || first < loaded_ - ring_rows_) loaded_ = first;
    while (loaded_ < end) {
      Real* slot = &ring_[next_slot_ * ring_pitch_];
      const std::int64_t group = shrinks_ ? 1 : lanes;
      if (shrinks_) {
        loader_.load(image_, loaded_, span_.first, span_.count, slot);
      } else {
        const portable::Taps needed = down_.span(tile_.top, tile_.rows);
        const std::int64_t rows = std::min(lanes, needed.first + needed.count - loaded_);
        for (std::int64_t i = 0; i < rows; ++i)
          loader_.load(image_, loaded_ + i, span_.first, span_.count, &wide_[i * pitch_]);
        row_resizer_.resize(wide_.data(), pitch_, rows, tile_.left, tile_.cols, slot, ring_pitch_);
      }
      loaded_ += group;
      next_slot_ = next_slot_ + group == ring_rows_ ? 0 : next_slot_ + group;
    }
  }

  // Of output row `y` from that tap on, as many as the ring holds.
  RowTerms<Real> terms(std::int64_t y, std::int64_t tap) {
    const portable::Taps taps = down_.taps(y);
    const std::int64_t end = std::min<std::int64_t>(taps.count, tap + ring_rows_);
    load(taps.first + tap, taps.first + end);
    std::int64_t count = 0;
    for (; tap < end; ++tap) {
      const std::int64_t slot = next_slot_ - (loaded_ - taps.first - tap);
      weights_[count] = down_.weights(y)[tap];
      offsets_[count] = (slot < 0 ? slot + ring_rows_ : slot) * ring_pitch_;
      // A NaN must not come in through a weight of 0.
      if (weights_[count] != 0) ++count;
    }
    return {ring_.data(), offsets_.data(), weights_.data(), count};
  }

  void sum_down(std::int64_t y, Real* to) {
    const std::int64_t count = span_.count * channels_;
    sum_rows(terms(y, 0), count, to, true);
    Real* block = wide_.data();
    Real* excess = block + pitch_;
    for (std::int64_t tap = ring_rows_; tap < down_.taps(y).count; tap += ring_rows_) {
      stop_if_interrupted();
      if (tap == ring_rows_) std::fill_n(excess, pitch_, 0);
      const RowTerms<Real> more = terms(y, tap);
      if (more.count == 0) continue;
      sum_rows(more, count, block, true);
      add_compensated(block, count, to, excess);
    }
  }

  const ResizeProblem& problem_;
  const ResizeTable<Real>& down_;
  const ResizeTable<Real>& across_;
  std::int64_t channels_;
  bool shrinks_;  // Whether the result has fewer rows. The ring then holds the image's own.
  RowLoader<Real> loader_;
  RowResizer<Real> row_resizer_;
  std::int64_t pitch_;
  std::int64_t out_pitch_;
  std::int64_t ring_rows_;
  std::int64_t ring_pitch_;
  Scratch<Real> ring_;
  Scratch<Real> wide_;    // Rows before they are resized, and two for long sums.
  Scratch<Real> narrow_;  // Rows before they are rounded.
  std::array<Real, max_ring_rows> weights_{};
  std::array<std::int64_t, max_ring_rows> offsets_{};

  Rect tile_;
  std::int64_t image_ = 0;
  portable::Taps span_{};
  std::int64_t loaded_ = 0;  // The row that goes into the next slot.
  std::int64_t next_slot_ = 0;
};

template <class Real>
void resize_strips(const Resizing<Real>& work, std::int64_t begin, std::int64_t end) {
  StripResizer<Real> resizer(work);
  for (TileCursor cursor(work.tiling, begin); begin < end; ++begin, cursor.advance())
    resizer.resize(cursor);
}

template <class Real>
void resize_as(const ResizeProblem& problem) {
  const Result& result = problem.result;
  const auto scale = [](const portable::ResizeAxis& axis) {
    return std::max(static_cast<double>(axis.pixels) / axis.outputs, 1.0);
  };
  const double fitting =
      strip_bytes / (scale(problem.across) * static_cast<double>(result.channels * sizeof(Real)));
  std::int64_t cols = std::max<std::int64_t>(static_cast<std::int64_t>(fitting), 8);
  if (cols > summed_run<Real>) cols -= cols % summed_run<Real>;
  const auto rows =
      round_up(static_cast<std::int64_t>(256 / scale(problem.down)) + 1, full_lanes<Real>);
  const Resizing<Real> work{problem,
                            {problem.down, problem.first.rows, result.rows},
                            {problem.across, problem.first.cols, result.cols},
                            {.item = {result.rows, result.cols},
                             .tile = {std::min(result.rows, rows), std::min(result.cols, cols)}}};
  const double elements = static_cast<double>(work.tiling.tile_pixels() * result.channels) *
                          scale(problem.down) * scale(problem.across);
  parallel_for(problem.batch.count() * work.tiling.per_item(),
               300 + 2 * elements / full_lanes<Real>,
               [&](std::int64_t begin, std::int64_t end) { resize_strips(work, begin, end); });
}

}  // namespace

void run_resize(const ResizeProblem& problem) {
  problem.real == DType::float32 ? resize_as<float>(problem) : resize_as<double>(problem);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_resize);

void run(const ResizeProblem& problem) {
  const bool selects = problem.down.interpolation == Interpolation::nearest;
  if (selects && problem.images.dtype == problem.result.dtype) return copy_nearest(problem);
  TILEWISE_DISPATCH(run_resize)(problem);
}

}  // namespace tilewise::cpu
#endif
