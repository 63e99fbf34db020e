#include <algorithm>
#include <bit>

#include "core/adjoint/problems.hpp"
#include "cuda/adjoint/parameters.hpp"
#include "cuda/sums/plan_parts.hpp"

namespace tilewise::cuda {
namespace {

using device::SamplesShape;
using Arguments = device::ScatterSamplesArguments;
using Positions = SampleAdjointProblem::Positions;
using Wanted = SampleAdjointProblem::Wanted;

constexpr int most_terms = 256;  // Of one running sum.
constexpr std::int64_t most_links = std::int64_t{1} << 30;

Described plainly(const Batch& batch, const Operand& operand) {
  Described described = describe(batch, operand, 1);
  described.access.layout = std::min(described.access.layout, device::layouts::rows);
  return described;
}

SamplesShape shape_of(const SampleAdjointProblem& problem, const Described& given,
                      const Described& coordinates) {
  return {.given = given.access,
          .images = {},
          .coordinates = coordinates.access,
          .real = code_of(problem.real),
          .positions = code_of(problem.positions),
          .interpolation = code_of(problem.interpolation),
          .boundary = code_of(problem.extension.boundary)};
}

// In float32.
struct Tuning {
  int channels;  // At most.
  int warp_cols;
  int rounds;
  int registers;
  int registers_each = 0;  // More, for each channel.
};

// Measured on an H100. These kernels wait for their loads, so threads matter more than registers:
// gather_affine takes 351 us for 256 x 3 images of 224^2 with all that it wants, and 200 with 56.
// A turned warp of 16 x 2 meets fewer lines of memory than one of 32 x 1.
constexpr Tuning of_points{
    .channels = 4, .warp_cols = 32, .rounds = 1, .registers = 32, .registers_each = 8};
constexpr Tuning of_warps{.channels = 1, .warp_cols = 16, .rounds = 1, .registers = 48};
constexpr Tuning of_moments{.channels = 4, .warp_cols = 16, .rounds = 7, .registers = 48};
constexpr Tuning of_affine_gathers{.channels = 4, .warp_cols = 16, .rounds = 7, .registers = 56};
constexpr Tuning of_listed_gathers{
    .channels = 32, .warp_cols = 32, .rounds = 1, .registers = 30, .registers_each = 1};
constexpr int cubic_registers = 72;  // For the slopes of one channel.

void tune(SamplesShape& shape, const Tuning& tuning, std::int64_t channels, const Limits& limits) {
  const int words = words_of(shape.real);
  shape.channels = part_length(channels, std::max(tuning.channels / words, 1));
  shape.is_ragged = channels % shape.channels != 0 ? 1 : 0;
  shape.warp_cols = tuning.warp_cols;
  shape.rounds = tuning.rounds;
  const bool is_simplest =
      shape.interpolation <= interpolations::linear && shape.boundary == boundaries::constant;
  const int registers =
      tuning.registers + tuning.registers_each * shape.channels + (is_simplest ? 0 : 8);
  shape.resident_blocks =
      bounds(limits, SamplesShape::threads, 0, registers * words).resident_blocks;
}

device::Tiles tiles_of(const SamplesShape& shape, Size size) {
  const std::int64_t across = divide_up(size.cols, warp_size);
  return {divisor(across * divide_up(size.rows, shape.tile_rows())), divisor(across)};
}

Plan plan_of(std::string_view kernel, const SamplesShape& shape, std::int64_t blocks) {
  return {.kernel = specialise(kernel, shape),
          .blocks = narrow(blocks),
          .threads = SamplesShape::threads};
}

void find_slopes(const SampleAdjointProblem& problem, const Queue& queue) {
  const Batch items = problem.batch.items();
  const Described given = plainly(items, problem.given);
  const Described images = plainly(items, problem.images);
  const Described coordinates = plainly(items, problem.coordinates);
  const bool has_points = problem.positions == Positions::points;
  const bool sums_moments = !has_points && problem.wanted == Wanted::positions;
  SamplesShape shape = shape_of(problem, given, coordinates);
  shape.images = images.access;
  shape.is_tangent = problem.wanted == Wanted::tangent ? 1 : 0;
  Tuning tuning = sums_moments ? of_moments : has_points ? of_points : of_warps;
  if (portable::tap_count(problem.interpolation) == 4)
    tuning = {1, tuning.warp_cols, tuning.rounds, cubic_registers};
  const std::int64_t terms = problem.batch.terms();
  tune(shape, tuning, terms, limits(queue.device));
  const device::Tiles tiles = tiles_of(shape, problem.samples);

  const std::int64_t blocks = items.count() * tiles.each.value;
  const std::int64_t wanted = divide_up(4 * limits(queue.device).multiprocessors, blocks);
  const std::int64_t part_terms =
      round_up(std::clamp<std::int64_t>(divide_up(terms, wanted), 8, most_terms), shape.channels);
  const std::int64_t term_parts = divide_up(terms, part_terms);
  Plan plan = plan_of("sample_slopes", shape, blocks * term_parts);
  if (sums_moments)
    plan.shared_bytes = 9 * SamplesShape::threads / warp_size * size_of(problem.real);
  const device::SlopesArguments arguments{
      .given = given.source,
      .images = images.source,
      .coordinates = coordinates.source,
      .result = problem.result.data,
      .given_step = problem.batch.term_stride(problem.given),
      .images_step = problem.batch.term_stride(problem.images),
      .fill = problem.extension.fill,
      .sampled = problem.sampled(),
      .samples = xy_of(problem.samples),
      .terms = narrow(terms),
      .part_terms = narrow(part_terms),
      .term_parts = divisor(term_parts),
      .parts = divisor(term_parts * (sums_moments ? tiles.each.value : 1)),
      .tiles = tiles};
  launch_in_parts(Job<device::SlopesArguments>{plan, arguments}, items.count(), problem.result,
                  queue);
}

class Scatter {
 public:
  Scatter(const SampleAdjointProblem& problem, const Queue& queue)
      : problem_(problem), queue_(queue) {
    const Channels channels(problem);
    Described given = plainly(channels.fields, problem.given);
    given.source.plane_stride = channels.gradient_stride;
    const Described coordinates = plainly(channels.fields, problem.coordinates);
    shape_ = shape_of(problem, given, coordinates);
    arguments_ = {.given = given.source,
                  .coordinates = coordinates.source,
                  .result = problem.result.data,
                  .given_step = problem.batch.term_stride(problem.given),
                  .coordinates_step = problem.batch.term_stride(problem.coordinates),
                  .sampled = problem.sampled(),
                  .fields = channels.fields.count(),
                  .channels = narrow(channels.count),
                  .terms = narrow(problem.batch.terms()),
                  .sample_rows = divisor(problem.samples.rows),
                  .sample_cols = divisor(problem.samples.cols),
                  .groups = {},
                  .tiles = {}};
  }

  void run() {
    const std::int64_t pixels = problem_.images.pixels();
    const std::int64_t samples =
        problem_.batch.terms() * problem_.samples.rows * problem_.samples.cols;
    const bool is_affine = problem_.positions == Positions::affine && arguments_.terms == 1 &&
                           problem_.interpolation != Interpolation::nearest;
    const bool is_listed = !is_affine && std::max(samples, pixels) < most_links &&
                           samples <= pixels * Arguments::longest_list / 4;
    // The flag comes first, so that it is cleared together with the heads.
    constexpr std::int64_t flag_bytes = 16;
    const std::int64_t head_bytes = is_listed ? 4 * arguments_.fields * pixels : 0;
    const std::int64_t list_bytes = is_listed ? head_bytes + 4 * arguments_.fields * samples : 0;
    const std::int64_t sum_bytes = 2 * result_bytes(problem_.batch.items(), problem_.result);
    const auto memory = allocate_scratch(flag_bytes + std::max(list_bytes, sum_bytes), queue_);
    arguments_.sums = static_cast<Long*>(memory.get()) + flag_bytes / 8;
    if (is_affine || is_listed) {
      arguments_.is_crowded = static_cast<int*>(memory.get());
      arguments_.heads = arguments_.is_crowded + flag_bytes / 4;
      arguments_.links = arguments_.heads + head_bytes / 4;
      set_to_zero(memory.get(), flag_bytes + head_bytes, queue_);
    }
    if (is_affine) gather("gather_affine", of_affine_gathers);
    if (is_listed) {
      link(samples);
      gather("gather_samples", of_listed_gathers);
    }
    add_in_fixed_point(samples);
  }

 private:
  void link(std::int64_t count) {
    arguments_.tiles.each = divisor(divide_up(count, SamplesShape::threads));
    launch(Job<Arguments>{plan_of("link_samples", shape_,
                                  arguments_.fields * arguments_.tiles.each.value),
                          arguments_},
           queue_);
  }

  void gather(std::string_view kernel, const Tuning& tuning) {
    SamplesShape shape = shape_;
    tune(shape, tuning, arguments_.channels, limits(queue_.device));
    arguments_.groups = divisor(divide_up(arguments_.channels, shape.channels));
    arguments_.tiles = tiles_of(shape, {problem_.images.rows, problem_.images.cols});
    const std::int64_t blocks =
        arguments_.fields * arguments_.groups.value * arguments_.tiles.each.value;
    launch(Job<Arguments>{plan_of(kernel, shape, blocks), arguments_}, queue_);
  }

  void add_in_fixed_point(std::int64_t samples) {
    const int taps = portable::tap_count(problem_.interpolation);
    const auto terms = static_cast<std::uint64_t>(samples * taps * taps);
    arguments_.sum_bits = 62 - static_cast<int>(std::bit_width(terms));
    Plan plan =
        plan_of("scatter_samples", shape_, std::int64_t{4} * limits(queue_.device).multiprocessors);
    plan.starts_early = true;
    using enum Arguments::Stage;
    for (const Arguments::Stage stage : {clear, measure, add, finish}) {
      arguments_.stage = stage;
      launch(Job<Arguments>{plan, arguments_}, queue_);
    }
  }

  const SampleAdjointProblem& problem_;
  const Queue& queue_;
  SamplesShape shape_;
  Arguments arguments_;
};

}  // namespace

void run(const SampleAdjointProblem& problem, const Queue& queue) {
  if (problem.wanted == Wanted::images) return Scatter(problem, queue).run();
  find_slopes(problem, queue);
}

}  // namespace tilewise::cuda
