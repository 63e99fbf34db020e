// Correlation of many images that have fewer pixels than a mask has terms. All the weights that
// meet one pixel are added beforehand, which leaves a dot product of the image for each output.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "core/choice.hpp"
#include "core/portable/boundary.hpp"
#include "cpu/backend.hpp"
#include "cpu/filter/sliding.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/simd/load.hpp"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t min_images = 8;
constexpr std::int64_t max_folded_weights = 1 << 16;
constexpr std::int64_t min_outputs = 16;  // Of an image, under all its masks.

bool suits_folding(const CorrelateProblem& problem, const Bank& bank) {
  const Operand& images = problem.images;
  const Operand& masks = problem.masks;
  const auto mask_strides = std::span(masks.batch_strides).first(bank.images.rank);
  if (bank.images.count() < min_images || bank.images.rank == max_batch_axes ||
      std::ranges::count(mask_strides, 0) != bank.images.rank || !images.has_dense_planes() ||
      masks.pixels() > max_block_terms || images.pixels() > masks.pixels()) {
    return false;
  }
  const std::int64_t outputs = bank.masks * problem.result.item_size();
  if (outputs < min_outputs || outputs > max_folded_weights / images.pixels()) return false;
  return problem.extension.boundary != Boundary::constant || problem.extension.fill == 0;
}

// Writes one image of weights for each output of the mask at `offset`.
template <class Real>
void fold(const CorrelateProblem& problem, std::int64_t offset, Real* folded) {
  const Operand& images = problem.images;
  const Operand& masks = problem.masks;
  const Boundary boundary = problem.extension.boundary;
  const Scratch<Real> mask(masks.pixels());
  load_rect(masks, offset, {0, 0, masks.rows, masks.cols}, {}, mask.data(), masks.cols);
  const std::int64_t extended_cols = problem.result.cols + masks.cols - 1;
  const Scratch<std::int64_t> source_cols(extended_cols);
  for (std::int64_t x = 0; x < extended_cols; ++x)
    source_cols[x] = extended_index(x - problem.padding.left, images.cols, boundary);

  std::fill_n(folded, problem.result.item_size() * images.pixels(), 0);
  for (std::int64_t y = 0; y < problem.result.rows; ++y) {
    for (std::int64_t i = 0; i < masks.rows; ++i) {
      const std::int64_t row = extended_index(y - problem.padding.top + i, images.rows, boundary);
      if (row < 0) continue;
      for (std::int64_t j = 0; j < masks.cols; ++j) {
        Real* to = folded + y * problem.result.cols * images.pixels() + row * images.cols;
        for (std::int64_t x = 0; x < problem.result.cols; ++x, to += images.pixels()) {
          if (source_cols[x + j] >= 0) to[source_cols[x + j]] += mask[i * masks.cols + j];
        }
      }
    }
  }
}

template <class Real>
bool correlate(const CorrelateProblem& problem, const Bank& bank) {
  const std::int64_t pixels = problem.images.pixels();
  const std::int64_t outputs = bank.masks * problem.result.item_size();
  const Scratch<Real> folded(outputs * pixels);
  for (std::int64_t mask = 0; mask < bank.masks; ++mask)
    fold(problem, mask * bank.mask_stride, &folded[mask * problem.result.item_size() * pixels]);

  DotProblem dot{.batch = bank.images,
                 .a = problem.images,
                 .b = {.data = folded.data(),
                       .dtype = dtype_of<Real>(),
                       .rows = problem.images.rows,
                       .cols = problem.images.cols,
                       .row_stride = problem.images.cols},
                 .result = {.data = problem.result.data, .dtype = problem.result.dtype}};
  dot.a.batch_strides[dot.batch.rank] = 0;
  dot.b.batch_strides[dot.batch.rank] = pixels;
  dot.batch.extents[dot.batch.rank++] = outputs;
  run(dot);

  // Through the weights of zero, a pixel that is not finite reaches all of its image's outputs.
  const auto* const result = static_cast<const Real*>(problem.result.data);
  for (std::int64_t image = 0, count = bank.images.count(); image < count; ++image) {
    if (!std::isfinite(result[image * outputs])) return false;
  }
  return true;
}

}  // namespace

double cycles_folded(const CorrelateProblem& problem) {
  const Bank bank = find_bank(problem);
  if (!suits_folding(problem, bank)) return never;
  const auto outputs = static_cast<double>(bank.masks * problem.result.item_size());
  const auto pixels = static_cast<double>(problem.images.pixels());
  const auto lanes = static_cast<double>(lane_count(problem.result.dtype));
  const double image = 20 + pixels + outputs * (0.55 * pixels + 4) / lanes;
  return 3000 + outputs * (2 * static_cast<double>(problem.masks.pixels()) + 2 * pixels) +
         static_cast<double>(bank.images.count()) * image;
}

bool correlate_folded(const CorrelateProblem& problem) {
  const Bank bank = find_bank(problem);
  return problem.result.dtype == DType::float32 ? correlate<float>(problem, bank)
                                                : correlate<double>(problem, bank);
}

}  // namespace tilewise::cpu
