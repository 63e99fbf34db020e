#include <cmath>
#include <cstddef>
#include <limits>

#include "core/cutting.hpp"
#include "ops/call.hpp"
#include "ops/worker.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

// The batch has at most one axis.
void spread(const Batch& batch, const Operand& shift, const Lattice& lattice, const Result& result,
            const ops::Worker& worker) {
  const portable::Cells cells{batch.count(), static_cast<int>(shift.rows),
                              static_cast<int>(shift.cols)};
  const DType real = result.dtype;
  const std::int64_t bytes = cells.count() * 2 * size_of(real);
  const std::shared_ptr<void> memory = worker.scratch(2 * bytes);
  void* const partly_filled = memory.get();
  void* const filled = static_cast<std::byte*>(memory.get()) + bytes;
  worker.run(FieldProblem{
      portable::FillGaps{cells, shift.data, shift.dtype == DType::float64, shift.batch_strides[0],
                         shift.row_stride, shift.col_stride, shift.plane_stride, partly_filled},
      real});
  worker.run(FieldProblem{portable::FillGaps{cells, partly_filled, real == DType::float64,
                                             2 * shift.pixels(), 2 * shift.cols, 2, 1, filled},
                          real});
  worker.run(FieldProblem{
      portable::SpreadVectors{
          .cells = {cells.items, static_cast<int>(result.rows), static_cast<int>(result.cols)},
          .lattice = cells,
          .first = {lattice.x, lattice.y},
          .density = {1 / static_cast<double>(lattice.step.cols),
                      1 / static_cast<double>(lattice.step.rows)},
          .vectors = filled,
          .points = result.data},
      real});
}

}  // namespace

Array points(const ConstView& shift, const Lattice& lattice, Size shape, const Context& context) {
  return named("points", [&] {
    const ops::Input vectors = ops::points_input(shift, "shift");
    ops::check_not_empty(vectors);
    if (shift.dtype != DType::float32 && shift.dtype != DType::float64) {
      fail(Error::Kind::type, "shift is {}; it must be float32 or float64", describe(shift.dtype));
    }
    ops::check_size("shape", shape, 0);
    ops::check_size("the lattice's step", lattice.step, 1);
    if (!std::isfinite(lattice.x) || !std::isfinite(lattice.y)) {
      fail_value("the lattice starts at ({}, {}); that must be finite", lattice.x, lattice.y);
    }
    const DType dtype = ops::real_dtype(context, shift.dtype);
    const ops::Call call({vectors}, {{shape.rows, shape.cols, 2}, dtype}, context);
    return call.solve([&](const Arrays& arrays, const ops::Worker& worker) {
      for_each_piece(
          {arrays.batch, arrays.inputs[0], arrays.inputs[0]},
          std::numeric_limits<std::int64_t>::max(), 1, [&](const Pairs& piece, std::int64_t first) {
            spread(piece.batch, piece.regions, lattice, from_item(arrays.result, first), worker);
          });
    });
  });
}

}  // namespace tilewise
