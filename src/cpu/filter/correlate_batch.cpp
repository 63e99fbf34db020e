// Correlation of many small images, one in each lane. A group of them is interleaved into an
// extended image, slid over by each mask of the bank in turn, and deinterleaved into the result.
// Rows of zero padding are skipped. In every mode, the extended image holds the whole image.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/choice.hpp"
#include "core/parallel.hpp"
#include "core/portable/boundary.hpp"
#include "cpu/filter/sliding.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/filter/correlate_batch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// An extended group and its sums then fit in the second-level cache.
constexpr std::int64_t max_extended_pixels = 6000;

// Memory streams best in one run, but a group's results beyond this size would leave the cache
// before they are written. They are then fetched a mask at a time.
constexpr std::int64_t max_fetched_bytes = std::int64_t{128} << 10;

// A bank of up to this many weights stays in the lanes from one group to the next.
constexpr std::int64_t max_kept_weights = 1024;

// The pixels that are deinterleaved between two steps of fetching.
constexpr std::int64_t run_pixels = 16;

// With few images, the lanes go across the bank instead.
template <class Real>
Bank bank_for_lanes(const CorrelateProblem& problem) {
  const Bank bank = find_bank(problem);
  return bank.images.count() >= 8 * full_lanes<Real> ? bank : Bank{.images = problem.batch};
}

// An item of the parallel loop is one group under one mask, with the masks of a bank innermost.
template <class Real>
std::int64_t item_count(const Bank& bank) {
  return divide_up(bank.images.count(), full_lanes<Real>) * bank.masks;
}

double item_cycles(const CorrelateProblem& problem, const Bank& bank) {
  const auto outputs = static_cast<double>(problem.result.item_size());
  const auto terms = static_cast<double>(problem.masks.pixels());
  const double load = 100 + 6 * static_cast<double>(problem.images.pixels());
  // Each row of the image meets each row of the mask once at most.
  const double met = is_zero(problem.extension)
                         ? std::min(static_cast<double>(problem.images.rows) /
                                        static_cast<double>(problem.result.rows),
                                    1.0)
                         : 1;
  return 100 + 2 * terms + outputs * (0.5 * terms * met + 7) +
         load / static_cast<double>(bank.masks);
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
        slots_(bank.masks * problem.masks.pixels() <= max_kept_weights ? bank.masks : 1),
        weights_(slots_ * problem.masks.pixels() * lanes),
        loaded_masks_(slots_),
        sums_(problem.result.item_size() * lanes),
        repeated_(rows_ + cols_),
        windows_(Metric::product, problem.result.cols) {
    const auto [boundary, fill] = problem.extension;
    if (boundary == Boundary::constant) {
      std::fill_n(pixels_.data(), rows_ * cols_ * lanes, static_cast<Real>(fill));
      return;
    }
    const auto [top, left] = problem.padding;
    for (std::int64_t y = 0; y < rows_; ++y)
      repeated_[y] = top + extended_index(y - top, problem.images.rows, boundary);
    for (std::int64_t x = 0; x < cols_; ++x)
      repeated_[rows_ + x] = left + extended_index(x - left, problem.images.cols, boundary);
  }

  void run(std::int64_t group, std::int64_t first_mask, std::int64_t end_mask) {
    const std::int64_t last = bank_.images.count() - 1;
    const std::int64_t item_size = problem_.result.item_size();
    LaneOffsets<Real> images;
    LaneOffsets<Real> masks;
    LaneOffsets<Real> results;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t image = std::min(group * lanes + lane, last);  // Spare lanes repeat it.
      images[lane] = bank_.images.offset(problem_.images.batch_strides, image);
      masks[lane] =
          bank_.images.offset(problem_.masks.batch_strides, image) + first_mask * bank_.mask_stride;
      results[lane] = image * bank_.masks * item_size;
    }
    load_images(images);

    const std::int64_t mask_steps =
        problem_.result.rows * windows_.parts() + divide_up(item_size, run_pixels);
    const std::int64_t item_bytes = item_size * std::int64_t{sizeof(Real)};
    const std::int64_t lane_bytes = bank_.masks * item_bytes;
    const std::int64_t group_bytes = lanes * lane_bytes;
    next_images_ = next_group_of<Real>(problem_.images, images, bank_.masks * mask_steps);
    next_results_ = {
        problem_.result.data, {(group + 1) * group_bytes, group_bytes}, bank_.masks * mask_steps};

    for (std::int64_t mask = first_mask; mask < end_mask; ++mask) {
      Real* const out = static_cast<Real*>(problem_.result.data) + mask * item_size;
      if (group_bytes > max_fetched_bytes) {
        next_results_ = {
            out, {group * group_bytes, item_bytes, lane_bytes, lanes}, mask_steps / 2 + 1};
      }
      sum_rows(load_masks(slots_ > 1 ? mask : 0, masks));
      for (std::int64_t done = 0; done < item_size; done += run_pixels) {
        fetch();
        deinterleave(&sums_[done * lanes], std::min(run_pixels, item_size - done), out + done,
                     results);
      }
      for (std::int64_t& offset : masks) offset += bank_.mask_stride;
    }
  }

 private:
  static constexpr std::int64_t lanes = full_lanes<Real>;

  [[nodiscard]] LaneImage<Real> extended() const { return {pixels_.data(), rows_, cols_}; }

  void load_images(const LaneOffsets<Real>& offsets) {
    const Operand& images = problem_.images;
    const auto [top, left] = problem_.padding;
    const LaneImage<Real> image = extended();
    interleave<Real>(images, offsets, {image.at(top, left), images.rows, images.cols, cols_});

    if (problem_.extension.boundary == Boundary::constant) return;
    const hn::ScalableTag<Real> d;
    for (std::int64_t x = 0; x < cols_; ++x) {
      const std::int64_t from = repeated_[rows_ + x];
      if (from == x) continue;
      for (std::int64_t y = top; y < top + images.rows; ++y) {
        hn::Store(hn::Load(d, image.at(y, from)), d, image.at(y, x));
      }
    }
    for (std::int64_t y = 0; y < rows_; ++y) {
      const std::int64_t from = repeated_[y];
      if (from != y) std::copy_n(image.at(from, 0), cols_ * lanes, image.at(y, 0));
    }
  }

  LaneImage<Real> load_masks(std::int64_t slot, const LaneOffsets<Real>& offsets) {
    const Operand& masks = problem_.masks;
    const LaneImage<Real> weights{&weights_[slot * masks.pixels() * lanes], masks.rows, masks.cols};
    if (loaded_masks_[slot] != offsets) {
      interleave<Real>(masks, offsets, weights);
      loaded_masks_[slot] = offsets;
    }
    return weights;
  }

  void fetch() {
    next_images_.step();
    next_results_.step();
  }

  void sum_rows(const LaneImage<Real>& weights) {
    const Result& result = problem_.result;
    const Operand& masks = problem_.masks;
    const bool zero_padded = is_zero(problem_.extension);
    const std::int64_t first_row = zero_padded ? problem_.padding.top : 0;
    const std::int64_t end_row = zero_padded ? first_row + problem_.images.rows : rows_;

    for (std::int64_t y = 0; y < result.rows; ++y) {
      const std::int64_t begin = std::max<std::int64_t>(first_row - y, 0);
      const std::int64_t end = std::min(end_row - y, masks.rows);
      windows_.sum(extended().at(y + begin, 0), cols_,
                   {weights.at(begin, 0), end - begin, masks.cols},
                   sums_.data() + y * result.cols * lanes, false, [this] { fetch(); });
    }
  }

  const CorrelateProblem& problem_;
  const Bank& bank_;
  std::int64_t rows_;  // Of the extended image.
  std::int64_t cols_;
  Scratch<Real> pixels_;
  std::int64_t slots_;  // Of one mask in each lane.
  Scratch<Real> weights_;
  std::vector<std::optional<LaneOffsets<Real>>> loaded_masks_;
  Scratch<Real> sums_;
  Scratch<std::int64_t> repeated_;  // What each row, and then each column, is a copy of.
  RowOfWindows<Real> windows_;
  Prefetcher next_images_;
  Prefetcher next_results_;
};

template <class Real>
double estimate(const CorrelateProblem& problem) {
  const std::int64_t rows = problem.result.rows + problem.masks.rows - 1;
  const std::int64_t cols = problem.result.cols + problem.masks.cols - 1;
  if (rows * cols > max_extended_pixels || problem.masks.pixels() > max_block_terms) {
    return never;
  }
  const Bank bank = bank_for_lanes<Real>(problem);
  return static_cast<double>(item_count<Real>(bank)) * item_cycles(problem, bank);
}

template <class Real>
void correlate_groups(const CorrelateProblem& problem, const Bank& bank, std::int64_t begin,
                      std::int64_t end) {
  GroupCorrelator<Real> correlator(problem, bank);
  for (std::int64_t group = begin / bank.masks; group * bank.masks < end; ++group) {
    const std::int64_t first = group * bank.masks;
    correlator.run(group, std::max(begin, first) - first, std::min(end - first, bank.masks));
  }
}

template <class Real>
void correlate(const CorrelateProblem& problem) {
  const Bank bank = bank_for_lanes<Real>(problem);
  parallel_for(item_count<Real>(bank), item_cycles(problem, bank) * nanoseconds_a_cycle,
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
