#include "ops/deform/tracking.hpp"

#include <utility>

#include "core/cutting.hpp"
#include "ops/motion/gaps.hpp"
#include "ops/motion/pairs.hpp"

namespace tilewise::ops {

deform::Grid grid_of(const Lattice& lattice, std::int64_t items, Size count) {
  const auto [cols, rows] = xy_of(count);
  return {{items, rows, cols},
          {static_cast<float>(lattice.x), static_cast<float>(lattice.y)},
          {static_cast<float>(lattice.step.cols), static_cast<float>(lattice.step.rows)}};
}

portable::Frames frames_of(const Operand& images) {
  return {{images.data, images.batch_strides[0], images.row_stride},
          {},
          xy_of({images.rows, images.cols})};
}

Operand Copies::frames(const Operand& images) {
  const Pairs& pairs = items_.pairs;
  const bool has_mask = pairs.weights.data != nullptr;
  if (images.dtype == items_.real && images.col_stride == 1 && images.planes == 1 && !has_mask)
    return images;
  const auto copy_of = [&](const Operand& source) {
    Result copy{nullptr, items_.real, source.rows, source.cols};
    copy.data = hold(result_bytes(pairs.batch, copy));
    static constexpr float one = 1;
    const Operand ones{
        .data = &one, .cols = source.planes, .col_stride = source.planes > 1 ? 0 : 1};
    worker_.run(WeightedSumProblem{pairs.batch, source, ones, copy});
    return copy.data;
  };
  void* const copy = copy_of(images);
  const Size size(images.rows, images.cols);
  if (has_mask) {
    if (mask_ == nullptr) mask_ = copy_of(pairs.weights);
    const portable::Cells pixels{pairs.batch.count(), xy_of(size).y, xy_of(size).x};
    worker_.run(FieldProblem{portable::ApplyMask{pixels, copy, mask_}, items_.real});
  }
  return dense_images(copy, items_.real, size, worker_);
}

// Dense, and for vectors with their gaps filled.
const double* Copies::guess_in_float64() {
  const Batch& batch = items_.pairs.batch;
  Operand guess = items_.guess;
  if (guess.planes == 2 && guess.pixels() > 1) {
    return static_cast<double*>(
        held_.emplace_back(fill_gaps(batch, guess, DType::float64, worker_)).get());
  }
  // A shift is a row of 2, and a matrix has rows of 3.
  guess = {guess.data,       guess.dtype,        guess.on_host,      1, guess.cols, guess.planes, 1,
           guess.col_stride, guess.plane_stride, guess.batch_strides};
  Result copy{nullptr, DType::float64, guess.rows, guess.cols};
  auto* const values = static_cast<double*>(copy.data = hold(result_bytes(batch, copy)));
  if (worker_.queue == nullptr || !guess.on_host) {
    convert(batch, guess, copy, worker_);
    return values;
  }
  for (std::int64_t item = 0; item < batch.count(); ++item) {
    deform::PutGuess put{.count = static_cast<int>(guess.pixels()),
                         .to = values + item * guess.pixels()};
    copy.data = put.values;
    convert({}, items_of({batch, guess, {}}, item, 1).regions, copy, Worker{});
    worker_.run(DeformProblem{put});
  }
  return values;
}

const deform::Vector* Copies::guess(const Lattice& lattice, const deform::Grid& grid) {
  const Operand& guess = items_.guess;
  if (guess.data == nullptr) return nullptr;
  auto* const shifts =
      static_cast<deform::Vector*>(hold(grid.cells.count() * std::int64_t{sizeof(deform::Vector)}));
  worker_.run(DeformProblem{deform::SpreadGuess{
      grid.cells, grid, guess_in_float64(), guess.planes == 3 ? static_cast<int>(guess.cols) : 0,
      grid_of(lattice, grid.cells.items, {guess.rows, guess.cols}), shifts}});
  return shifts;
}

}  // namespace tilewise::ops
