// Correlation with the lanes along the rows, for images of any size. A tile of the extended image
// is copied to a buffer of fixed pitch, which makes every address a constant offset. A column of
// eight output vectors then stays in registers while the mask passes by, a column at a time, so
// each unaligned load serves as many outputs as the mask has rows.
//
// A mask too large for one running sum is cut into blocks, whose results are added with
// compensation.
#include <algorithm>
#include <cstdint>
#include <optional>

#include "cpu/load.hpp"
#include "core/parallel.hpp"
#include "cpu/scratch.hpp"
#include "cpu/sliding.hpp"
#include "cpu/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/correlate_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/slide-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int strip_rows = 8;
constexpr int max_taps = HWY_TARGET == HWY_SCALAR ? 1 : vector_registers == 32 ? 7 : 5;
constexpr std::int64_t max_tile_rows = 64;
constexpr std::int64_t max_block_side = 32;

// An odd number of cache lines, so that a column's vectors fall into different sets.
template <class Real>
constexpr std::int64_t pitch = 37 * cache_line_bytes / std::int64_t{sizeof(Real)};

template <class Real>
constexpr std::int64_t max_tile_cols = pitch<Real> - max_block_side;

// Part of a mask, dense.
template <class Real>
struct Block {
  const Real* weights;
  std::int64_t rows;
  std::int64_t cols;
};

// Where a tile's sums go.
template <class Real>
struct Sums {
  Real* data;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t stride;
};

// The source's pixels that the next tile will read.
struct Upcoming {
  const void* data = nullptr;
  std::int64_t offset = 0;  // All in bytes.
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
};

// Adds the terms of `taps` rows of the mask, which are at most Taps.
template <int Taps, int Rows, class Real>
HWY_INLINE void add_mask_rows(Vector<Real> (&sums)[Rows], const Real* pixels, const Real* weights,
                              std::int64_t taps, std::int64_t cols) {
  if constexpr (Taps > 1) {
    if (taps < Taps) return add_mask_rows<Taps - 1>(sums, pixels, weights, taps, cols);
  }
#pragma GCC unroll 1
  for (std::int64_t x = 0; x < cols; ++x) {
    Vector<Real> column[Taps];
#pragma GCC unroll 32
    for (int y = 0; y < Taps; ++y)
      column[y] = hn::Set(hn::ScalableTag<Real>(), weights[y * cols + x]);
    slide<Metric::product, pitch<Real>>(sums, pixels + x, column);
  }
}

// Computes Rows rows and stores those that `out` has. The last vector overlaps the one before it.
template <int Rows, class Real>
HWY_NOINLINE void sum_strip(const Real* pixels, const Block<Real> block, std::int64_t taps,
                            const Sums<Real> out, const Upcoming upcoming) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = lane_count<Real>;
  constexpr auto element = std::int64_t{sizeof(Real)};
  const std::int64_t last = std::max<std::int64_t>(out.cols - lanes, 0);
  for (std::int64_t next = 0; next < out.cols; next += lanes) {
    const std::int64_t x = std::min(next, last);
    if (next * element % cache_line_bytes == 0) {
      for (int y = 0; y < Rows; ++y) prefetch(out.data, ((y + Rows) * out.stride + next) * element);
    }
    if (upcoming.data != nullptr && next * upcoming.col_stride % cache_line_bytes == 0) {
      for (int y = 0; y < Rows; ++y) {
        prefetch(upcoming.data,
                 upcoming.offset + y * upcoming.row_stride + next * upcoming.col_stride);
      }
    }
    Vector<Real> sums[Rows];
#pragma GCC unroll 32
    for (Vector<Real>& sum : sums) sum = hn::Zero(d);
    for (std::int64_t y = 0; y < block.rows; y += taps) {
      add_mask_rows<max_taps>(sums, pixels + y * pitch<Real> + x, block.weights + y * block.cols,
                              std::min(taps, block.rows - y), block.cols);
    }
    if (out.cols >= lanes) {
#pragma GCC unroll 32
      for (int y = 0; y < Rows; ++y) {
        if (y < out.rows) hn::StoreU(sums[y], d, out.data + y * out.stride + x);
      }
    } else {
      HWY_ALIGN Real narrow[Rows][lanes];
#pragma GCC unroll 32
      for (int y = 0; y < Rows; ++y) hn::Store(sums[y], d, narrow[y]);
      for (int y = 0; y < out.rows; ++y) {
        hn::SafeCopyN(out.cols, d, narrow[y], out.data + y * out.stride);
      }
    }
  }
}

// The rows that the strips compute for so many of the result.
constexpr std::int64_t computed_rows(std::int64_t rows) {
  return rows % strip_rows == 1 ? rows : round_up(rows, strip_rows / 2);
}

template <class Real>
void sum_tile(const Real* pixels, const Block<Real>& block, const Sums<Real>& out,
              Upcoming upcoming) {
  const std::int64_t taps = even_part(block.rows, max_taps);
  for (std::int64_t y = 0; y < out.rows; y += strip_rows) {
    const std::int64_t rows = std::min<std::int64_t>(out.rows - y, strip_rows);
    const Sums<Real> strip{out.data + y * out.stride, rows, out.cols, out.stride};
    const Real* from = pixels + y * pitch<Real>;
    if (rows > strip_rows / 2) {
      sum_strip<strip_rows>(from, block, taps, strip, upcoming);
    } else if (rows > 1) {
      sum_strip<strip_rows / 2>(from, block, taps, strip, upcoming);
    } else {
      sum_strip<1>(from, block, taps, strip, upcoming);
    }
    upcoming.offset += strip_rows * upcoming.row_stride;
  }
}

// How the work is cut. An item of the parallel loop is one tile of one image under one mask, with
// the masks of a bank innermost.
struct Tiling {
  Bank bank;
  Size tile;
  Size tiles;
  Size block;
  std::int64_t items = 0;
  double item_cycles = 0;
};

template <class Real>
Tiling plan_tiling(const CorrelateProblem& problem) {
  constexpr std::int64_t lanes = lane_count<Real>;
  const Operand& masks = problem.masks;
  const Result& result = problem.result;
  Tiling tiling;
  tiling.bank = find_bank(problem);
  tiling.block.cols = even_part(masks.cols, max_block_side);
  tiling.block.rows =
      even_part(masks.rows, std::min(max_block_side, max_block_terms / tiling.block.cols));
  // A large mask makes even a small image worth sharing among threads.
  const std::int64_t row_limit = masks.pixels() > max_block_terms ? 2 * strip_rows : max_tile_rows;
  tiling.tile = {
      std::min(result.rows, round_up(even_part(result.rows, row_limit), strip_rows)),
      std::min(result.cols, round_up(even_part(result.cols, max_tile_cols<Real>), lanes))};
  tiling.tiles = {divide_up(result.rows, tiling.tile.rows),
                  divide_up(result.cols, tiling.tile.cols)};
  tiling.items = problem.batch.count() * tiling.tiles.rows * tiling.tiles.cols;

  const auto vectors =
      static_cast<double>(computed_rows(tiling.tile.rows) * divide_up(tiling.tile.cols, lanes));
  const double load = 100 + 3 * vectors + 10 * static_cast<double>(tiling.tile.rows);
  tiling.item_cycles = 120 + vectors * (0.55 * static_cast<double>(masks.pixels()) + 3) +
                       load / static_cast<double>(tiling.bank.masks);
  return tiling;
}

// One thread's buffers, and what they hold.
template <class Real>
class TileCorrelator {
 public:
  TileCorrelator(const CorrelateProblem& problem, const Tiling& tiling)
      : problem_(problem),
        tiling_(tiling),
        pixels_(buffer_rows() * pitch<Real>),
        weights_(max_block_terms) {
    // Spare lanes and rows compute on these, and stale bytes could be slow denormals.
    const std::int64_t cols = std::max(tiling.tile.cols, lanes) + tiling.block.cols - 1;
    for (std::int64_t y = 0; y < buffer_rows(); ++y)
      std::fill_n(&pixels_[y * pitch<Real>], cols, 0);
  }

  void run(std::int64_t begin, std::int64_t end) {
    const Bank& bank = tiling_.bank;
    const Result& result = problem_.result;
    std::int64_t index = begin / bank.masks;
    std::int64_t mask = begin % bank.masks;
    Tile tile = tile_at(index);
    for (std::int64_t item = begin; item < end; mask = 0) {
      const Tile next = tile_at(++index);
      const Rect& rect = tile.outputs;
      if (is_one_block()) load_pixels(tile, {0, 0, tiling_.block.rows, tiling_.block.cols});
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
  static constexpr std::int64_t lanes = lane_count<Real>;

  struct Tile {
    std::int64_t image;
    std::int64_t image_offset;
    std::int64_t mask_offset;  // Of the bank's first.
    Rect outputs;
  };

  [[nodiscard]] std::int64_t buffer_rows() const {
    return round_up(tiling_.tile.rows, strip_rows) + tiling_.block.rows - 1;
  }

  [[nodiscard]] bool is_one_block() const {
    return tiling_.block == Size{problem_.masks.rows, problem_.masks.cols};
  }

  [[nodiscard]] Tile tile_at(std::int64_t index) const {
    const std::int64_t left = index % tiling_.tiles.cols * tiling_.tile.cols;
    const std::int64_t band = index / tiling_.tiles.cols;
    const std::int64_t top = band % tiling_.tiles.rows * tiling_.tile.rows;
    const std::int64_t image = band / tiling_.tiles.rows;
    return {image,
            tiling_.bank.images.offset(problem_.images.batch_strides, image),
            tiling_.bank.images.offset(problem_.masks.batch_strides, image),
            {top, left, std::min(tiling_.tile.rows, problem_.result.rows - top),
             std::min(tiling_.tile.cols, problem_.result.cols - left)}};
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
                             rect == loaded_rect_ && rect.top <= 0 &&
                             rect.top + rect.rows >= images.rows && rect.left <= 0 &&
                             rect.left + rect.cols >= images.cols;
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
    const auto [rows, cols] = tiling_.block;
    if (loaded_mask_ != mask_offset) load_block(mask_offset, {0, 0, rows, cols});
    loaded_mask_ = mask_offset;
    return {weights_.data(), rows, cols};
  }

  void sum_blocks(const Tile& tile, std::int64_t mask_offset, Real* out) {
    const Operand& masks = problem_.masks;
    const Rect& rect = tile.outputs;
    const std::int64_t stride = round_up(rect.cols, lanes);
    const std::int64_t count = rect.rows * stride;
    const Scratch<Real> buffer(3 * count);
    std::fill_n(buffer.data(), 3 * count, 0);
    Real* const total = &buffer[count];
    for (std::int64_t top = 0; top < masks.rows; top += tiling_.block.rows) {
      for (std::int64_t left = 0; left < masks.cols; left += tiling_.block.cols) {
        const Rect part{top, left, std::min(tiling_.block.rows, masks.rows - top),
                        std::min(tiling_.block.cols, masks.cols - left)};
        load_pixels(tile, part);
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
  const Tiling& tiling_;
  Scratch<Real> pixels_;
  Scratch<Real> weights_;
  std::optional<Rect> loaded_rect_;
  std::optional<std::int64_t> loaded_mask_;
};

template <class Real>
void correlate_tiles(const CorrelateProblem& problem, const Tiling& tiling, std::int64_t begin,
                     std::int64_t end) {
  TileCorrelator<Real>(problem, tiling).run(begin, end);
}

template <class Real>
void correlate(const CorrelateProblem& problem) {
  const Tiling tiling = plan_tiling<Real>(problem);
  parallel_for(tiling.items, tiling.item_cycles * nanoseconds_a_cycle,
               [&](std::int64_t begin, std::int64_t end) {
                 correlate_tiles<Real>(problem, tiling, begin, end);
               });
}

}  // namespace

double estimate_along_rows(const CorrelateProblem& problem) {
  const Tiling tiling = problem.result.dtype == DType::float32 ? plan_tiling<float>(problem)
                                                               : plan_tiling<double>(problem);
  return static_cast<double>(tiling.items) * tiling.item_cycles;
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
