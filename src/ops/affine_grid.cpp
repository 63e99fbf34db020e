#include "ops/call.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array affine_grid(const ConstView& matrices, Size shape, const Context& context) {
  return ops::named("affine_grid", [&] {
    const ops::Input input = ops::matrices_input(matrices);
    ops::check_size("shape", shape, 0);
    const DType dtype = ops::real_dtype(context, ops::natural_dtype({matrices.dtype}));
    const ops::Call call({input}, {{shape.rows, shape.cols, 2}, dtype}, context);
    return call.run([](const Arrays& arrays) {
      return GridProblem{arrays.batch, arrays.inputs[0], arrays.result};
    });
  });
}

}  // namespace tilewise
