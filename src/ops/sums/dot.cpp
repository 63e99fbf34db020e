#include "ops/call/call.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {

Array dot(const ConstView& a, const ConstView& b, const Context& context) {
  return named("dot", [&] {
    const ops::Input left = ops::image_input("a", a);
    const ops::Input right = ops::image_input("b", b);
    if (left.item.rows != right.item.rows || left.item.cols != right.item.cols) {
      fail_value("a has shape {} and b has shape {}; their {} must be equal", describe(a.shape),
                 describe(b.shape), Phrase{"last two axes", "first two dimensions"});
    }
    const ops::Output output = ops::rounded({}, ops::natural_dtype({a.dtype, b.dtype}), context);
    const ops::Call call({left, right}, {output}, context, "for several references to each patch");
    if (left.item.pixels() == 0) return call.zeros();
    return call.run([](const Arrays& arrays) {
      return DotProblem{arrays.batch, arrays.inputs[0], arrays.inputs[1], arrays.results[0]};
    });
  });
}

}  // namespace tilewise
