// A thread takes a tile of the mean through all frames. It warps a few at a time, into a buffer
// that stays in its cache.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/interrupt.hpp"
#include "core/motion.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/simd/load.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/motion/mean.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t buffer_pixels = 1 << 15;

// The planes from that one on, as a batch.
Operand frames_of(Operand operand, const Batch& batch, std::int64_t item, std::int64_t first) {
  advance(operand, batch.offset(operand.batch_strides, item) + first * operand.plane_stride);
  operand.batch_strides = {operand.plane_stride};
  operand.planes = 1;
  operand.plane_stride = operand.pixels();
  return operand;
}

template <class Real>
void average(const MeanProblem& problem, std::int64_t item, const Rect& tile) {
  const std::int64_t pixels = tile.rows * tile.cols;
  const std::int64_t at_once = buffer_pixels / pixels;
  const Scratch<Real> samples(buffer_pixels);
  const Scratch<double> weights(at_once);
  const Scratch<double> both(2 * pixels);
  double* HWY_RESTRICT const sums = both.data();
  double* HWY_RESTRICT const totals = sums + pixels;
  std::fill_n(both.data(), 2 * pixels, 0);
  const Result& result = problem.result;
  for (std::int64_t first = 0; first < problem.images.planes; first += at_once) {
    stop_if_interrupted();
    const std::int64_t count = std::min(at_once, problem.images.planes - first);
    run(WarpProblem{.batch = count > 1 ? Batch{1, {count}} : Batch{},
                    .images = frames_of(problem.images, problem.batch, item, first),
                    .matrices = frames_of(problem.matrices, problem.batch, item, first),
                    .result = {samples.data(), result.dtype, tile.rows, tile.cols},
                    .interpolation = problem.interpolation,
                    .extension = {Boundary::constant, std::nan("")},
                    .band = {xy_of({tile.top, tile.left}), xy_of({result.rows, result.cols})}});
    Operand all_weights = problem.weights;
    all_weights.cols = problem.images.planes;
    load_rect(all_weights, problem.batch.offset(all_weights.batch_strides, item),
              {0, first, 1, count}, {}, weights.data(), count);
    for (std::int64_t k = 0; k < count; ++k) {
      const double weight = weights[k];
      if (weight == 0) continue;
      const Real* const frame = &samples[k * pixels];
      for (std::int64_t i = 0; i < pixels; ++i) {
        const double sample = frame[i];
        sums[i] += std::isnan(sample) ? 0 : weight * sample;
        totals[i] += std::isnan(sample) ? 0 : weight;
      }
    }
  }
  Real* row = static_cast<Real*>(result.data) + (item * result.rows + tile.top) * result.cols;
  for (std::int64_t i = 0; i < pixels; i += tile.cols, row += result.cols) {
    for (std::int64_t x = 0; x < tile.cols; ++x)
      row[tile.left + x] = static_cast<Real>(sums[i + x] / totals[i + x]);
  }
}

}  // namespace

void average_tile(const MeanProblem& problem, std::int64_t item, const Rect& tile) {
  problem.result.dtype == DType::float32 ? average<float>(problem, item, tile)
                                         : average<double>(problem, item, tile);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(average_tile);

void run(const MeanProblem& problem) {
  constexpr std::int64_t tile_pixels = 1 << 13;
  constexpr std::int64_t widest = 512;
  const Size size(problem.result.rows, problem.result.cols);
  const std::int64_t cols = part_length(size.cols, widest);
  const Tiling tiling{size, {part_length(size.rows, tile_pixels / cols), cols}};
  parallel_for(problem.batch.count() * tiling.per_item(),
               500 + 2.0 * static_cast<double>(tiling.tile_pixels() * problem.images.planes),
               [&](std::int64_t begin, std::int64_t end) {
                 for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance())
                   TILEWISE_DISPATCH(average_tile)(problem, at.item(), at.rect());
               });
}

}  // namespace tilewise::cpu
#endif
