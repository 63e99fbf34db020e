#include "core/errors.hpp"
#include "ops/call/inputs.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {

ConstView windows(const ConstView& images, Size size, std::optional<Size> step) {
  return named("windows", [&] {
    const ops::Input input = ops::image_input("images", images);
    const Size apart = step.value_or(size);
    ops::check_size("size", size, 1);
    ops::check_size("step", apart, 1);
    ops::check_not_empty(input);
    if (size.rows > input.item.rows || size.cols > input.item.cols) {
      fail_value("size {} does not fit in images {}; it can be at most {}", describe(size),
                 describe(images.shape), describe(Size(input.item.rows, input.item.cols)));
    }
    ConstView view = images;
    view.shape[-2] = (input.item.rows - size.rows) / apart.rows + 1;
    view.shape[-1] = (input.item.cols - size.cols) / apart.cols + 1;
    view.shape.push_back(size.rows);
    view.shape.push_back(size.cols);
    view.strides[-2] *= apart.rows;
    view.strides[-1] *= apart.cols;
    view.strides.push_back(images.strides[-2]);
    view.strides.push_back(images.strides[-1]);
    return view;
  });
}

}  // namespace tilewise
