#include "ops/adjoint/sliding.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "core/cutting.hpp"

namespace tilewise::ops {
namespace {

// Beyond these, transforms find a mask's gradient sooner than direct sums do.
constexpr std::int64_t most_direct_cpu_weights = 16 * 16;
constexpr std::int64_t most_direct_gpu_weights = 32 * 32;
constexpr std::int64_t most_direct_side = 64;

// Of a transform for that. Larger ones were slower on an H100.
constexpr std::int64_t least_side = 64;
constexpr std::int64_t least_points = 2048;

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

// The side of the gradient's tiles. With the mask's, it fills a transform of a power of two.
std::int64_t tile_side(std::int64_t gradient, std::int64_t mask, std::int64_t least) {
  const auto points = std::bit_ceil(static_cast<std::uint64_t>(std::max(2 * mask, least)));
  const std::int64_t side = static_cast<std::int64_t>(points) - mask + 1;
  return gradient <= side + side / 2 ? gradient : side;
}

// Writes the sum over equal tiles, the first of which starts at `start`.
void add_tiles(const Target& to, const Operand& gradient, const Operand& extended, Size start,
               Size tile, Size counts) {
  Target each = to;
  Operand masks = cropped(gradient, start, tile);
  Operand windows = cropped(extended, start, extended_size(tile, to.size()));
  const auto add_axis = [&](std::int64_t count, std::int64_t side, std::int64_t Operand::* stride) {
    masks.batch_strides[each.batch.rank] = side * (gradient.*stride);
    windows.batch_strides[each.batch.rank] = side * (extended.*stride);
    each.batch.extents[each.batch.rank++] = count;
  };
  add_axis(counts.rows, tile.rows, &Operand::row_stride);
  add_axis(counts.cols, tile.cols, &Operand::col_stride);
  const Temporary parts(each);
  parts.correlate(windows, masks);
  to.add_planes(parts.operand(), counts.rows * counts.cols, to.result.item_size());
}

// A mask's gradient is a correlation with the result's gradient as its mask. A transform would hold
// all of that at once, so it comes in tiles, as a batch.
void correlate_in_tiles(const Target& to, const Operand& gradient, const Operand& images,
                        const Window& window) {
  const Size size = to.size();
  const std::int64_t rows = tile_side(gradient.rows, size.rows, size.rows == 1 ? 1 : least_side);
  const std::int64_t cols = tile_side(
      gradient.cols, size.cols, size.cols == 1 ? 1 : std::max(least_side, least_points / rows));
  if (Size(rows, cols) == size_of(gradient) || to.batch.rank + 2 > max_batch_axes) {
    return to.correlate(images, gradient, window.padding, window.extension);
  }
  static constexpr float one = 1;
  const Temporary extended(to.sized(extended_size(size_of(gradient), size), {images}));
  extended.correlate(images, {.data = &one}, window.padding, window.extension);
  const Size whole(gradient.rows / rows, gradient.cols / cols);
  add_tiles(to, gradient, extended.operand(), {}, {rows, cols}, whole);

  // The last rows, the last columns and their corner have smaller tiles.
  const Size end(whole.rows * rows, whole.cols * cols);
  const Size rest(gradient.rows - end.rows, gradient.cols - end.cols);
  const auto add_rest = [&](Size start, Size tile, Size counts) {
    if (tile.rows * tile.cols == 0) return;
    const Temporary term(to.sized(size));
    add_tiles(term, gradient, extended.operand(), start, tile, counts);
    to.combine({{to.operand()}, {term.operand()}});
  };
  add_rest({end.rows, 0}, {rest.rows, cols}, {1, whole.cols});
  add_rest({0, end.cols}, {rows, rest.cols}, {whole.rows, 1});
  add_rest(end, rest, 1);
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
  return masks.rows * masks.cols <= std::min(most, gradient.rows * gradient.cols) &&
         std::max(masks.rows, masks.cols) <= most_direct_side;
}

void masks_adjoint(const Target& to, const SummedBatch& batch, const Operand& gradient,
                   const Operand& images, const Window& window, bool flips) {
  if (sums_directly(size_of(gradient), to.size(), to.worker.queue != nullptr)) {
    return to.worker.run(MaskAdjointProblem{batch, gradient, images, to.result, window.padding,
                                            window.extension, flips});
  }
  if (!flips) return correlate_in_tiles(to, gradient, images, window);
  const Temporary unflipped(to.sized(to.size()));
  correlate_in_tiles(unflipped, gradient, images, window);
  to.combine({{flipped(unflipped.operand())}});
}

}  // namespace tilewise::ops
