// Correlation of many small images, one in each lane. A group of them is interleaved into an
// extended image, slid over by each mask of the bank in turn, and deinterleaved into the result.
// Rows of zero padding are skipped.
#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/boundary.hpp"
#include "core/parallel.hpp"
#include "cpu/scratch.hpp"
#include "cpu/sliding.hpp"
#include "cpu/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/correlate_batch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// An extended group and its sums then fit in the second-level cache.
constexpr std::int64_t max_extended_pixels = 6000;

// With few images, the lanes go across the bank instead.
template <class Real>
Bank bank_for_lanes(const CorrelateProblem& problem) {
  const Bank bank = find_bank(problem);
  return bank.images.count() >= 8 * lane_count<Real> ? bank : Bank{.images = problem.batch};
}

template <class Real>
double group_cycles(const CorrelateProblem& problem, const Bank& bank) {
  const auto outputs = static_cast<double>(problem.result.item_size());
  const auto terms = static_cast<double>(problem.masks.pixels());
  const double one_mask = 100 + 2 * terms + outputs * (0.5 * terms + 7);
  return 100 + 6 * static_cast<double>(problem.images.pixels()) +
         static_cast<double>(bank.masks) * one_mask;
}

// One thread's buffers, and what they hold.
template <class Real>
class GroupCorrelator {
 public:
  GroupCorrelator(const CorrelateProblem& problem, const Bank& bank)
      : problem_(problem),
        bank_(bank),
        rows_(problem.result.rows + problem.masks.rows - 1),
        cols_(problem.result.cols + problem.masks.cols - 1),
        pixels_(rows_ * cols_ * lanes),
        weights_(problem.masks.pixels() * lanes),
        sums_(problem.result.item_size() * lanes),
        windows_(Metric::product, problem.result.cols) {
    if (problem.extension.boundary == Boundary::constant) {
      std::fill_n(pixels_.data(), rows_ * cols_ * lanes, static_cast<Real>(problem.extension.fill));
    }
  }

  void run(std::int64_t group) {
    const std::int64_t last = bank_.images.count() - 1;
    const std::int64_t item_size = problem_.result.item_size();
    LaneOffsets<Real> images;
    LaneOffsets<Real> masks;
    LaneOffsets<Real> results;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t image = std::min(group * lanes + lane, last);  // Spare lanes repeat it.
      images[lane] = bank_.images.offset(problem_.images.batch_strides, image);
      masks[lane] = bank_.images.offset(problem_.masks.batch_strides, image);
      results[lane] = image * bank_.masks * item_size;
    }
    load_images(images);
    for (std::int64_t mask = 0; mask < bank_.masks; ++mask) {
      if (!has_masks_ || masks != loaded_masks_) {
        interleave<Real>(problem_.masks, masks,
                         {weights_.data(), problem_.masks.rows, problem_.masks.cols});
        loaded_masks_ = masks;
        has_masks_ = true;
      }
      Real* out = static_cast<Real*>(problem_.result.data) + mask * item_size;
      sum_rows(out, results, mask == bank_.masks - 1 ? &images : nullptr);
      deinterleave(sums_.data(), item_size, out, results);
      for (std::int64_t& offset : masks) offset += bank_.mask_stride;
    }
  }

 private:
  static constexpr std::int64_t lanes = lane_count<Real>;

  [[nodiscard]] LaneImage<Real> extended() const { return {pixels_.data(), rows_, cols_}; }

  void load_images(const LaneOffsets<Real>& offsets) {
    const Operand& images = problem_.images;
    const auto [top, left] = problem_.padding;
    const LaneImage<Real> image = extended();
    interleave<Real>(images, offsets, {image.at(top, left), images.rows, images.cols, cols_});

    const Boundary boundary = problem_.extension.boundary;
    if (boundary == Boundary::constant) return;
    const hn::ScalableTag<Real> d;
    for (std::int64_t x = 0; x < cols_; ++x) {
      const std::int64_t from = left + extended_index(x - left, images.cols, boundary);
      if (from == x) continue;
      for (std::int64_t y = top; y < top + images.rows; ++y) {
        hn::Store(hn::Load(d, image.at(y, from)), d, image.at(y, x));
      }
    }
    for (std::int64_t y = 0; y < rows_; ++y) {
      const std::int64_t from = top + extended_index(y - top, images.rows, boundary);
      if (from != y) std::copy_n(image.at(from, 0), cols_ * lanes, image.at(y, 0));
    }
  }

  // Also fetches the memory that the results go to, and the images that follow `images`.
  void sum_rows(const Real* out, const LaneOffsets<Real>& results,
                const LaneOffsets<Real>* images) const {
    const Result& result = problem_.result;
    const Operand& masks = problem_.masks;
    const bool zero_padded =
        problem_.extension.boundary == Boundary::constant && problem_.extension.fill == 0;
    const std::int64_t first_row = zero_padded ? problem_.padding.top : 0;
    const std::int64_t end_row = zero_padded ? first_row + problem_.images.rows : rows_;
    const LaneImage<Real> weights{weights_.data(), masks.rows, masks.cols};

    const std::int64_t element = size_of(problem_.images.dtype);
    const std::int64_t in_bytes = images ? problem_.images.pixels() * element : 0;
    const std::int64_t in_step = divide_up(in_bytes, result.rows);
    const std::int64_t ahead = images ? ((*images)[1 % lanes] - (*images)[0]) * lanes : 0;
    std::int64_t fetched_in = 0;
    std::int64_t fetched_out = 0;
    for (std::int64_t y = 0; y < result.rows; ++y) {
      for (; fetched_out < (y + 1) * result.cols; fetched_out += cache_line_bytes / sizeof(Real)) {
        for (const std::int64_t offset : results) prefetch(out + offset + fetched_out, 0);
      }
      for (; fetched_in < (y + 1) * in_step; fetched_in += cache_line_bytes) {
        for (const std::int64_t offset : *images) {
          prefetch(problem_.images.data, (offset + ahead) * element + fetched_in);
        }
      }
      const std::int64_t begin = std::max<std::int64_t>(first_row - y, 0);
      const std::int64_t end = std::min(end_row - y, masks.rows);
      windows_.sum(extended().at(y + begin, 0), cols_,
                   {weights.at(begin, 0), end - begin, masks.cols},
                   sums_.data() + y * result.cols * lanes, false);
    }
  }

  const CorrelateProblem& problem_;
  const Bank& bank_;
  std::int64_t rows_;  // Of the extended image.
  std::int64_t cols_;
  Scratch<Real> pixels_;
  Scratch<Real> weights_;
  Scratch<Real> sums_;
  RowOfWindows<Real> windows_;
  LaneOffsets<Real> loaded_masks_{};
  bool has_masks_ = false;
};

template <class Real>
double estimate(const CorrelateProblem& problem) {
  const std::int64_t rows = problem.result.rows + problem.masks.rows - 1;
  const std::int64_t cols = problem.result.cols + problem.masks.cols - 1;
  const bool holds_image = problem.padding.top >= 0 && problem.padding.left >= 0 &&
                           problem.padding.top + problem.images.rows <= rows &&
                           problem.padding.left + problem.images.cols <= cols;
  if (!holds_image || rows * cols > max_extended_pixels ||
      problem.masks.pixels() > max_block_terms) {
    return std::numeric_limits<double>::infinity();
  }
  const Bank bank = bank_for_lanes<Real>(problem);
  return static_cast<double>(divide_up(bank.images.count(), lane_count<Real>)) *
         group_cycles<Real>(problem, bank);
}

template <class Real>
void correlate_groups(const CorrelateProblem& problem, const Bank& bank, std::int64_t begin,
                      std::int64_t end) {
  GroupCorrelator<Real> correlator(problem, bank);
  for (std::int64_t group = begin; group < end; ++group) correlator.run(group);
}

template <class Real>
void correlate(const CorrelateProblem& problem) {
  const Bank bank = bank_for_lanes<Real>(problem);
  parallel_for(divide_up(bank.images.count(), lane_count<Real>),
               group_cycles<Real>(problem, bank) * nanoseconds_a_cycle,
               [&](std::int64_t begin, std::int64_t end) {
                 correlate_groups<Real>(problem, bank, begin, end);
               });
}

}  // namespace

double estimate_across_batch(const CorrelateProblem& problem) {
  return problem.result.dtype == DType::float32 ? estimate<float>(problem)
                                                : estimate<double>(problem);
}

void run_across_batch(const CorrelateProblem& problem) {
  problem.result.dtype == DType::float32 ? correlate<float>(problem) : correlate<double>(problem);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(estimate_across_batch);
HWY_EXPORT(run_across_batch);

double cycles_across_batch(const CorrelateProblem& problem) {
  return TILEWISE_DISPATCH(estimate_across_batch)(problem);
}

void correlate_across_batch(const CorrelateProblem& problem) {
  TILEWISE_DISPATCH(run_across_batch)(problem);
}

}  // namespace tilewise::cpu
#endif
