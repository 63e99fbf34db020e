// The gradient by masks, summed directly. The gradient comes in tiles, with the lanes along its
// rows. A few neighbouring weights each have a vector of sums, which is added up once a tile.
#include <algorithm>
#include <array>
#include <cstdint>

#include "core/adjoint/problems.hpp"
#include "core/interrupt.hpp"
#include "cpu/adjoint/parts.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/simd/load.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/adjoint/masks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/row_ends-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t tile_vectors = 256;  // The terms of one running sum.
constexpr std::int64_t least_tile_rows = 16;
constexpr int most_weights = 8;

template <class Real>
struct Tile {
  const Real* gradient;
  const Real* pixels;
  std::int64_t pitch;  // Of both.
  std::int64_t rows;
  std::int64_t cols;
};

template <class Real, int weights>
void add_weights(const Tile<Real>& tile, double* totals) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  const std::int64_t whole = tile.cols / lanes * lanes;
  const auto live = hn::FirstN(d, static_cast<std::size_t>(tile.cols - whole));
  hn::Vec<decltype(d)> sums[weights];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (std::int64_t y = 0; y < tile.rows; ++y) {
    const Real* gradient = tile.gradient + y * tile.pitch;
    const Real* pixels = tile.pixels + y * tile.pitch;
    for (std::int64_t x = 0; x < whole; x += lanes) {
      const auto factor = hn::Load(d, gradient + x);
      for (int j = 0; j < weights; ++j) {
        sums[j] = hn::MulAdd(factor, hn::LoadU(d, pixels + x + j), sums[j]);
      }
    }
    if (whole == tile.cols) continue;
    const auto factor = hn::IfThenElseZero(live, hn::Load(d, gradient + whole));
    for (int j = 0; j < weights; ++j) {
      const auto rest = hn::IfThenElseZero(live, hn::LoadU(d, pixels + whole + j));
      sums[j] = hn::MulAdd(factor, rest, sums[j]);
    }
  }
  for (int j = 0; j < weights; ++j) totals[j] += hn::GetLane(hn::SumOfLanes(d, sums[j]));
}

template <class Real>
void add_tile(Tile<Real> tile, const Result& mask, double* totals) {
  constexpr std::array<void (*)(const Tile<Real>&, double*), most_weights> kernels{
      add_weights<Real, 1>, add_weights<Real, 2>, add_weights<Real, 3>, add_weights<Real, 4>,
      add_weights<Real, 5>, add_weights<Real, 6>, add_weights<Real, 7>, add_weights<Real, 8>};
  const Real* const first = tile.pixels;
  const std::int64_t step = part_length(mask.cols, most_weights);
  for (std::int64_t i = 0; i < mask.rows; ++i) {
    for (std::int64_t j = 0; j < mask.cols; j += step) {
      tile.pixels = first + i * tile.pitch + j;
      kernels[std::min(step, mask.cols - j) - 1](tile, totals + i * mask.cols + j);
    }
  }
}

template <class Real>
void add_masks_as(const MaskAdjointProblem& problem) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  const Operand& gradient = problem.gradient;
  const Result& mask = problem.result;
  const std::int64_t across =
      part_length(divide_up(gradient.cols, lanes),
                  tile_vectors / std::min(gradient.rows, std::max(least_tile_rows, mask.rows / 2)));
  const Tiling tiling{{gradient.rows, gradient.cols},
                      {part_length(gradient.rows, tile_vectors / across), across * lanes}};
  const std::int64_t pitch = round_up(tiling.tile.cols + mask.cols - 1, lanes);
  const Batch items = problem.batch.items();

  const auto add = [&](std::int64_t item, std::int64_t begin, std::int64_t end, double* totals) {
    const Scratch<Real> factors(tiling.tile.rows * pitch);
    const Scratch<Real> pixels((tiling.tile.rows + mask.rows - 1) * pitch);
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      const auto offset = [&](const Operand& operand) {
        return items.offset(operand.batch_strides, item) +
               at.item() * problem.batch.term_stride(operand);
      };
      const Rect tile = at.rect();
      const Rect read{tile.top - problem.padding.top, tile.left - problem.padding.left,
                      tile.rows + mask.rows - 1, tile.cols + mask.cols - 1};
      load_rect(gradient, offset(gradient), tile, {}, factors.data(), pitch);
      load_rect(problem.images, offset(problem.images), read, problem.extension, pixels.data(),
                pitch);
      add_tile<Real>({factors.data(), pixels.data(), pitch, tile.rows, tile.cols}, mask, totals);
      if (begin % 64 == 63) stop_if_interrupted();
    }
    if (problem.flips) std::reverse(totals, totals + mask.item_size());
  };
  const std::int64_t terms = tiling.tile.rows * across * (mask.item_size() + 8);
  sum_in_parts(items.count(), problem.batch.terms() * tiling.per_item(),
               100 + 0.4 * static_cast<double>(terms), mask, add);
}

}  // namespace

void add_masks(const MaskAdjointProblem& problem) {
  (problem.result.dtype == DType::float32 ? add_masks_as<float> : add_masks_as<double>)(problem);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(add_masks);

void run(const MaskAdjointProblem& problem) { TILEWISE_DISPATCH(add_masks)(problem); }

}  // namespace tilewise::cpu
#endif
