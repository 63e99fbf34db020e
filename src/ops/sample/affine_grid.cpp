#include "ops/sample/band_matrix.hpp"
#include "ops/call/call.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array affine_grid(const ConstView& matrices, Size shape, const Context& context) {
  return named("affine_grid", [&] {
    const ops::Input input = ops::matrices_input(matrices);
    ops::check_size("shape", shape, 0);
    const DType dtype = ops::real_dtype(context, ops::natural_dtype({matrices.dtype}));
    const ops::Output output{
        .shape = {shape.rows, shape.cols, 2}, .dtype = dtype, .allows_bands = true};
    const ops::Call call({input}, output, context);
    return call.solve([](const Arrays& arrays, const ops::Worker& worker) {
      const ops::BandMatrix band(arrays.inputs[0], arrays.first, false, worker);
      worker.run(GridProblem{arrays.batch, band.matrices, arrays.result});
    });
  });
}

}  // namespace tilewise
