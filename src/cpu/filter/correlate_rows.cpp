// Correlation with the lanes along the rows, for images of any size. A tile of the extended image
// is copied to a buffer, once for all masks of a bank, and summed in strips.
//
// A mask too large for one running sum is cut into blocks, whose results are added with
// compensation. Blocks that meet only zeros are skipped.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/cutting.hpp"
#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "core/portable/trust.hpp"
#include "cpu/filter/sliding.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"
#include "cpu/simd/load.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/filter/correlate_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/filter/strips-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t max_tile_rows = 64;
constexpr std::int64_t max_block_side = 32;

template <class Real>
constexpr std::int64_t max_tile_cols = pitch<Real> - max_block_side;

// How the work is cut. An item of the parallel loop is one tile of one image under one mask, with
// the masks of a bank innermost.
struct Plan {
  Bank bank;
  Tiling tiling;
  Size block;
  std::int64_t items = 0;
  double item_cycles = 0;
};

template <class Real>
Plan make_plan(const CorrelateProblem& problem) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  const Operand& masks = problem.masks;
  const Size result{problem.result.rows, problem.result.cols};
  const Bank bank = find_bank(problem);
  Size block{0, part_length(masks.cols, max_block_side)};
  block.rows = part_length(masks.rows, std::min(max_block_side, max_block_terms / block.cols));
  // A large mask makes even a small image worth sharing among threads.
  const std::int64_t row_limit = masks.pixels() > max_block_terms ? 2 * strip_rows : max_tile_rows;
  const Size tile{
      std::min(result.rows, round_up(part_length(result.rows, row_limit), strip_rows)),
      std::min(result.cols, round_up(part_length(result.cols, max_tile_cols<Real>), lanes))};
  const Tiling tiling{.item = result, .tile = tile};

  const auto vectors = static_cast<double>(computed_rows(tile.rows) * divide_up(tile.cols, lanes));
  const auto met = [&](std::int64_t weights, std::int64_t reach) {
    return static_cast<double>(is_zero(problem.extension) ? std::min(weights, reach) : weights);
  };
  const double terms = met(masks.rows, problem.images.rows + tile.rows + block.rows) *
                       met(masks.cols, problem.images.cols + tile.cols + block.cols);
  // A vector that is loaded serves as many terms as the strip and the block have rows, at most.
  const bool is_narrow = tile.rows == 1 && tile.cols < strip_rows * lanes;
  const double term_cycles = is_narrow ? 3 : std::min(tile.rows, block.rows) == 1 ? 0.85 : 0.55;
  const double blocks = std::ceil(terms / static_cast<double>(block.rows * block.cols));
  const double reloads = blocks > 1 ? blocks * (200 + 5 * vectors) : 0;
  const double load = 100 + 3 * vectors + 10 * static_cast<double>(tile.rows);
  return {.bank = bank,
          .tiling = tiling,
          .block = block,
          .items = problem.batch.count() * tiling.per_item(),
          .item_cycles = 120 + reloads + vectors * (term_cycles * terms + 3) +
                         load / static_cast<double>(bank.masks)};
}

template <class Real>
bool is_all_zero(const Real* values, std::int64_t count) {
  const hn::ScalableTag<Real> d;
  auto bits = hn::Zero(d);
  std::int64_t i = 0;
  for (; i + full_lanes<Real> <= count; i += full_lanes<Real>)
    bits = hn::Or(bits, hn::Load(d, values + i));
  return hn::AllTrue(d, hn::Eq(bits, hn::Zero(d))) &&
         std::all_of(values + i, values + count, [](Real value) { return value == 0; });
}

// One thread's buffers, and what they hold.
template <class Real>
class TileCorrelator {
 public:
  TileCorrelator(const CorrelateProblem& problem, const Plan& plan)
      : problem_(problem),
        plan_(plan),
        pixels_(buffer_rows() * pitch<Real>),
        weights_(max_block_terms) {
    // Spare lanes and rows compute on these, and stale bytes could be slow denormals.
    const std::int64_t cols = std::max(plan.tiling.tile.cols, lanes) + plan.block.cols - 1;
    for (std::int64_t y = 0; y < buffer_rows(); ++y)
      std::fill_n(&pixels_[y * pitch<Real>], cols, 0);
  }

  void run(std::int64_t begin, std::int64_t end) {
    const Bank& bank = plan_.bank;
    const Result& result = problem_.result;
    TileCursor cursor(plan_.tiling, begin / bank.masks);
    std::int64_t mask = begin % bank.masks;
    Tile tile = tile_at(cursor);
    for (std::int64_t item = begin; item < end; mask = 0) {
      cursor.advance();
      const Tile next = tile_at(cursor);
      const Rect& rect = tile.outputs;
      if (is_one_block()) load_pixels(tile, {0, 0, plan_.block.rows, plan_.block.cols});
      for (; mask < bank.masks && item < end; ++mask, ++item) {
        Real* out = static_cast<Real*>(result.data) +
                    (tile.image * bank.masks + mask) * result.item_size() + rect.top * result.cols +
                    rect.left;
        const std::int64_t mask_offset = tile.mask_offset + mask * bank.mask_stride;
        if (is_one_block()) {
          sum_tile(pixels_.data(), whole_mask(mask_offset),
                   {out, rect.rows, rect.cols, result.cols},
                   mask == bank.masks - 1 ? upcoming(next) : Upcoming{});
        } else {
          sum_blocks(tile, mask_offset, out);
        }
      }
      tile = next;
    }
  }

 private:
  static constexpr std::int64_t lanes = full_lanes<Real>;

  struct Tile {
    std::int64_t image;
    std::int64_t image_offset;
    std::int64_t mask_offset;  // Of the bank's first.
    Rect outputs;
  };

  [[nodiscard]] std::int64_t buffer_rows() const {
    return round_up(plan_.tiling.tile.rows, strip_rows) + plan_.block.rows - 1;
  }

  [[nodiscard]] bool is_one_block() const {
    return plan_.block == Size{problem_.masks.rows, problem_.masks.cols};
  }

  [[nodiscard]] Tile tile_at(const TileCursor& cursor) const {
    const Batch& images = plan_.bank.images;
    return {.image = cursor.item(),
            .image_offset = images.offset(problem_.images.batch_strides, cursor.item()),
            .mask_offset = images.offset(problem_.masks.batch_strides, cursor.item()),
            .outputs = cursor.rect()};
  }

  [[nodiscard]] Upcoming upcoming(const Tile& tile) const {
    const Operand& images = problem_.images;
    if (images.col_stride != 1) return {};
    const std::int64_t element = size_of(images.dtype);
    // The rows above these were read with the tile above.
    const std::int64_t top =
        tile.outputs.top == 0 ? 0
                              : tile.outputs.top - problem_.padding.top + problem_.masks.rows - 1;
    const std::int64_t offset = tile.image_offset + top * images.row_stride + tile.outputs.left;
    return {images.data, offset * element, images.row_stride * element, element};
  }

  // Loads the pixels that `part` of the mask meets in a tile.
  void load_pixels(const Tile& tile, const Rect& part) {
    const Rect rect{tile.outputs.top + part.top - problem_.padding.top,
                    tile.outputs.left + part.left - problem_.padding.left,
                    tile.outputs.rows + part.rows - 1, tile.outputs.cols + part.cols - 1};
    const Operand& images = problem_.images;
    // A constant border round whole images is still in place from the last one.
    const bool same_border = problem_.extension.boundary == Boundary::constant &&
                             rect == loaded_rect_ && plan_.tiling.tile == plan_.tiling.item &&
                             is_one_block();
    if (same_border) {
      load_rect(images, tile.image_offset, {0, 0, images.rows, images.cols}, {},
                &pixels_[-rect.top * pitch<Real> - rect.left], pitch<Real>);
    } else {
      load_rect(images, tile.image_offset, rect, problem_.extension, pixels_.data(), pitch<Real>);
    }
    loaded_rect_ = rect;
  }

  Block<Real> load_block(std::int64_t mask_offset, const Rect& part) {
    load_rect(problem_.masks, mask_offset, part, {}, weights_.data(), part.cols);
    return {weights_.data(), part.rows, part.cols};
  }

  Block<Real> whole_mask(std::int64_t mask_offset) {
    const auto [rows, cols] = plan_.block;
    if (loaded_mask_ != mask_offset) load_block(mask_offset, {0, 0, rows, cols});
    loaded_mask_ = mask_offset;
    return {weights_.data(), rows, cols};
  }

  // The weights along an axis that meet more than zero padding, for windows from pixel `start` on.
  [[nodiscard]] portable::Range weights_met(std::int64_t start, std::int64_t windows,
                                            std::int64_t weights, std::int64_t pixels) const {
    if (!is_zero(problem_.extension)) return {0, static_cast<int>(weights)};
    return portable::weights_inside(start + windows - 1, static_cast<int>(weights),
                                    static_cast<int>(pixels + windows - 1));
  }

  [[nodiscard]] bool is_black() const {
    for (std::int64_t y = 0; y < loaded_rect_->rows; ++y) {
      if (!is_all_zero(&pixels_[y * pitch<Real>], loaded_rect_->cols)) return false;
    }
    return true;
  }

  bool has_finite_weights(std::int64_t mask_offset) {
    if (finite_mask_.first != mask_offset) {
      finite_mask_ = {mask_offset, is_finite<Real>(problem_.masks, mask_offset)};
    }
    return finite_mask_.second;
  }

  void sum_blocks(const Tile& tile, std::int64_t mask_offset, Real* out) {
    const Operand& masks = problem_.masks;
    const Rect& rect = tile.outputs;
    const std::int64_t stride = round_up(rect.cols, lanes);
    const std::int64_t count = rect.rows * stride;
    const Scratch<Real> buffer(3 * count);
    std::fill_n(buffer.data(), 3 * count, 0);
    Real* const total = &buffer[count];
    const portable::Range rows =
        weights_met(rect.top - problem_.padding.top, rect.rows, masks.rows, problem_.images.rows);
    const portable::Range cols =
        weights_met(rect.left - problem_.padding.left, rect.cols, masks.cols, problem_.images.cols);
    for (std::int64_t top = rows.begin; top < rows.end; top += plan_.block.rows) {
      for (std::int64_t left = cols.begin; left < cols.end; left += plan_.block.cols) {
        stop_if_interrupted();
        const Rect part{top, left, std::min(plan_.block.rows, rows.end - top),
                        std::min(plan_.block.cols, cols.end - left)};
        load_pixels(tile, part);
        if (is_black() && has_finite_weights(mask_offset)) continue;
        sum_tile<Real>(pixels_.data(), load_block(mask_offset, part),
                       {buffer.data(), rect.rows, std::max(rect.cols, lanes), stride}, {});
        add_compensated(buffer.data(), count, total, total + count);
      }
    }
    for (std::int64_t y = 0; y < rect.rows; ++y) {
      std::copy_n(total + y * stride, rect.cols, out + y * problem_.result.cols);
    }
  }

  const CorrelateProblem& problem_;
  const Plan& plan_;
  Scratch<Real> pixels_;
  Scratch<Real> weights_;
  std::optional<Rect> loaded_rect_;
  std::optional<std::int64_t> loaded_mask_;
  std::pair<std::optional<std::int64_t>, bool> finite_mask_;
};

template <class Real>
void correlate_tiles(const CorrelateProblem& problem, const Plan& plan, std::int64_t begin,
                     std::int64_t end) {
  TileCorrelator<Real>(problem, plan).run(begin, end);
}

template <class Real>
void correlate(const CorrelateProblem& problem) {
  const Plan plan = make_plan<Real>(problem);
  parallel_for(plan.items, plan.item_cycles * nanoseconds_a_cycle,
               [&](std::int64_t begin, std::int64_t end) {
                 correlate_tiles<Real>(problem, plan, begin, end);
               });
}

}  // namespace

double estimate_along_rows(const CorrelateProblem& problem) {
  const Plan plan = problem.result.dtype == DType::float32 ? make_plan<float>(problem)
                                                           : make_plan<double>(problem);
  return static_cast<double>(plan.items) * plan.item_cycles;
}

void run_along_rows(const CorrelateProblem& problem) {
  problem.result.dtype == DType::float32 ? correlate<float>(problem) : correlate<double>(problem);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(estimate_along_rows);
HWY_EXPORT(run_along_rows);

double cycles_along_rows(const CorrelateProblem& problem) {
  return TILEWISE_DISPATCH(estimate_along_rows)(problem);
}

void correlate_along_rows(const CorrelateProblem& problem) {
  TILEWISE_DISPATCH(run_along_rows)(problem);
}

}  // namespace tilewise::cpu
#endif
