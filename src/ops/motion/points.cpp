#include <cmath>
#include <limits>
#include <memory>

#include "core/cutting.hpp"
#include "core/motion.hpp"
#include "ops/call/call.hpp"
#include "ops/call/worker.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

portable::Cells cells_of(const Batch& batch, std::int64_t rows, std::int64_t cols) {
  return {batch.count(), static_cast<int>(rows), static_cast<int>(cols)};
}

// Gives the vectors, dense and with their gaps filled. The batch has at most one axis.
std::shared_ptr<void> fill_gaps(const Batch& batch, const Operand& shift, DType real,
                                const ops::Worker& worker) {
  const portable::Cells cells = cells_of(batch, shift.rows, shift.cols);
  const std::int64_t bytes = cells.count() * 2 * size_of(real);
  const std::shared_ptr<void> partly_filled = worker.scratch(bytes);
  std::shared_ptr<void> filled = worker.scratch(bytes);
  const std::shared_ptr<void> weights = worker.scratch(bytes / 2);
  for (portable::FillGaps round :
       {portable::FillGaps{cells, shift.data, shift.dtype == DType::float64, shift.batch_strides[0],
                           shift.row_stride, shift.col_stride, shift.plane_stride,
                           partly_filled.get(), weights.get()},
        portable::FillGaps{cells, partly_filled.get(), real == DType::float64, 2 * shift.pixels(),
                           2 * shift.cols, 2, 1, filled.get(), weights.get()}}) {
    worker.run(FieldProblem{round, real});
    round.along_rows = true;
    worker.run(FieldProblem{round, real});
  }
  return filled;
}

FieldProblem spreading(const Pairs& shifts, const void* filled, const Lattice& lattice,
                       const Result& result, Size corner) {
  return {portable::SpreadVectors{
              .cells = cells_of(shifts.batch, result.rows, result.cols),
              .corner = {static_cast<int>(corner.cols), static_cast<int>(corner.rows)},
              .lattice = cells_of(shifts.batch, shifts.regions.rows, shifts.regions.cols),
              .first = {lattice.x, lattice.y},
              .density = {1 / static_cast<double>(lattice.step.cols),
                          1 / static_cast<double>(lattice.step.rows)},
              .vectors = filled,
              .points = result.data},
          result.dtype};
}

}  // namespace

Array points(const ConstView& shift, const Lattice& lattice, Size shape, const Context& context) {
  return named("points", [&] {
    const ops::Input vectors = ops::points_input(shift, "shift");
    ops::check_not_empty(vectors);
    if (shift.dtype != DType::float32 && shift.dtype != DType::float64) {
      fail(Error::Kind::type, "shift is {}; it must be {} or {}", describe(shift.dtype),
           describe(DType::float32), describe(DType::float64));
    }
    ops::check_size("shape", shape, 0);
    ops::check_size("the lattice's step", lattice.step, 1);
    if (!std::isfinite(lattice.x) || !std::isfinite(lattice.y)) {
      fail_value("the lattice starts at ({}, {}); that must be finite", lattice.x, lattice.y);
    }
    const DType dtype = ops::real_dtype(context, shift.dtype);
    const ops::Output output{
        .shape = {shape.rows, shape.cols, 2}, .dtype = dtype, .allows_bands = true};
    const ops::Call call({vectors}, {output}, context);
    std::shared_ptr<void> filled;  // An item's first band leaves it for the others.
    return call.solve([&](const Arrays& arrays, const ops::Worker& worker) {
      for_each_piece({arrays.batch, arrays.inputs[0], arrays.inputs[0]},
                     std::numeric_limits<std::int64_t>::max(), 1,
                     [&](const Pairs& piece, std::int64_t first) {
                       if (arrays.first == Size(0))
                         filled = fill_gaps(piece.batch, piece.regions, dtype, worker);
                       worker.run(spreading(piece, filled.get(), lattice,
                                            from_item(arrays.results[0], first), arrays.first));
                     });
    });
  });
}

}  // namespace tilewise
