// A matrix product, with lanes along the result's rows. A thread takes a tile of the result and
// goes through its terms in steps. A step's part of the right matrix is copied into a panel in the
// second-level cache, and a few rows of the left one into the first; blocks of those rows by three
// vectors then stay in registers.
//
// Steps cost 192 roundings, runs of steps 32 more, and runs are added with compensation. A long sum
// with few outputs is cut into chunks for the threads. All of these cuts depend on the problem
// alone. The tiles change no bit, so they may depend on the threads.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "core/cutting.hpp"
#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/sums/sums.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sums/multiply.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int block_rows = has_32_registers ? 8 : 4;
constexpr int block_vectors = 3;
constexpr std::int64_t max_step_terms = 192;
constexpr std::int64_t max_run_terms = 32 * max_step_terms;
constexpr std::int64_t panel_bytes = std::int64_t{256} << 10;
constexpr std::int64_t max_tile_rows = 256;
constexpr std::int64_t max_chunks = 32;
constexpr std::int64_t min_chunk_terms = 4 * max_step_terms;
constexpr std::int64_t max_chunked_outputs = 1 << 17;  // Of all chunks together.

// One step's operands for some rows. `right` and `earlier` have the same pitch, and whole vectors.
template <class Real>
struct Step {
  const Real* left;  // Its rows are max_step_terms apart.
  const Real* right;
  const Real* earlier;  // The sums of the steps before, if there were any.
  std::int64_t pitch;
  std::int64_t terms;
};

// Computes a block from column `x` on, and stores what `out` has of it.
template <int Rows, int Vectors, class Real>
HWY_INLINE void multiply_block(const Step<Real>& step, std::int64_t x, const Sums<Real>& out) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  Vector<Real> sums[Rows * Vectors];
#pragma GCC unroll 32
  for (Vector<Real>& sum : sums) sum = hn::Zero(d);
  const Real* right = step.right + x;
#pragma GCC unroll 1
  for (std::int64_t k = 0; k < step.terms; ++k, right += step.pitch) {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i) {
      sums[i] = hn::MulAdd(hn::Set(d, step.left[i / Vectors * max_step_terms + k]),
                           hn::Load(d, right + i % Vectors * lanes), sums[i]);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Vectors; ++i) {
    const int y = i / Vectors;
    const std::int64_t col = x + i % Vectors * lanes;
    if (y >= out.rows) break;
    if (step.earlier) sums[i] = hn::Add(sums[i], hn::Load(d, step.earlier + y * step.pitch + col));
    store_at_most(sums[i], d, out.data + y * out.stride + col, out.cols - col);
  }
}

template <int Rows, class Real>
HWY_NOINLINE void multiply_rows(const Step<Real> step, const Sums<Real> out) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  std::int64_t x = 0;
  for (; x + (block_vectors - 1) * lanes < out.cols; x += block_vectors * lanes) {
    multiply_block<Rows, block_vectors>(step, x, out);
  }
  for (; x < out.cols; x += lanes) multiply_block<Rows, 1>(step, x, out);
}

// Calls `body(offset, done, length)` for each run of `count` elements that lies within one fold.
template <class Body>
void for_each_run(const Fold& fold, std::int64_t stride, std::int64_t first, std::int64_t count,
                  const Body& body) {
  if (fold.length == 0) return body(first * stride, 0, count);
  auto [row, col] = std::div(first, fold.length);
  for (std::int64_t done = 0; done < count; done += fold.length - col, col = 0, ++row) {
    body(row * fold.stride + col * stride, done, std::min(count - done, fold.length - col));
  }
}

// One thread's buffers.
template <class Real>
class TileMultiplier {
 public:
  TileMultiplier(const MatrixProduct& product, Size tile)
      : product_(product),
        // An odd number of cache lines, so that a column's vectors fall into different sets.
        pitch_((divide_up(tile.cols, line) | 1) * line),
        sums_count_(product.left.cols > max_step_terms ? tile.rows * pitch_ : 0),
        left_(block_rows * max_step_terms),
        right_(std::min(product.left.cols, max_step_terms) * pitch_),
        sums_(sums_count_) {
    // Spare lanes and rows compute on these, and stale bytes could be slow denormals.
    std::fill_n(left_.data(), block_rows * max_step_terms, 0);
    std::fill_n(right_.data(), std::min(product.left.cols, max_step_terms) * pitch_, 0);
    std::fill_n(sums_.data(), sums_count_, 0);
  }

  // Writes the sums of `count` terms from `first` on to the tile's place in `result`.
  void sum(const TileCursor& at, std::int64_t first, std::int64_t count, Real* result) const {
    const Rect tile = at.rect();
    const std::int64_t stride = product_.result_row_stride;
    Real* const corner = result + product_.batch.offset(product_.result_strides, at.item()) +
                         tile.top * stride + tile.left;
    if (count <= max_run_terms) return sum_run(at, first, count, corner, stride);

    const Scratch<Real> total(2 * sums_count_);
    std::fill_n(total.data(), 2 * sums_count_, 0);
    for (std::int64_t done = 0; done < count; done += max_run_terms) {
      stop_if_interrupted();
      sum_run(at, first + done, std::min(max_run_terms, count - done), sums_.data(), pitch_);
      add_compensated(sums_.data(), sums_count_, total.data(), &total[sums_count_]);
    }
    for (std::int64_t y = 0; y < tile.rows; ++y) {
      std::copy_n(&total[y * pitch_], tile.cols, corner + y * stride);
    }
  }

 private:
  static constexpr std::int64_t lanes = full_lanes<Real>;
  static constexpr std::int64_t line = cache_line_bytes / sizeof(Real);

  void sum_run(const TileCursor& at, std::int64_t first, std::int64_t count, Real* out,
               std::int64_t out_stride) const {
    const Rect tile = at.rect();
    const std::int64_t left_offset = product_.batch.offset(product_.left.batch_strides, at.item());
    const std::int64_t step_terms = part_length(count, max_step_terms);
    for (std::int64_t done = 0; done < count; done += step_terms) {
      const std::int64_t terms = std::min(step_terms, count - done);
      const bool is_last = done + terms == count;
      load_panel(at.item(), {first + done, tile.left, terms, tile.cols});
      for (std::int64_t y = 0; y < tile.rows; y += block_rows) {
        const std::int64_t rows = std::min<std::int64_t>(block_rows, tile.rows - y);
        for_each_run(product_.left_cols, product_.left.col_stride, first + done, terms,
                     [&](std::int64_t offset, std::int64_t x, std::int64_t length) {
                       load_rect(product_.left, left_offset + offset,
                                 {tile.top + y, 0, rows, length}, {}, &left_[x], max_step_terms);
                     });
        const Step<Real> step{left_.data(), right_.data(), done > 0 ? &sums_[y * pitch_] : nullptr,
                              pitch_, terms};
        const Sums<Real> to{is_last ? out + y * out_stride : &sums_[y * pitch_], rows, tile.cols,
                            is_last ? out_stride : pitch_};
        rows > block_rows / 2 ? multiply_rows<block_rows>(step, to)
                              : multiply_rows<block_rows / 2>(step, to);
      }
    }
  }

  void load_panel(std::int64_t item, const Rect& rect) const {
    const Operand& right = product_.right;
    const std::int64_t start = product_.batch.offset(right.batch_strides, item);
    for_each_run(product_.right_rows, right.row_stride, rect.top, rect.rows,
                 [&](std::int64_t offset, std::int64_t y, std::int64_t rows) {
                   load_panel_rows(start + offset, rows, rect, &right_[y * pitch_]);
                 });
  }

  void load_panel_rows(std::int64_t start, std::int64_t rows, const Rect& rect, Real* to) const {
    const Operand& right = product_.right;
    if (product_.right_cols.length != 0 ||
        std::abs(right.row_stride) >= std::abs(right.col_stride)) {
      return for_each_run(product_.right_cols, right.col_stride, rect.left, rect.cols,
                          [&](std::int64_t offset, std::int64_t x, std::int64_t cols) {
                            load_rect(right, start + offset, {0, 0, rows, cols}, {}, to + x,
                                      pitch_);
                          });
    }
    for (std::int64_t x = 0; x < rect.cols; x += lanes) {
      LaneOffsets<Real> columns;
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        columns[lane] = start + (rect.left + std::min(x + lane, rect.cols - 1)) * right.col_stride;
      }
      interleave<Real>(right, columns, {to + x, rows, 1, pitch_ / lanes});
    }
  }

  const MatrixProduct& product_;
  std::int64_t pitch_;
  std::int64_t sums_count_;
  Scratch<Real> left_;
  Scratch<Real> right_;
  Scratch<Real> sums_;
};

// The largest tiles that suit the cache, and of which every thread gets a few.
template <class Real>
Tiling tiling_of(const MatrixProduct& product, std::int64_t chunks) {
  constexpr std::int64_t block_cols = block_vectors * full_lanes<Real>;
  constexpr std::int64_t max_tile_cols = 2048;
  const Size item{product.result.rows, product.result.cols};
  const auto tiled_by = [&](Size limit) {
    return Tiling{item,
                  {std::min(item.rows, round_up(part_length(item.rows, limit.rows), block_rows)),
                   std::min(item.cols, round_up(part_length(item.cols, limit.cols), block_cols))}};
  };
  const std::int64_t column_bytes = std::min(product.left.cols, max_step_terms) * sizeof(Real);
  Size limit{std::min(item.rows, max_tile_rows),
             std::min({item.cols, max_tile_cols, panel_bytes / column_bytes})};
  const std::int64_t wanted = 4 * std::int64_t{thread_count() - 1};
  while (product.batch.count() * chunks * tiled_by(limit).per_item() < wanted &&
         std::max(limit.rows, limit.cols) > 2 * block_cols) {
    (limit.rows > limit.cols ? limit.rows : limit.cols) /= 2;
  }
  return tiled_by(limit);
}

template <class Real>
void multiply_as(const MatrixProduct& product) {
  const std::int64_t terms = product.left.cols;
  const std::int64_t outputs = product.batch.count() * product.result.item_size();
  const std::int64_t chunks = std::clamp<std::int64_t>(
      std::min(terms / min_chunk_terms, max_chunked_outputs / outputs), 1, max_chunks);
  const Tiling tiling = tiling_of<Real>(product, chunks);
  const std::int64_t tiles = product.batch.count() * tiling.per_item();
  const Scratch<Real> copies(chunks > 1 ? chunks * outputs : 0);
  Real* const out = chunks > 1 ? copies.data() : static_cast<Real*>(product.result.data);

  const auto sum_tiles = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    const TileMultiplier<Real> multiplier(product, tiling.tile);
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t chunk = task / tiles;
      const std::int64_t first = chunk * terms / chunks;
      multiplier.sum({tiling, task % tiles}, first, (chunk + 1) * terms / chunks - first,
                     out + chunk * outputs);
    }
  };
  const std::int64_t vectors = divide_up(tiling.tile.cols, full_lanes<Real>);
  const std::int64_t operations = (tiling.tile.rows + 8) * vectors * (terms / chunks + 8);
  parallel_for(chunks * tiles, 100 + 0.2 * static_cast<double>(operations), sum_tiles);
  if (chunks > 1) add_chunks(copies.data(), chunks, outputs, product.result);
}

}  // namespace

void run_multiply(const MatrixProduct& product) {
  product.result.dtype == DType::float32 ? multiply_as<float>(product)
                                         : multiply_as<double>(product);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_multiply);

void multiply(const MatrixProduct& product) { TILEWISE_DISPATCH(run_multiply)(product); }

}  // namespace tilewise::cpu
#endif
