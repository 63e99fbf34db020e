// The figures are an H100's, from timing each tile by itself on products that suit it. Times are
// in microseconds, beyond that of a launch.
#include "cuda/sums/product_tiling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "cuda/planning/describe.hpp"

namespace tilewise::cuda {
namespace {

using device::FactorShape;
using device::MultiplyShape;

// Leaves the kernel's ints room for a tile beyond the matrix.
constexpr std::int64_t max_side = (std::int64_t{1} << 31) - (1 << 16);

// Of the 264 roundings that a long sum may cost, add_parts may take 50.
constexpr int whole_round_terms = 256;
constexpr int part_round_terms = 192;

constexpr std::int64_t max_partial_bytes = 8 << 20;

// For each multiprocessor and microsecond.
constexpr double peak_terms = 253'000;  // In float32.
constexpr double matrix_units_gain = 2.2;
constexpr double memory_bytes = 22'000;
constexpr double cache_bytes = 60'000;

constexpr double cache_capacity = 24e6;
constexpr double step_latency = 0.45;
constexpr double second_launch = 2.5;

// Each also serves with its sides swapped.
struct Tile {
  Size block;
  Size thread;
  int depth;
  double share;  // Of the peak.
};

// Those whose threads have one column are for lines that lie apart, and so want long steps.
constexpr auto tiles = std::to_array<Tile>({{{128, 128}, {8, 8}, 8, 0.67},
                                            {{64, 128}, {8, 8}, 16, 0.65},
                                            {{32, 128}, {8, 4}, 16, 0.58},
                                            {{16, 128}, {8, 4}, 16, 0.48},
                                            {{8, 256}, {8, 4}, 8, 0.41},
                                            {{4, 256}, {4, 4}, 8, 0.27},
                                            {{2, 256}, {2, 4}, 8, 0.14},
                                            {{8, 128}, {8, 1}, 32, 0.13},
                                            {{2, 128}, {2, 1}, 32, 0.05},
                                            {{64, 64}, {4, 4}, 16, 0.43},
                                            {{32, 32}, {4, 4}, 16, 0.42},
                                            {{16, 16}, {2, 2}, 32, 0.19}});

// The rows of `lines` are the factor's lines. Lanes load along the axis whose elements lie closer.
FactorShape factor_of(const Operand& lines, std::int64_t block, std::int64_t thread) {
  return {.access = {.type = code_of(lines.dtype), .width = 4},
          .by_terms = std::abs(lines.col_stride) <= std::abs(lines.row_stride) ? 1 : 0,
          .thread_lines = narrow(thread),
          .threads = narrow(block / thread)};
}

class Model {
 public:
  Model(const MatrixProduct& product, const Limits& limits)
      : product_(product),
        limits_(limits),
        right_(transposed(product.right)),
        terms_(product.left.cols),
        result_bytes_(result_bytes(product.batch, product.result)),
        items_(static_cast<double>(product.batch.count())),
        best_time_(time_of_single_sums()) {}

  void consider(const Tile& tile) {
    MultiplyShape shape{
        .left = factor_of(product_.left, tile.block.rows, tile.thread.rows),
        .right = factor_of(right_, tile.block.cols, tile.thread.cols),
        .real = code_of(product_.result.dtype),
        .depth =
            std::clamp(narrow(std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(terms_, 32))), 4,
                       tile.depth)};
    // Rows that are no whole packs take more instructions to load, which longer steps hide.
    if (shape.depth == 8 && terms_ > 8 && terms_ % 4 != 0 && tile.block.rows == tile.block.cols)
      shape.depth = 16;
    const bool fills_warps = shape.left.threads % 8 == 0 && shape.right.threads % 4 == 0 &&
                             std::min(tile.thread.rows, tile.thread.cols) >= 2 && shape.depth >= 8;
    shape.uses_matrix_units =
        fills_warps && shape.real == types::float64 && limits_.arch >= 90 ? 1 : 0;
    const double share = tile.share * (shape.uses_matrix_units != 0 ? matrix_units_gain : 1);
    const int resident = consider_parts(shape, share, 1);
    // Too few tiles to fill the GPU are cut along the sum.
    const std::int64_t parts =
        std::min({std::int64_t{limits_.multiprocessors} * resident / count_tiles(shape),
                  terms_ / shape.depth / 2, max_partial_bytes / result_bytes_});
    if (parts > 1) consider_parts(shape, share, parts);
  }

  [[nodiscard]] const std::optional<ProductTiling>& best() const { return best_; }
  [[nodiscard]] double best_time() const { return best_time_; }

 private:
  static double bytes_of(const Operand& matrix) {
    return static_cast<double>(matrix.pixels()) * size_of(matrix.dtype);
  }

  [[nodiscard]] double time_to_move(double bytes, double rate = memory_bytes) const {
    return bytes / rate / limits_.multiprocessors;
  }

  // They read the larger matrix once for each line of the other.
  [[nodiscard]] double time_of_single_sums() const {
    const Operand& larger = product_.left.rows > right_.rows ? product_.left : right_;
    const double bytes = bytes_of(product_.left) + bytes_of(right_);
    const bool is_cached = bytes < cache_capacity;
    const double terms = items_ * static_cast<double>(product_.result.item_size()) *
                         static_cast<double>(std::max<std::int64_t>(terms_, 4));
    const double loads = terms * std::max(size_of(larger.dtype), is_cached ? 3 : 1);
    return std::max(time_to_move(loads, is_cached ? cache_bytes : memory_bytes),
                    time_to_move(items_ * bytes + static_cast<double>(result_bytes_)));
  }

  [[nodiscard]] std::int64_t count_tiles(const MultiplyShape& shape) const {
    return product_.batch.count() * divide_up(product_.result.rows, shape.left.lines()) *
           divide_up(product_.result.cols, shape.right.lines());
  }

  // Memory serves short runs of many lines slowly: 32 bytes at 45% of its rate, and 128 at 80%.
  [[nodiscard]] double cost_in_bytes(const Operand& lines, const FactorShape& factor,
                                     int depth) const {
    const bool is_in_runs = factor.by_terms != 0 && terms_ > depth;
    return bytes_of(lines) * (is_in_runs ? 1 + 40.0 / (depth * size_of(lines.dtype)) : 1);
  }

  // Returns how many blocks a multiprocessor holds.
  int consider_parts(MultiplyShape shape, double share, std::int64_t wanted_parts) {
    const std::int64_t steps = divide_up(divide_up(terms_, wanted_parts), shape.depth);
    const std::int64_t part_terms = steps * shape.depth;
    const std::int64_t parts = divide_up(terms_, part_terms);
    const int round_terms = parts == 1 ? whole_round_terms : part_round_terms;
    shape.round_terms = part_terms > round_terms ? round_terms : 0;
    if (shape.shared_bytes() > limits_.shared_per_block) return 0;
    const int resident = bounds_of(shape, limits_).resident_blocks;

    // A block by itself has no other to hide its barriers.
    const double rate = peak_terms / words_of(shape.real) * share * (resident == 1 ? 0.88 : 1);
    const double step = shape.left.lines() * shape.right.lines() * shape.depth / rate;
    const std::int64_t blocks = divide_up(count_tiles(shape) * parts, limits_.multiprocessors);
    const double computing =
        static_cast<double>(steps + 1) *
        std::max(static_cast<double>(blocks) * step,
                 static_cast<double>(divide_up(blocks, resident)) * (step_latency + 0.7 * step));
    const double moving =
        time_to_move(items_ * (cost_in_bytes(product_.left, shape.left, shape.depth) +
                               cost_in_bytes(right_, shape.right, shape.depth)) +
                     static_cast<double>(result_bytes_));
    const double joining =
        parts == 1 ? 0
                   : second_launch + time_to_move(2.0 * static_cast<double>(parts * result_bytes_),
                                                  cache_bytes);
    // The two never overlap quite fully.
    const double time = std::max(computing, moving) + std::min(computing, moving) / 10 + joining;
    if (time < best_time_) {
      best_time_ = time;
      best_ = {shape, part_terms};
    }
    return resident;
  }

  const MatrixProduct& product_;
  const Limits& limits_;
  Operand right_;  // Its rows are its lines.
  std::int64_t terms_;
  std::int64_t result_bytes_;
  double items_;
  double best_time_;
  std::optional<ProductTiling> best_;
};

}  // namespace

device::Bounds bounds_of(const MultiplyShape& shape, const Limits& limits) {
  const int threads = shape.left.threads * shape.right.threads;
  const int rows = shape.left.thread_lines;
  const int cols = shape.right.thread_lines;
  int registers = 24 + words_of(shape.real) * (rows * cols + std::max(3 * (rows + cols) / 2, 24));
  for (const FactorShape& factor : {shape.left, shape.right}) {
    const int packs = divide_up(factor.lines() * shape.depth / factor.access.width, threads);
    registers += packs * divide_up(factor.access.width * device::bytes_of(factor.access.type), 4);
    if (factor.folds_lines != 0) registers += 2 * packs;
  }
  return bounds(limits, threads, shape.shared_bytes(), registers);
}

std::optional<ProductTiling> choose_tiling(const MatrixProduct& product, const Limits& limits) {
  const Result& result = product.result;
  if (std::max({result.rows, result.cols, product.left.cols}) > max_side) return std::nullopt;
  Model model(product, limits);
  if (model.best_time() < 4 * step_latency) return std::nullopt;  // Not worth the search.
  const auto swapped = [](Size size) { return Size(size.cols, size.rows); };
  for (const Tile& tile : tiles) {
    model.consider(result.rows <= result.cols
                       ? tile
                       : Tile{swapped(tile.block), swapped(tile.thread), tile.depth, tile.share});
  }
  return model.best();
}

}  // namespace tilewise::cuda
