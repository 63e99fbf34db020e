#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "core/dispatch.hpp"
#include "ops/call/call.hpp"
#include "ops/call/sliding.hpp"
#include "ops/separable/separable.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {
namespace {

ops::Output output_of(const Dims& shape, DType images, Size size, bool mean,
                      const Context& context) {
  if (mean || !is_integer(images) || size_of(images) > 4) {
    return ops::rounded(shape, ops::natural_dtype({images}), context);
  }
  const DType dtype = ops::asked_dtype(context, DType::int64);
  if (dtype == DType::int32 || dtype == DType::int64) {
    return {.shape = shape, .dtype = dtype, .allows_bands = true};
  }
  // A narrow result is the exact sum, rounded.
  const bool fits_float32 =
      size_of(images) < 4 && size.rows * size.cols <= 1 << (24 - 8 * size_of(images));
  return ops::rounded(shape, fits_float32 ? DType::float32 : DType::float64, context);
}

void check_exact_sum(const Operand& images, Size size, const BoxOptions& options) {
  const double fill = options.fill;
  // A larger fill may have been rounded on its way into a double.
  if (std::abs(fill) >= 0x1p53 || fill != std::floor(fill)) {
    fail_value("fill is {}, but an integer sum needs a whole number under 2^53; or pass dtype {}",
               fill, describe(DType::float64));
  }
  // Of a window's terms, only so many can be pixels rather than the fill.
  const std::int64_t area = size.rows * size.cols;
  const std::int64_t pixels =
      options.boundary == Boundary::constant
          ? std::min(size.rows, images.rows) * std::min(size.cols, images.cols)
          : area;
  const double largest_term = std::max(std::ldexp(1.0, 8 * size_of(images.dtype)), std::abs(fill));
  const double largest_sum = largest_term * static_cast<double>(pixels) +
                             std::abs(fill) * static_cast<double>(area - pixels);
  if (largest_sum >= 0x1p63) {
    fail_value("size {} over {} images with fill {} may overflow int64; pass dtype {}",
               describe(size), describe(images.dtype), fill, describe(DType::float64));
  }
}

// The kernels of boxes write planes of their own type. A small box is also a column and a row of
// ones, and the kernels of those write pictures.
std::optional<Array> run_as_picture(ops::Call& call, const ops::Filtering& filtering, DType real,
                                    bool mean) {
  constexpr std::int64_t most_weights = 64;
  const auto [rows, cols] = filtering.window;
  if (rows + cols > most_weights || is_integer(real)) return std::nullopt;
  return with_real_type(real, [&]<class Real>(std::type_identity<Real>) {
    std::array<Real, most_weights> ones{};
    ones.fill(1);
    const ConstView factors = view(ones.data(), {1, rows + cols});
    call.substitute(1, ops::masks_input(factors));
    std::optional<Array> result =
        filtering.run_as_picture(call, ops::Masks::factors, mean ? rows * cols : 1);
    call.drop_last_input();
    return result;
  });
}

Array box(const ConstView& view, Size size, bool mean, const BoxOptions& options,
          const Context& context) {
  const ops::Input images = ops::image_input("images", view, context.channel_axis);
  ops::check_size("size", size, 1);
  const ops::Sliding sliding = ops::slide(images, "size", size, options.mode);
  const ops::Output output = output_of(sliding.shape, view.dtype, size, mean, context);
  if (is_integer(output.real())) check_exact_sum(images.item, size, options);
  ops::Call call({images}, {output}, context);
  const ops::Filtering filtering{size, sliding, {options.boundary, options.fill}};
  if (call.is_picture()) {
    if (auto result = run_as_picture(call, filtering, output.real(), mean)) return *result;
  }
  return call.run([&](const Arrays& arrays) {
    return BoxProblem{.batch = arrays.batch,
                      .images = arrays.inputs[0],
                      .result = arrays.results[0],
                      .window = size,
                      .padding = sliding.padding_from(arrays.first),
                      .extension = filtering.extension,
                      .mean = mean};
  });
}

}  // namespace

Array box_sum(const ConstView& images, Size size, const BoxOptions& options,
              const Context& context) {
  return named("box_sum", [&] { return box(images, size, false, options, context); });
}

Array box_mean(const ConstView& images, Size size, const BoxOptions& options,
               const Context& context) {
  return named("box_mean", [&] { return box(images, size, true, options, context); });
}

}  // namespace tilewise
