#include "ops/adjoint/sliding.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "core/cutting.hpp"

namespace tilewise::ops {
namespace {

// Beyond these, transforms find a mask's gradient sooner than direct sums do.
constexpr std::int64_t most_direct_cpu_weights = 20 * 20;
constexpr std::int64_t most_direct_gpu_weights = 72 * 72;

// A transform's tile holds a whole piece of the gradient.
constexpr std::int64_t least_piece_side = 256;

Size extended_size(Size gradient, Size window) {
  return {gradient.rows + window.rows - 1, gradient.cols + window.cols - 1};
}

// `spread(target, padding)` slides the flipped mask over the gradient, with zeros around that. What
// falls beyond the image goes to the pixels that the boundary repeats there.
template <class Spread>
void spread_back(const Target& to, Size gradient, Size size, const Window& window,
                 const Spread& spread) {
  const auto [top, left] = window.padding;
  const Size extended = extended_size(gradient, size);
  const Boundary boundary = window.extension.boundary;
  if (boundary == Boundary::constant || extended == to.size()) {
    return spread(to, Padding{size.rows - 1 - top, size.cols - 1 - left});
  }
  const Temporary whole(to.sized(extended));
  spread(whole, Padding{size.rows - 1, size.cols - 1});
  const auto axis = [](std::int64_t side, std::int64_t places, std::int64_t before) {
    return portable::cells::Fold::Axis{static_cast<int>(side), static_cast<int>(places),
                                       static_cast<int>(before)};
  };
  to.cells(portable::cells::Fold{axis(to.result.rows, extended.rows, top),
                                 axis(to.result.cols, extended.cols, left), boundary},
           {whole.operand()});
}

}  // namespace

void images_adjoint(const Target& to, const Operand& gradient, const Operand& masks,
                    const Window& window) {
  spread_back(to, size_of(gradient), size_of(masks), window,
              [&](const Target& target, Padding padding) {
                target.correlate(gradient, flipped(masks), padding);
              });
}

void images_adjoint(const Target& to, const Operand& gradient, std::span<const double> column,
                    std::span<const double> row, const Window& window) {
  const Size size(std::ssize(column), std::ssize(row));
  const bool is_long = size.rows + size.cols > std::min(max_running_weights, to.result.rows);
  if (is_long && std::min(size.rows, size.cols) > 1) {
    static constexpr std::array<double, 1> one{1};
    const Temporary between(to.sized({to.result.rows, gradient.cols}));
    images_adjoint(between, gradient, column, one, {{window.padding.top, 0}, window.extension});
    return images_adjoint(to, between.operand(), one, row,
                          {{0, window.padding.left}, window.extension});
  }
  const std::vector<double> up(column.rbegin(), column.rend());
  const std::vector<double> back(row.rbegin(), row.rend());
  spread_back(to, size_of(gradient), size, window, [&](const Target& target, Padding padding) {
    target.separable(gradient, up, back, padding, {});
  });
}

void box_adjoint(const Target& to, const Operand& gradient, Size size, const Window& window,
                 bool mean) {
  spread_back(to, size_of(gradient), size, window, [&](const Target& target, Padding padding) {
    target.box(gradient, size, padding, mean);
  });
}

double scratch_to_fold(Size gradient, Size window, Boundary boundary) {
  if (boundary == Boundary::constant) return 0;
  const Size extended = extended_size(gradient, window);
  return static_cast<double>(extended.rows) * static_cast<double>(extended.cols);
}

bool sums_directly(Size gradient, Size masks, bool on_gpu) {
  const std::int64_t most = on_gpu ? most_direct_gpu_weights : most_direct_cpu_weights;
  return masks.rows * masks.cols <= std::min(most, gradient.rows * gradient.cols);
}

void masks_adjoint(const Target& to, const SummedBatch& batch, const Operand& gradient,
                   const Operand& images, const Window& window, bool flips) {
  const Size size = to.size();
  if (sums_directly(size_of(gradient), size, to.worker.queue != nullptr)) {
    return to.worker.run(MaskAdjointProblem{batch, gradient, images, to.result, window.padding,
                                            window.extension, flips});
  }
  // It is a correlation with the gradient as its mask. Flipping both operands flips the result.
  const auto correlate = [&](const Target& target, Size start, Size part) {
    const Operand mask = cropped(gradient, start, part);
    const Padding padding{window.padding.top - start.rows, window.padding.left - start.cols};
    if (!flips) return target.correlate(images, mask, padding, window.extension);
    const Size read = extended_size(part, size);
    target.correlate(
        flipped(images), flipped(mask),
        {read.rows - images.rows - padding.top, read.cols - images.cols - padding.left},
        window.extension);
  };
  const std::int64_t rows = part_length(gradient.rows, std::max(3 * size.rows, least_piece_side));
  const std::int64_t least_cols = least_piece_side * least_piece_side / rows;
  const std::int64_t cols = part_length(gradient.cols, std::max(3 * size.cols, least_cols));
  std::optional<Temporary> term;
  for (Size start; start.rows < gradient.rows; start.rows += rows) {
    for (start.cols = 0; start.cols < gradient.cols; start.cols += cols) {
      const Size part(std::min(rows, gradient.rows - start.rows),
                      std::min(cols, gradient.cols - start.cols));
      if (start == Size()) {
        correlate(to, start, part);
        continue;
      }
      if (!term) term.emplace(to);
      correlate(*term, start, part);
      to.combine({{to.operand()}, {term->operand()}});
    }
  }
}

}  // namespace tilewise::ops
