#include "ops/call/call.hpp"
#include "ops/sample/affine_check.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array affine_grid(const ConstView& matrices, Size shape, const Context& context) {
  return named("affine_grid", [&] {
    const ops::Input input = ops::matrices_input(matrices);
    ops::check_size("shape", shape, 0);
    const ops::Output output =
        ops::rounded({shape.rows, shape.cols, 2}, ops::natural_dtype({matrices.dtype}), context);
    const ops::Call call({input}, {output}, context);
    ops::check_affine(input, shape);
    return call.run([&](const Arrays& arrays) {
      return GridProblem{
          arrays.batch, arrays.inputs[0], arrays.results[0], {xy_of(arrays.first), xy_of(shape)}};
    });
  });
}

}  // namespace tilewise
