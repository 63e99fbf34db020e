#include <limits>
#include <memory>

#include "core/cutting.hpp"
#include "core/deform/problem.hpp"
#include "core/motion.hpp"
#include "ops/call/call.hpp"
#include "ops/call/worker.hpp"
#include "ops/motion/gaps.hpp"
#include "ops/motion/pairs.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

portable::Cells cells_of(const Batch& batch, std::int64_t rows, std::int64_t cols) {
  return {batch.count(), static_cast<int>(rows), static_cast<int>(cols)};
}

ops::Input status_input(const ConstView& status, const ops::Input& vectors) {
  const ops::Input input = ops::image_input("status", status);
  if (input.item.rows != vectors.item.rows || input.item.cols != vectors.item.cols) {
    fail_value("status has shape {} and shift {}; each vector needs one", describe(status.shape),
               describe(vectors.view->shape));
  }
  return input;
}

// Gives a flag for each vector.
std::shared_ptr<void> find_lost(const Pairs& field, const Lattice& lattice, DType real,
                                const ops::Worker& worker) {
  const portable::FillGaps vectors = ops::vectors_of(field.batch, field.regions);
  const std::int64_t count = vectors.cells.count();
  const std::shared_ptr<void> statuses = worker.scratch(count * size_of(real));
  const std::shared_ptr<void> distances = worker.scratch(count * std::int64_t{sizeof(int)});
  std::shared_ptr<void> flags = worker.scratch(count);
  ops::convert(field.batch, field.templates,
               {statuses.get(), real, field.regions.rows, field.regions.cols}, worker);
  const auto reach = [](std::int64_t window, std::int64_t step) {
    return 2 * static_cast<double>(window) / static_cast<double>(step);
  };
  portable::FindLost step{vectors.cells,
                          vectors,
                          statuses.get(),
                          {reach(lattice.window.cols, lattice.step.cols),
                           reach(lattice.window.rows, lattice.step.rows)},
                          static_cast<int*>(distances.get())};
  worker.run(DeformProblem{step, real});
  step.is_lost = static_cast<bool*>(flags.get());
  worker.run(DeformProblem{step, real});
  return flags;
}

FieldProblem spreading(const Pairs& shifts, const void* filled, const void* lost,
                       const Lattice& lattice, const Result& result, Size corner) {
  return {portable::SpreadVectors{
              .cells = cells_of(shifts.batch, result.rows, result.cols),
              .corner = {static_cast<int>(corner.cols), static_cast<int>(corner.rows)},
              .lattice = cells_of(shifts.batch, shifts.regions.rows, shifts.regions.cols),
              .first = {lattice.x, lattice.y},
              .density = {1 / static_cast<double>(lattice.step.cols),
                          1 / static_cast<double>(lattice.step.rows)},
              .vectors = filled,
              .is_lost = static_cast<const bool*>(lost),
              .points = result.data},
          result.dtype};
}

}  // namespace

Array points(const ConstView& shift, const Lattice& lattice, Size shape, const Context& context) {
  return points(shift, std::nullopt, lattice, shape, context);
}

Array points(const ConstView& shift, const std::optional<ConstView>& status, const Lattice& lattice,
             Size shape, const Context& context) {
  return named("points", [&] {
    const ops::Input vectors = ops::points_input(shift, "shift");
    ops::check_field(vectors, lattice);
    ops::check_size("shape", shape, 0);
    const DType dtype = ops::real_dtype(context, shift.dtype);
    const ops::Output output{
        .shape = {shape.rows, shape.cols, 2}, .dtype = dtype, .allows_bands = true};
    const ops::Call call =
        status ? ops::Call({vectors, status_input(*status, vectors)}, {output}, context)
               : ops::Call({vectors}, {output}, context);
    std::shared_ptr<void> filled;  // An item's first band leaves these for the others.
    std::shared_ptr<void> lost;
    return call.solve([&](const Arrays& arrays, const ops::Worker& worker) {
      for_each_piece(ops::pairs_of(arrays), std::numeric_limits<std::int64_t>::max(), 1,
                     [&](const Pairs& piece, std::int64_t first) {
                       if (arrays.first == Size(0)) {
                         filled = ops::fill_gaps(piece.batch, piece.regions, dtype, worker);
                         if (status) lost = find_lost(piece, lattice, dtype, worker);
                       }
                       worker.run(spreading(piece, filled.get(), lost.get(), lattice,
                                            from_item(arrays.results[0], first), arrays.first));
                     });
    });
  });
}

}  // namespace tilewise
