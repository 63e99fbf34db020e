#include "cuda/transform/tiling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "cuda/planning/describe.hpp"
#include "cuda/transform/cost.hpp"

namespace tilewise::cuda {
namespace {

constexpr int least_real_bits = 10;
constexpr int most_tile_bits = 27;
constexpr int most_spare_bits = 7;  // Beyond a mask's own, a larger tile gains nothing.
constexpr int most_blocks = 1 << 27;
constexpr int block_note_bytes =
    2 * sizeof(portable::TileMeasures<double>) + sizeof(device::TileState);
constexpr int large_block_bits = 12;  // Of those that share a tile.

int bits_for(std::int64_t length) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length - 1)));
}

// The longest batch axis along which the mask stays is the one whose items share it.
Tiling tiling_for_batch(const TransformProblem& problem) {
  const Batch& batch = problem.batch;
  int shared = -1;
  for (int axis = 0; axis < batch.rank; ++axis) {
    if (problem.masks.batch_strides[axis] != 0) continue;
    if (shared < 0 || batch.extents[axis] > batch.extents[shared]) shared = axis;
  }
  Tiling tiling;
  std::int64_t inner = 1;
  bool images_stay = true;
  for (int axis = 0; axis < batch.rank; ++axis) {
    if (axis > shared) inner *= batch.extents[axis];
    if (axis != shared && problem.images.batch_strides[axis] != 0) images_stay = false;
  }
  tiling.order.sharing = shared < 0 ? 1 : narrow(batch.extents[shared]);
  tiling.order.inner = divisor(inner);
  tiling.masks = narrow(batch.count() / tiling.order.sharing);
  tiling.shares_pixels = images_stay && tiling.masks > 2;
  return tiling;
}

// One axis of a problem. A tile gives the outputs whose windows do not wrap round, and also those
// that wrap only from zero padding onto zero padding.
struct Axis {
  std::int64_t outputs;
  std::int64_t weights;
  std::int64_t whole;  // The points that give all outputs at once.

  Axis(const TransformProblem& problem, std::int64_t padding, std::int64_t pixels,
       std::int64_t given_outputs, std::int64_t given_weights)
      : outputs(given_outputs), weights(given_weights), whole(outputs + weights - 1) {
    if (!problem.has_zero_padding() || padding < 0) return;
    whole = std::min(whole, std::max({padding + pixels, whole - padding, outputs, weights}));
  }

  [[nodiscard]] int outputs_of_tile(int bits) const {
    const std::int64_t unwrapped = (1 << bits) - weights + 1;
    return narrow(1 << bits >= whole ? std::max(outputs, unwrapped) : unwrapped);
  }
};

// False if the tiles are too many to count or to keep notes on, or a thread's points too far apart.
bool cut_into_tiles(Tiling& tiling, const TransformProblem& problem, const Axis& rows,
                    const Axis& cols) {
  device::TileOrder& order = tiling.order;
  order.valid_rows = rows.outputs_of_tile(tiling.row_bits);
  order.valid_cols.value = cols.outputs_of_tile(tiling.col_bits);
  const std::int64_t down = divide_up(problem.result.rows, order.valid_rows);
  const std::int64_t across = divide_up(problem.result.cols, order.valid_cols.value);
  const std::int64_t stride = std::max({std::abs(problem.images.row_stride),
                                        std::abs(problem.images.col_stride), problem.result.cols});
  const double blocks = std::ldexp(1.0 * problem.batch.count() * down * across,
                                   std::max(tiling.bits() - large_block_bits, 0));
  const double notes = blocks * block_note_bytes + 1.0 * tiling.masks * sizeof(device::MaskState);
  const std::int64_t roots =
      problem.metric == Metric::product ? 0 : result_bytes(problem.batch, problem.result);
  if (blocks > most_blocks || 2 * notes > static_cast<double>(scratch_budget(problem) - roots) ||
      stride > std::numeric_limits<int>::max() >> std::max(tiling.row_bits - 4, 0)) {
    return false;
  }
  order.tiles_down.value = narrow(down);
  order.tiles_across.value = narrow(across);
  order.mask_tiles = narrow(order.sharing * down * across);
  return true;
}

// Hard images need retries, so a transform must win clearly on easy ones.
constexpr double margin = 1.2;

// Gives the time.
double choose_precision(Tiling& tiling, const TransformProblem& problem, const Costs& costs) {
  tiling.starts_wide = false;
  const double plain = costs.nanoseconds_of(tiling);
  if (problem.result.dtype != DType::float32 || problem.metric != Metric::product) return plain;
  tiling.starts_wide = true;
  const double wide = costs.nanoseconds_of(tiling);
  tiling.starts_wide = wide < plain;
  return std::min(plain, wide);
}

// Float64 has no wider type. Sums of products can be split instead, which takes three transforms.
bool is_worth_a_retry(const TransformProblem& problem, double transformed, double direct) {
  if (problem.result.dtype == DType::float32) return true;
  return problem.metric == Metric::product && (5 * transformed < direct || is_plan_forced());
}

}  // namespace

Blocking blocking_of(int tile_bits, DType real, const Limits& limits) {
  // A block of 2^bits points takes a little over that many complex numbers of shared memory.
  const int fitting = bits_for(limits.shared_per_block * 7 / 8 / (2 * size_of(real))) - 1;
  const int most = std::min(fitting, real == DType::float32 ? 14 : 13);
  const auto thread_bits = [&](int block_bits) {
    return real == DType::float32 && block_bits >= 13 ? 5 : 4;
  };
  if (tile_bits <= most) return {tile_bits, thread_bits(tile_bits), tile_bits, 0};
  constexpr int run_bits = 4;  // Of the neighbours that an outer pass reads together.
  const int block_bits = std::min(fitting, large_block_bits);
  const int most_outer = block_bits - run_bits;
  const int inner_bits = std::clamp(tile_bits - most_outer, 8, block_bits);
  return {block_bits, thread_bits(block_bits), inner_bits,
          part_length(tile_bits - inner_bits, most_outer)};
}

std::int64_t scratch_budget(const TransformProblem& problem) {
  return std::max<std::int64_t>(2 * result_bytes(problem.batch, problem.result), 16 << 20);
}

bool may_gain_by_transform(const Operand& masks) {
  return masks.pixels() >= 100 || std::max(masks.rows, masks.cols) > 32 || is_plan_watched();
}

Method choose_method(const TransformProblem& problem, std::span<const Way> direct,
                     const Limits& limits) {
  const Operand& masks = problem.masks;
  const int least_rows = bits_for(masks.rows);
  const int least_cols = bits_for(masks.cols);
  const Axis rows(problem, problem.padding.top, problem.images.rows, problem.result.rows,
                  masks.rows);
  const Axis cols(problem, problem.padding.left, problem.images.cols, problem.result.cols,
                  masks.cols);
  const int most_rows = bits_for(rows.whole);
  const int most_cols = std::max(bits_for(cols.whole), least_real_bits - most_rows);
  // A retry holds two tiles of complex float64.
  const int spare_bits = std::clamp(
      bits_for(scratch_budget(problem) / 32 + 1) - 1 - least_rows - least_cols, 1, most_spare_bits);
  const double quickest = std::ranges::min(direct, {}, &Way::nanoseconds).nanoseconds;
  const bool may_win = problem.metric != Metric::sad &&
                       (quickest > least_transform_nanoseconds || is_plan_watched());
  const int most_bits =
      may_win ? std::clamp(least_rows + least_cols + spare_bits, 14, most_tile_bits) : 0;
  thread_local std::vector<Way> ways;  // So that a warm call allocates nothing.
  thread_local std::vector<Tiling> tilings;
  ways.assign(direct.begin(), direct.end());
  tilings.clear();
  const Costs costs(problem, limits);
  Tiling tiling = tiling_for_batch(problem);
  for (tiling.row_bits = least_rows; tiling.row_bits <= most_rows; ++tiling.row_bits) {
    for (tiling.col_bits = std::max(least_cols, least_real_bits - tiling.row_bits);
         tiling.col_bits <= most_cols && tiling.bits() <= most_bits; ++tiling.col_bits) {
      if (!cut_into_tiles(tiling, problem, rows, cols)) continue;
      const double nanoseconds = choose_precision(tiling, problem, costs);
      tilings.push_back(tiling);
      ways.push_back({"transform", margin * nanoseconds});
    }
  }
  std::vector<std::string> names(is_plan_watched() ? tilings.size() : 0);
  for (std::size_t i = 0; i < names.size(); ++i) {
    names[i] = fmt::format("transform-{}x{}", 1 << tilings[i].row_bits, 1 << tilings[i].col_bits);
    ways[direct.size() + i].name = names[i];
  }
  const std::size_t chosen =
      choose(problem.metric == Metric::product ? "correlate" : "match", ways);
  if (chosen < direct.size()) return {chosen, std::nullopt};
  tiling = tilings[chosen - direct.size()];
  tiling.retries = is_worth_a_retry(problem, ways[chosen].nanoseconds, direct.back().nanoseconds);
  tiling.order.tiles_down = divisor(tiling.order.tiles_down.value);
  tiling.order.tiles_across = divisor(tiling.order.tiles_across.value);
  tiling.order.valid_cols = divisor(tiling.order.valid_cols.value);
  return {0, tiling};
}

}  // namespace tilewise::cuda
