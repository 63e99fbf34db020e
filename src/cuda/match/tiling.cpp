// Tries some thousands of tilings against the cost model. That takes about a millisecond, so the
// answers are remembered, as the kernels that they lead to are.
#include "cuda/match/tiling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>
#include <mutex>

#include "cuda/match/cost.hpp"
#include "cuda/planning/describe.hpp"

namespace tilewise::cuda {
namespace {

using device::MatchTilesShape;

constexpr int max_tile_side = 36;
constexpr int max_centred_cols = 24;  // A thread holds two doubles for each.
constexpr int tile_choices = 2;       // Along each axis.
constexpr int max_band_words = 56;
constexpr int max_shares = 64;
constexpr int max_step_rows = 6;
constexpr int max_block_tiles = 32;
constexpr int most_registers = 168;
constexpr std::array block_warps{2, 3, 4, 5, 6, 7, 8, 9, 12};

// Unrolling more instructions than this gains no speed, and takes a compile past a second.
constexpr int max_unrolled = 600;

// Longer sides of a map all get the same tile, and so the same kernel.
constexpr int large_side = 288;

// The batch's size counts only in powers of four, since each step may be another kernel.
constexpr int unit_load = 64;
constexpr int max_load = 256 * unit_load;

// All that the choice depends on.
struct Request {
  MatchTilesShape given;
  int map_rows = 0;
  int map_cols = 0;
  int load = 0;  // Maps for each multiprocessor, times `unit_load`.
  int splits_items = 0;
  Limits limits;
};

// The columns of a step: all, or else the multiple of a pack that leaves the fewest pieces.
int step_cols_for(const MatchTilesShape& shape) {
  const int rows = shape.step_rows;
  const int column = rows * shape.band_scores() * instructions_a_term(shape.metric);
  const int room = max_unrolled / column * shape.terms_at_once();
  if (shape.template_cols <= room) return shape.template_cols;
  const int pack = device::full_width(shape.pixel_type());
  for (int cols = room / pack * pack; cols > pack; cols -= pack) {
    if (cols + shape.template_cols % cols <= room) return cols;
  }
  return room >= pack ? pack : 0;
}

class Search {
 public:
  explicit Search(const Request& request) : request_(request) {
    MatchTilesShape shape = request.given;
    int most_rows = max_tile_side;
    int most_cols = max_tile_side / words_of(shape.real);
    if (shape.has_pivot()) {
      most_rows = std::min(most_rows, shape.template_rows);
      most_cols = std::min({most_cols, max_centred_cols, shape.template_cols});
    }
    // Smaller tiles are tried until one fits.
    shape.tile_rows = most_rows + 1;
    for (int i = 0; shape.tile_rows > 1 && (i < tile_choices || !best_); ++i) {
      shape.tile_rows = part_length(request.map_rows, shape.tile_rows - 1);
      shape.tile_cols = most_cols + 1;
      for (int j = 0; shape.tile_cols > 1 && j < tile_choices; ++j) {
        shape.tile_cols = part_length(request.map_cols, shape.tile_cols - 1);
        try_tile(shape);
      }
    }
  }

  [[nodiscard]] const std::optional<MatchTilesShape>& best() const { return best_; }

 private:
  void try_tile(MatchTilesShape shape) {
    const int across = divide_up(request_.map_cols, shape.tile_cols);
    item_tiles_ = across * divide_up(request_.map_rows, shape.tile_rows);
    shape.whole_maps = item_tiles_ == 1 ? 1 : 0;
    if (shape.whole_maps == 0) {
      shape.regions.layout = std::min(shape.regions.layout, device::layouts::rows);
      shape.templates.layout = std::min(shape.templates.layout, device::layouts::dense);
      const int granule = shape.region_cols() | (across > 1 ? shape.tile_cols : 0);
      shape.regions.width = std::min(shape.regions.width, granule & -granule);
    }
    const int most_rows = max_band_words / (shape.tile_cols * words_of(shape.real));
    for (int rows = std::min(most_rows, shape.tile_rows); rows > 0; rows = shape.band_rows - 1) {
      shape.band_rows = part_length(shape.tile_rows, rows);
      try_band(shape);
    }
  }

  void try_band(MatchTilesShape shape) {
    for (int most = std::min(max_shares, shape.template_rows); most > 0; most = shape.shares - 1) {
      shape.shares = part_length(shape.template_rows, most);
      // A band of one row gains nothing from a taller step.
      const int most_rows =
          shape.band_rows == 1 ? 1 : std::min(max_step_rows, shape.template_rows / shape.shares);
      for (shape.step_rows = 1; shape.step_rows <= most_rows; ++shape.step_rows) {
        shape.step_cols = step_cols_for(shape);
        if (shape.step_cols > 0 && shape.additions_in_a_row() <= device::max_additions &&
            registers_of(shape) <= most_registers) {
          try_blocks(shape);
        }
      }
    }
  }

  void try_blocks(MatchTilesShape shape) {
    const Limits& limits = request_.limits;
    const int parallel_tiles = request_.splits_items != 0 ? item_tiles_ : 1;
    const std::int64_t tiles_each =
        divide_up(std::int64_t{request_.load} * parallel_tiles, unit_load);
    const bool is_large = std::max(request_.map_rows, request_.map_cols) == large_side;
    shape.block_tiles = 0;
    for (const int warps : block_warps) {
      const int tiles = narrow(std::min<std::int64_t>(
          {warps * warp_size / (shape.bands() * shape.shares), max_block_tiles, tiles_each}));
      if (tiles == shape.block_tiles) continue;
      shape.block_tiles = tiles;
      const bool within_item = tiles == 1 || (!is_large && parallel_tiles % tiles == 0);
      shape.one_template = shape.templates.batch_rank == 0 || within_item ? 1 : 0;
      shape.lane_order = 0;
      if (shape.shared_bytes() > limits.shared_per_block) return;
      const double blocks = divide_up(tiles_each, tiles);
      try_orders(shape, warps * warp_size, blocks, item_tiles_ / parallel_tiles);
    }
  }

  // Counting bank conflicts is slow, so it is left to shapes that would win without them.
  void try_orders(MatchTilesShape shape, int threads, double blocks, int rounds) {
    const Limits& limits = request_.limits;
    const auto time_with = [&](const LoadCycles& cycles) {
      shape.bounds = bounds(limits, threads, shape.shared_bytes(), registers_of(shape));
      return rounds * estimate_time(shape, cycles, blocks);
    };
    if (threads > threads_with(registers_of(shape)) || time_with({}) >= best_time_) return;
    for (; shape.lane_order < device::lane_orders::count; ++shape.lane_order) {
      if (shape.shared_bytes() > limits.shared_per_block) continue;
      const double time = time_with(load_cycles(shape));
      if (time < best_time_) {
        best_ = shape;
        best_time_ = time;
      }
    }
  }

  const Request& request_;
  int item_tiles_ = 0;
  std::optional<MatchTilesShape> best_;
  double best_time_ = std::numeric_limits<double>::infinity();
};

std::optional<MatchTilesShape> remembered_answer(const Request& request) {
  using Key = std::array<int, sizeof(Request) / sizeof(int)>;
  struct Answers {
    std::mutex mutex;
    std::map<Key, std::optional<MatchTilesShape>> of;
  };
  static auto& answers = *new Answers;  // Never destroyed, so that calls during exit work.
  const auto key = std::bit_cast<Key>(request);
  const std::scoped_lock lock(answers.mutex);
  const auto found = answers.of.find(key);
  return found != answers.of.end() ? found->second : answers.of[key] = Search(request).best();
}

}  // namespace

std::optional<MatchTilesShape> choose_tiling(const MatchTilesShape& given, std::int64_t items,
                                             const Result& result, MatchBlocks blocks,
                                             const Limits& limits) {
  Request request{.given = given,
                  .map_rows = narrow(std::min<std::int64_t>(result.rows, large_side)),
                  .map_cols = narrow(std::min<std::int64_t>(result.cols, large_side)),
                  .load = 1,
                  .splits_items = blocks == MatchBlocks::of_tiles ? 1 : 0,
                  .limits = limits};
  const double maps = static_cast<double>(items) * static_cast<double>(result.item_size()) /
                      (request.map_rows * request.map_cols);
  while (request.load < max_load && 2 * request.load < unit_load * maps / limits.multiprocessors) {
    request.load *= 4;
  }
  return remembered_answer(request);
}

}  // namespace tilewise::cuda
