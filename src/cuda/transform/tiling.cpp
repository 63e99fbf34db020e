#include "cuda/transform/tiling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "cuda/planning/describe.hpp"

namespace tilewise::cuda {
namespace {

constexpr int least_tile_bits = 10;
constexpr int most_tile_bits = 27;
constexpr int most_spare_bits = 8;  // Beyond a mask's own, a larger tile gains nothing.
constexpr int most_blocks = 1 << 27;
constexpr int block_note_bytes =
    2 * sizeof(portable::TileMeasures<double>) + sizeof(device::PairState);
constexpr int large_block_bits = 12;  // Of those that share a tile.

int bits_for(std::int64_t length) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length - 1)));
}

// The longest batch axis along which the mask stays takes part in the pairing.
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
  tiling.pairing.sharing = shared < 0 ? 1 : narrow(batch.extents[shared]);
  tiling.pairing.inner = divisor(inner);
  tiling.masks = narrow(batch.count() / tiling.pairing.sharing);
  tiling.shares_pixels = images_stay && tiling.masks > 2;
  return tiling;
}

// False if the tiles are too many to count or to keep notes on, or a thread's points too far apart.
bool cut_into_tiles(Tiling& tiling, const TransformProblem& problem) {
  device::Pairing& pairing = tiling.pairing;
  pairing.valid_rows = narrow((1 << tiling.row_bits) - problem.masks.rows + 1);
  pairing.valid_cols.value = narrow((1 << tiling.col_bits) - problem.masks.cols + 1);
  const std::int64_t down = divide_up(problem.result.rows, pairing.valid_rows);
  const std::int64_t across = divide_up(problem.result.cols, pairing.valid_cols.value);
  const std::int64_t stride = std::max({std::abs(problem.images.row_stride),
                                        std::abs(problem.images.col_stride), problem.result.cols});
  const double blocks = std::ldexp(1.0 * problem.batch.count() * down * across,
                                   std::max(tiling.bits() - large_block_bits, 0));
  if (blocks > most_blocks ||
      blocks * block_note_bytes > static_cast<double>(scratch_budget(problem)) / 2 ||
      stride > std::numeric_limits<int>::max() >> std::max(tiling.row_bits - 4, 0)) {
    return false;
  }
  pairing.tiles_down.value = narrow(down);
  pairing.tiles_across.value = narrow(across);
  pairing.mask_tiles = narrow(pairing.sharing * down * across);
  return true;
}

// All times are of one multiprocessor of an H100, fitted with `python -m bench --plans`.
constexpr double point_nanoseconds = 0.029;  // For each bit of one direction.
constexpr double bytes_a_nanosecond = 18;
constexpr double review_nanoseconds = 2.5;  // For an output.
constexpr double score_nanoseconds = 0.45;
constexpr double launch_nanoseconds = 2'500;
constexpr int least_launches = 7;

// Hard images need retries, so a transform must win clearly on easy ones.
constexpr double margin = 1.2;

// The share of tiles whose outputs need a review even on noise. The verdict counts the dim pixels
// of a whole tile or of some strips, and a window can only spare so many: see portable/trust.hpp.
double share_in_doubt(const TransformProblem& problem, const Tiling& tiling, bool is_on_chip) {
  if (problem.metric != Metric::product) return 0;
  const auto terms = static_cast<double>(problem.masks.pixels());
  const double spare = terms * std::sqrt(terms) * (std::min(terms, 256.0) - 16) / 300;
  double counted = std::ldexp(1.0, tiling.bits());
  if (is_on_chip && tiling.col_bits <= 7) {
    counted =
        std::min(counted, std::ldexp(8 + round_up(problem.masks.cols - 1, 8), tiling.row_bits));
  }
  if (problem.has_zero_padding())
    counted = std::min(counted, static_cast<double>(problem.images.pixels()));
  if (counted > spare) return 1;
  if (!problem.has_zero_padding()) return 0;
  const auto met = [](std::int64_t padding, std::int64_t weights) {
    return 1 - static_cast<double>(padding) / static_cast<double>(weights);
  };
  const double rows = met(problem.padding.top, problem.masks.rows);
  const double cols = met(problem.padding.left, problem.masks.cols);
  const auto share = [&](double of_weights, int tiles) {
    if (counted <= spare * of_weights * of_weights) return 0.0;
    return std::min((of_weights < 0.25 ? 2.0 : 0.7) / tiles, 1.0);
  };
  const int down = tiling.pairing.tiles_down.value;
  const int across = tiling.pairing.tiles_across.value;
  return std::min(share(rows, down) + share(cols, across) + share(rows * cols, down * across), 1.0);
}

double estimate(const TransformProblem& problem, const Tiling& tiling, const Limits& limits) {
  const DType real = problem.result.dtype;
  const int bits = tiling.bits();
  const Blocking blocking = blocking_of(bits, real, limits);
  const int outer_passes =
      blocking.outer_bits == 0 ? 0 : divide_up(bits - blocking.inner_bits, blocking.outer_bits);
  const double words = size_of(real) / 4.0;
  const auto outputs = static_cast<double>(problem.batch.count() * problem.result.item_size());

  const double pairs = 1.0 * tiling.masks * tiling.pairing.pairs();
  const double forwards = tiling.shares_pixels ? tiling.pairing.pairs() : pairs;
  const double points = std::ldexp(pairs + forwards + tiling.masks, bits);
  // A block that has a multiprocessor to itself cannot hide its loads.
  const double crowding = blocking.block_bits + std::log2(words) >= 14 ? 1.2 : 1;
  // Short rows waste parts of their sectors.
  const double narrowness =
      1 + std::min(static_cast<double>(problem.result.cols - 1), 6.0) / (1 << tiling.col_bits);
  const double computing = points * bits * words * point_nanoseconds * crowding;
  const double tile_bytes = std::ldexp(8 * words, bits);
  const double moving =
      (8 * words * outputs * narrowness +
       (2.5 * outer_passes * (pairs + forwards) + 2 * tiling.masks) * tile_bytes) /
      bytes_a_nanosecond;
  const double in_doubt = share_in_doubt(problem, tiling, outer_passes == 0);
  double work = std::hypot(computing, moving) + in_doubt * outputs * review_nanoseconds;
  int launches = least_launches + 6 * outer_passes;
  if (problem.metric != Metric::product) {
    const double regions = tiling.shares_pixels && problem.metric != Metric::ssd
                               ? tiling.pairing.sharing
                               : static_cast<double>(problem.batch.count());
    const double moment_nanoseconds = real == DType::float32 ? 1 : 10;
    work += moment_nanoseconds * regions * static_cast<double>(problem.images.pixels()) +
            score_nanoseconds * words * outputs;
    launches += real == DType::float32 ? 8 : 30;
  }
  // However few the blocks are, each step takes the time of one.
  const double latency =
      (in_doubt > 0 ? 8 : 3) * std::ldexp(bits * words * point_nanoseconds, blocking.block_bits);
  return work / limits.multiprocessors + latency + launches * launch_nanoseconds;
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
  const int most_rows = bits_for(problem.result.rows + masks.rows - 1);
  const int most_cols =
      std::max(bits_for(problem.result.cols + masks.cols - 1), least_tile_bits - most_rows);
  // A retry holds two tiles of complex float64.
  const int spare_bits = std::clamp(
      bits_for(scratch_budget(problem) / 32 + 1) - 1 - least_rows - least_cols, 2, most_spare_bits);
  const double quickest = std::ranges::min(direct, {}, &Way::nanoseconds).nanoseconds;
  const bool may_win = problem.metric != Metric::sad &&
                       (quickest > least_launches * launch_nanoseconds || is_plan_watched());
  const int most_bits =
      may_win ? std::clamp(least_rows + least_cols + spare_bits, 14, most_tile_bits) : 0;
  thread_local std::vector<Way> ways;  // So that a warm call allocates nothing.
  thread_local std::vector<Tiling> tilings;
  ways.assign(direct.begin(), direct.end());
  tilings.clear();
  Tiling tiling = tiling_for_batch(problem);
  for (tiling.row_bits = least_rows; tiling.row_bits <= most_rows; ++tiling.row_bits) {
    for (tiling.col_bits = std::max(least_cols, least_tile_bits - tiling.row_bits);
         tiling.col_bits <= most_cols && tiling.bits() <= most_bits; ++tiling.col_bits) {
      if (!cut_into_tiles(tiling, problem)) continue;
      tilings.push_back(tiling);
      ways.push_back({"transform", margin * estimate(problem, tiling, limits)});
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
  tiling.pairing.tiles_down = divisor(tiling.pairing.tiles_down.value);
  tiling.pairing.tiles_across = divisor(tiling.pairing.tiles_across.value);
  tiling.pairing.valid_cols = divisor(tiling.pairing.valid_cols.value);
  return {0, tiling};
}

}  // namespace tilewise::cuda
