#include "ops/motion/gaps.hpp"

#include <cmath>

#include "core/errors.hpp"

namespace tilewise::ops {

void check_field(const Input& vectors, const Lattice& lattice) {
  check_not_empty(vectors);
  const DType dtype = vectors.item.dtype;
  if (dtype != DType::float32 && dtype != DType::float64) {
    fail(Error::Kind::type, "{} is {}; it must be {} or {}", vectors.name, describe(dtype),
         describe(DType::float32), describe(DType::float64));
  }
  check_size("the lattice's step", lattice.step, 1);
  check_size("the lattice's window", lattice.window, 1);
  if (!std::isfinite(lattice.x) || !std::isfinite(lattice.y)) {
    fail_value("the lattice starts at ({}, {}); that must be finite", lattice.x, lattice.y);
  }
}

portable::FillGaps vectors_of(const Batch& batch, const Operand& shift) {
  const auto [cols, rows] = xy_of({shift.rows, shift.cols});
  return {{batch.count(), rows, cols}, shift.data,       shift.dtype == DType::float64,
          shift.batch_strides[0],      shift.row_stride, shift.col_stride,
          shift.plane_stride};
}

std::shared_ptr<void> fill_gaps(const Batch& batch, const Operand& shift, DType real,
                                const Worker& worker) {
  const std::int64_t bytes = batch.count() * shift.pixels() * 2 * size_of(real);
  const std::shared_ptr<void> partly_filled = worker.scratch(bytes);
  std::shared_ptr<void> filled = worker.scratch(bytes);
  const std::shared_ptr<void> weights = worker.scratch(bytes / 2);
  const auto fill = [&](portable::FillGaps round, void* to) {
    round.to = to;
    round.weights = weights.get();
    worker.run(FieldProblem{round, real});
    round.along_rows = true;
    worker.run(FieldProblem{round, real});
  };
  const portable::FillGaps first = vectors_of(batch, shift);
  fill(first, partly_filled.get());
  fill({first.cells, partly_filled.get(), real == DType::float64, 2 * shift.pixels(),
        2 * shift.cols, 2, 1},
       filled.get());
  return filled;
}

}  // namespace tilewise::ops
