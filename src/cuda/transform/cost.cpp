#include "cuda/transform/cost.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/planning/describe.hpp"

namespace tilewise::cuda {
namespace {

// All times are of one multiprocessor of an H100, fitted with `python -m bench --plans`.
constexpr double point_nanoseconds = 0.029;  // For each bit of one direction.
constexpr double bytes_a_nanosecond = 18;
constexpr double review_nanoseconds = 2.5;  // For an output.
constexpr double score_nanoseconds = 0.45;
constexpr double launch_nanoseconds = 2'500;
constexpr double wide_factor = 2.5;  // From float32 to a retry in float64.

// The least shares of a mask's rows and columns that meet pixels.
portable::Xy<double> shares_met(const TransformProblem& problem) {
  if (!problem.has_zero_padding()) return {1, 1};
  const auto met = [](std::int64_t padding, std::int64_t outputs, std::int64_t weights,
                      std::int64_t pixels) {
    const auto rims =
        portable::Rims::of(narrow(padding), narrow(outputs), narrow(weights), narrow(pixels));
    return std::min(rims.first.size(), rims.last.size()) / static_cast<double>(weights);
  };
  return {met(problem.padding.left, problem.result.cols, problem.masks.cols, problem.images.cols),
          met(problem.padding.top, problem.result.rows, problem.masks.rows, problem.images.rows)};
}

}  // namespace

Costs::Costs(const TransformProblem& problem, const Limits& limits)
    : problem_(problem), limits_(limits), met_(shares_met(problem)) {}

// The share of tiles whose outputs need a review even on noise. The verdict counts the dim pixels
// of a whole tile or of some strips, and a window can only spare so many: see portable/trust.hpp.
double Costs::share_in_doubt(const Tiling& tiling, bool is_on_chip) const {
  if (problem_.metric != Metric::product) return 0;
  const auto terms = static_cast<double>(problem_.masks.pixels());
  const double spare = terms * std::sqrt(terms) * (std::min(terms, 256.0) - 16) / 300;
  double counted = std::ldexp(2.0, tiling.bits());
  if (is_on_chip && tiling.col_bits <= 7) {
    counted =
        std::min(counted, std::ldexp(8 + round_up(problem_.masks.cols - 1, 8), tiling.row_bits));
  }
  if (problem_.has_zero_padding())
    counted = std::min(counted, static_cast<double>(problem_.images.pixels()));
  if (counted > spare) return 1;
  const auto [cols, rows] = met_;
  const auto share = [&](double of_weights, int tiles) {
    if (counted <= spare * of_weights * of_weights) return 0.0;
    return std::min((of_weights < 0.25 ? 2.0 : 0.7) / tiles, 1.0);
  };
  const int down = tiling.order.tiles_down.value;
  const int across = tiling.order.tiles_across.value;
  return std::min(share(rows, down) + share(cols, across) + share(rows * cols, down * across), 1.0);
}

double Costs::nanoseconds_of(const Tiling& tiling) const {
  const DType real = tiling.starts_wide ? DType::float64 : problem_.result.dtype;
  const int bits = tiling.bits();
  const Blocking blocking = blocking_of(bits, real, limits_);
  const int outer_passes =
      blocking.outer_bits == 0 ? 0 : divide_up(bits - blocking.inner_bits, blocking.outer_bits);
  const double words = size_of(real) / 4.0;
  const auto outputs = static_cast<double>(problem_.batch.count() * problem_.result.item_size());

  const double tiles = 1.0 * tiling.masks * tiling.order.mask_tiles;
  const double forwards =
      tiling.shares_pixels && !tiling.starts_wide ? tiling.order.mask_tiles : tiles;
  const double points = std::ldexp(tiles + forwards + tiling.masks, bits);
  // A block that has a multiprocessor to itself cannot hide its loads.
  const double crowding = blocking.block_bits + std::log2(words) >= 14 ? 1.2 : 1;
  // Short rows waste parts of their sectors.
  const double narrowness =
      1 + std::min(static_cast<double>(problem_.result.cols - 1), 6.0) / (1 << tiling.col_bits);
  const double computing = points * bits * words * point_nanoseconds * crowding;
  const double tile_bytes = std::ldexp(8 * words, bits);
  const double moving =
      (8 * words * outputs * narrowness +
       (2.5 * outer_passes * (tiles + forwards) + 2 * tiling.masks) * tile_bytes) /
      bytes_a_nanosecond;
  double work = std::hypot(computing, moving) * (tiling.starts_wide ? wide_factor / 2 : 1);
  const double in_doubt = tiling.starts_wide ? 0 : share_in_doubt(tiling, outer_passes == 0);
  // A review looks at some √terms, and gives up on a window of fewer that it cannot sum directly.
  const auto terms = static_cast<double>(problem_.masks.pixels());
  const auto [cols, rows] = met_;
  if (terms > 10'000 && rows * cols * std::sqrt(terms) < 2) work *= 1 + wide_factor * in_doubt;
  work += in_doubt * outputs * review_nanoseconds * std::max(std::sqrt(terms) / 32, 1.0);
  if (problem_.metric == Metric::product) {
    // In a photograph a larger tile is more often in doubt, and a retry costs twice as much if it
    // leaves the chip. Noise gains up to a tenth by such tiles, and a photograph loses a third.
    const bool only_retry_leaves =
        outer_passes == 0 && blocking_of(bits, DType::float64, limits_).outer_bits != 0;
    work *= (bits > 12 ? 1.25 : 1) * (only_retry_leaves ? 1.4 : 1);
  }
  int launches = 6 * outer_passes;
  if (problem_.metric != Metric::product) {
    const double regions = tiling.shares_pixels && problem_.metric != Metric::ssd
                               ? tiling.order.sharing
                               : static_cast<double>(problem_.batch.count());
    const double moment_nanoseconds = real == DType::float32 ? 1 : 10;
    work += moment_nanoseconds * regions * static_cast<double>(problem_.images.pixels()) +
            score_nanoseconds * words * outputs;
    launches += real == DType::float32 ? 8 : 30;
  }
  // However few the blocks are, each step takes the time of one.
  const double latency =
      (in_doubt > 0 ? 8 : 3) * std::ldexp(bits * words * point_nanoseconds, blocking.block_bits);
  return work / limits_.multiprocessors + latency + least_transform_nanoseconds +
         launches * launch_nanoseconds;
}

}  // namespace tilewise::cuda
