// A rough count of a block's instructions, shared-memory cycles, bytes and latency. It only has to
// rank tilings: on an H100, its choice is on average within 4% of the best of its close rivals.
#include "cuda/match/cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "cuda/planning/describe.hpp"

namespace tilewise::cuda {
namespace {

using device::MatchTask;
using device::MatchTilesShape;

// Issue slots, of which a multiprocessor has four a cycle.
constexpr double term_slots = 1.15;  // Conflicts between register banks delay some multiply-adds.
constexpr double byte_slots = 1.6;   // For four products of bytes.
constexpr double load_slots = 1.5;
constexpr double warp_overhead = 120;  // To find a warp's tiles and tasks.

// Cycles from one of a warp's instructions to its next, in the sums and in the rest of the work.
constexpr double main_cycles = 1.5;
constexpr double side_cycles = 3;

constexpr double load_latency = 900;    // Cycles.
constexpr double bytes_a_cycle = 11.6;  // A multiprocessor's share of the memory's rate.

// Some of a block's work.
struct Work {
  double instructions = 0;  // Of all warps.
  double shared_cycles = 0;
  double longest = 0;  // Instructions of the busiest warp.

  void operator+=(const Work& more) {
    instructions += more.instructions;
    shared_cycles += more.shared_cycles;
    longest += more.longest;
  }
};

// A loop that deals `tasks` out to the threads, each of that many instructions and words of shared
// memory.
Work loop(const MatchTilesShape& shape, int tasks, double instructions, double words) {
  return {divide_up(tasks, warp_size) * instructions, tasks * words / warp_size,
          divide_up(tasks, shape.bounds.threads) * instructions};
}

Work loading(const MatchTilesShape& shape, const device::Access& access, int items, int rows,
             int cols) {
  const int bytes = access.width * device::bytes_of(shape.pixel_type());
  const bool is_async = access.type == shape.pixel_type() && bytes >= 4;
  // A warp takes a cycle for each row that it touches, and more where a tile has few threads.
  const bool is_one_image = items == 1 || access.layout == device::layouts::packed;
  const int side_by_side =
      std::min({cols / access.width, shape.bounds.threads / (is_one_image ? 1 : items), warp_size});
  return loop(shape, items * rows * cols / access.width, is_async ? 3 : 4 + 2 * access.width,
              divide_up(bytes, 4) + 1.0 * warp_size / side_by_side);
}

Work byte_moments(const MatchTilesShape& shape) {
  const int rows = shape.region_rows();
  const int cols = shape.template_cols;
  Work work = loop(shape, shape.block_tiles * rows, 0.6 * cols + 7 * shape.tile_cols + 20,
                   0.25 * cols + 2 * shape.tile_cols);
  work += loop(shape, shape.block_templates() * shape.template_rows, 0.6 * cols + 20, 0.25 * cols);
  work += loop(shape, shape.block_tiles * shape.tile_cols, 3 * (rows + shape.tile_rows) + 20,
               2 * (rows + 2 * shape.tile_rows));
  return work;
}

Work centring(const MatchTilesShape& shape) {
  const int words = words_of(shape.real);
  const int tiles = shape.block_tiles;
  const int rows = shape.region_rows();
  const int cols = shape.region_cols();
  Work work = loop(shape, tiles * rows, 6 * cols + 4 * shape.tile_cols + 20,
                   2 * words * cols + 4 * shape.tile_cols);
  work += loop(shape, 2 * tiles * shape.tile_cols, 2.5 * (rows + shape.tile_rows) + 20,
               2 * (rows + shape.tile_rows));
  work += loop(shape, shape.block_templates() * round_up(shape.template_rows, 8),
               8 * words * shape.template_cols + 80, 3 * words * shape.template_cols);
  return work;
}

// All that a block does but sum the terms.
Work side_work(const MatchTilesShape& shape) {
  const bool is_centred = tilewise::is_centred(shape.metric);
  const int words = words_of(shape.real);
  Work work = loop(shape, shape.bounds.threads, warp_overhead, 0);
  work +=
      loading(shape, shape.regions, shape.block_tiles, shape.region_rows(), shape.region_cols());
  work += loading(shape, shape.templates, shape.block_templates(), shape.template_rows,
                  shape.template_cols);
  if (is_centred) work += shape.in_bytes() ? byte_moments(shape) : centring(shape);
  work += loop(shape, shape.tasks(), words * shape.band_scores(), words * shape.band_scores());
  work += loop(shape, shape.block_tiles * shape.tile_rows * shape.tile_cols,
               (is_centred ? 40 : 12) + 2 * shape.shares,
               words * (shape.shares + 1) + (is_centred ? 6 : 0));
  return work;
}

// One turn at `rows` rows of the template.
Work turn(const MatchTilesShape& shape, int rows, const LoadCycles& cycles) {
  const int pack = device::full_width(shape.pixel_type());
  const int pieces = divide_up(shape.template_cols, shape.step_cols);
  const int template_packs = divide_up(shape.template_cols, pack);
  const int region_packs =
      (shape.band_rows + rows - 1) *
      (divide_up(shape.region_cols(), pack) + (pieces - 1) * divide_up(shape.tile_cols - 1, pack));
  const int additions = rows * divide_up(shape.template_cols, shape.terms_at_once()) +
                        (shape.sums_step_by_step() ? 1 : 0);
  const int slots = words_of(shape.real) * instructions_a_term(shape.metric);
  const double arithmetic =
      shape.in_bytes() ? additions * shape.band_scores() * std::max<double>(slots, byte_slots) +
                             12 * region_packs
                       : additions * shape.band_scores() * std::max<double>(slots, term_slots);
  const double instructions =
      arithmetic + load_slots * (region_packs + rows * template_packs) + 5 * pieces;
  const int warps = divide_up(shape.tasks(), warp_size);
  return {warps * instructions,
          warps * (region_packs * cycles.regions + rows * template_packs * cycles.templates),
          instructions};
}

Work summing(const MatchTilesShape& shape, const LoadCycles& cycles) {
  Work work;
  const auto add_turns = [&](int count, int rows) {
    if (count == 0) return;
    const Work one = turn(shape, rows, cycles);
    work += {count * one.instructions, count * one.shared_cycles, count * one.longest};
  };
  add_turns(shape.rows_in_steps() / (shape.shares * shape.step_rows), shape.step_rows);
  add_turns(divide_up(shape.template_rows - shape.rows_in_steps(), shape.shares), 1);
  return work;
}

// Shared memory serves 8 lanes at a time, or 16 if they read in pairs. That takes a cycle for each
// different pack in the fullest of its 8 groups of banks.
int cycles_to_read(const std::array<int, warp_size>& packs) {
  const auto read_in_pairs = [&](int distance) {
    for (int lane = 0; lane < warp_size; ++lane) {
      if (packs[lane] != packs[lane ^ distance]) return false;
    }
    return true;
  };
  const int at_a_time = read_in_pairs(1) || read_in_pairs(2) ? 16 : 8;
  int cycles = 0;
  for (const int* first = packs.data(); first < packs.data() + warp_size; first += at_a_time) {
    std::array<int, 8> in_group{};
    for (const int* pack = first; pack < first + at_a_time; ++pack) {
      if (std::find(first, pack, *pack) == pack) ++in_group[*pack % 8];
    }
    cycles += std::ranges::max(in_group);
  }
  return cycles;
}

}  // namespace

int registers_of(const MatchTilesShape& shape) {
  const int sums = shape.band_scores() * (shape.sums_step_by_step() ? 2 : 1);
  const int weights = shape.band_rows > 1 ? std::min(shape.band_rows, shape.step_rows) *
                                                shape.step_cols / shape.terms_at_once()
                                          : 4;
  const int summing = words_of(shape.real) * (sums + weights + shape.tile_cols + 8);
  const int centring = std::max(4 * shape.tile_cols - 8, 2 * shape.tile_rows + 8);
  return std::max(20 + std::max(summing, shape.has_pivot() ? centring : 0), 56);
}

LoadCycles load_cycles(const MatchTilesShape& shape) {
  const int pack = device::full_width(shape.pixel_type());
  const int warps = std::min(divide_up(shape.tasks(), warp_size), 2);
  LoadCycles mean{0, 0};
  for (int warp = 0; warp < warps; ++warp) {
    std::array<int, warp_size> regions{};
    std::array<int, warp_size> templates{};
    for (int lane = 0; lane < warp_size; ++lane) {
      const MatchTask task = shape.task_of(std::min(warp * warp_size + lane, shape.tasks() - 1));
      const int row = task.share * shape.step_rows;
      regions[lane] = (task.tile * shape.regions_apart() +
                       (task.band * shape.band_rows + row) * shape.region_pitch()) /
                      pack;
      templates[lane] = ((shape.one_template != 0 ? 0 : task.tile) * shape.templates_apart() +
                         row * shape.template_pitch()) /
                        pack;
    }
    mean.regions += 1.0 * cycles_to_read(regions) / warps;
    mean.templates += 1.0 * cycles_to_read(templates) / warps;
  }
  return mean;
}

double estimate_time(const MatchTilesShape& shape, const LoadCycles& cycles, double blocks) {
  const Work side = side_work(shape);
  const Work terms = summing(shape, cycles);
  const int bytes =
      shape.block_tiles *
      (shape.region_rows() * shape.region_cols() * device::bytes_of(shape.regions.type) +
       shape.tile_rows * shape.tile_cols * device::bytes_of(shape.real));
  const double issue = (side.instructions + terms.instructions) / 4;
  const double memory = bytes / bytes_a_cycle;
  const double latency =
      load_latency + side.longest * side_cycles + terms.longest * main_cycles + issue + memory;
  const std::array limits{issue, side.shared_cycles + terms.shared_cycles, memory,
                          latency / std::min<double>(blocks, shape.bounds.resident_blocks)};
  // The limits overlap, but not fully.
  double sum = 0;
  for (const double limit : limits) sum += limit * limit;
  return blocks * std::sqrt(sum);
}

}  // namespace tilewise::cuda
