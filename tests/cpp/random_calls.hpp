// Valid calls of every operation on imaginary GPU arrays, from tiny to as large as a card can hold.
#pragma once

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <random>
#include <string>

#include "core/errors.hpp"
#include "core/portable/arithmetic.hpp"
#include "recorded_plans.hpp"

namespace tilewise::cuda {

// The same seed makes the same call.
class RandomCall {
 public:
  explicit RandomCall(int seed) : random_(seed), operation_(seed % 16 == 15 ? 8 : seed % 8) {}

  Array operator()() {
    switch (operation_) {
      case 0:
        return call_convolve();
      case 1:
        return call_weighted_sum();
      case 2:
        return call_dot();
      case 3:
        return call_match();
      case 4:
        return call_box();
      case 5:
        return call_remap();
      case 6:
        return call_gaussian();
      case 8:
        return call_with_pictures();
      default:
        return call_with_matrices();
    }
  }

  // These describe the call once it has been made.
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::int64_t input_bytes() const { return input_bytes_; }
  [[nodiscard]] std::int64_t window_pixels() const { return window_pixels_; }

 private:
  static constexpr std::int64_t most_elements = std::int64_t{1} << 33;

  bool one_in(int count) { return random_() % count == 0; }

  // Every order of magnitude is as likely.
  std::int64_t up_to(std::int64_t most) {
    const double share = std::uniform_real_distribution<double>()(random_);
    return std::llround(std::pow(static_cast<double>(std::max<std::int64_t>(most, 1)), share));
  }

  template <class Enum>
  Enum any(Enum last) {
    const auto value = random_() % (static_cast<unsigned>(last) + 1);
    text_ += fmt::format(" option {}", value);
    return static_cast<Enum>(value);
  }

  Size image_size() {
    if (one_in(20))
      return one_in(2) ? Size(up_to(1 << 29), up_to(8)) : Size(up_to(8), up_to(1 << 29));
    const std::int64_t most = one_in(3) ? 40'000 : 150;
    return {up_to(most), up_to(most)};
  }

  Size window_size() {
    const std::int64_t most = one_in(5) ? 3000 : 40;
    const Size size{up_to(most), up_to(most)};
    window_pixels_ = std::max(window_pixels_, area(size));
    return size;
  }

  static Size grown(Size size, Size by) {
    return {size.rows + by.rows - 1, size.cols + by.cols - 1};
  }
  static std::int64_t area(Size size) { return size.rows * size.cols; }

  // Two batch axes whose items fit on a card.
  std::array<std::int64_t, 2> batch(std::int64_t item_elements) {
    const std::int64_t most = most_elements / item_elements;
    const std::int64_t inner = one_in(2) ? 1 : up_to(std::min<std::int64_t>(most, 2000));
    return {one_in(4) ? 1 : up_to(most / inner), inner};
  }

  std::int64_t or_shared(std::int64_t extent) { return one_in(3) ? 1 : extent; }

  // Now and then a view that is offset, or that skips or reverses along an axis.
  ConstView input(const Dims& shape) {
    const DType dtype = one_in(3)   ? static_cast<DType>(random_() % (code(DType::float64) + 1))
                        : one_in(3) ? DType::float64
                                    : DType::float32;
    ConstView view = imaginary(shape, dtype);
    if (one_in(4)) view.data = static_cast<const char*>(view.data) + size_of(dtype);
    if (one_in(4)) view.strides[static_cast<int>(random_() % shape.size())] *= one_in(2) ? 2 : -1;
    input_bytes_ += shape.product() * size_of(dtype);
    text_ += fmt::format(" {}{} strides {}", name(dtype), describe(shape), describe(view.strides));
    return view;
  }

  static unsigned code(DType dtype) { return static_cast<unsigned>(dtype); }

  template <class Options>
  Options edge_options(Size image, Size window) {
    const bool fits = window.rows <= image.rows && window.cols <= image.cols;
    return {any(fits ? Mode::valid : Mode::same), any(Boundary::wrap), one_in(2) ? 0.0 : 3.0};
  }

  // Now and then with an `out` whose last axis is reversed.
  template <class Operation, class... Arguments>
  Array into_any_out(const Operation& operation, const Arguments&... arguments) {
    Array dense = operation(arguments..., Context{});
    if (!one_in(5)) return dense;
    View out = dense;
    out.strides[-1] = -1;
    text_ += " into a reversed out";
    return operation(arguments..., Context{.dtype = out.dtype, .out = out});
  }

  Array call_convolve() {
    text_ = "convolve";
    const Size image = image_size();
    const Size mask = area(image) > 1 << 24 ? Size(up_to(12), up_to(12)) : window_size();
    const auto [count, bank] = batch(area(grown(image, mask)));
    const ConstView images = input({count, one_in(4) ? bank : 1, image.rows, image.cols});
    const ConstView masks = input({one_in(4) ? count : 1, bank, mask.rows, mask.cols});
    return into_any_out(convolve, images, masks, edge_options<FilterOptions>(image, mask));
  }

  Array call_weighted_sum() {
    text_ = "weighted_sum";
    const Size image = image_size();
    const std::int64_t terms = up_to(most_elements / area(image));
    const auto [outer, inner] = batch(terms * area(image));
    const ConstView stack =
        input({outer, or_shared(inner), one_in(9) ? 1 : terms, image.rows, image.cols});
    return into_any_out(weighted_sum, stack, input({or_shared(outer), inner, terms}));
  }

  Array call_dot() {
    text_ = "dot";
    const Size image = image_size();
    const auto [outer, inner] = batch(area(image));
    const ConstView a = input({outer, or_shared(inner), image.rows, image.cols});
    return into_any_out(dot, a, input({or_shared(outer), inner, image.rows, image.cols}));
  }

  Array call_match() {
    text_ = "match";
    const Size pattern = window_size();
    const Size region = grown(pattern, window_size());
    const auto [outer, inner] = batch(area(region));
    const ConstView regions = input({outer, or_shared(inner), region.rows, region.cols});
    const ConstView templates = input({or_shared(outer), inner, pattern.rows, pattern.cols});
    return into_any_out(match, regions, templates, any(Metric::zncc));
  }

  Array call_box() {
    const Size image = image_size();
    const Size window = area(image) > 1 << 24 ? Size(up_to(12), up_to(12)) : window_size();
    text_ = fmt::format("box of ({}, {})", window.rows, window.cols);
    const auto [outer, inner] = batch(area(grown(image, window)));
    const ConstView images = input({outer, inner, image.rows, image.cols});
    const auto options = edge_options<BoxOptions>(image, window);
    return into_any_out(one_in(2) ? box_sum : box_mean, images, window, options);
  }

  Array call_gaussian() {
    const Size image = image_size();
    const Size window = area(image) > 1 << 24 ? Size(up_to(12), up_to(12)) : window_size();
    const PerAxis sigma(static_cast<double>(window.rows) / 8, static_cast<double>(window.cols) / 8);
    text_ = fmt::format("gaussian of ({}, {})", sigma.rows, sigma.cols);
    const auto [outer, inner] = batch(area(image));
    const ConstView images = input({outer, inner, image.rows, image.cols});
    return into_any_out(gaussian, images, sigma,
                        GaussianOptions{one_in(3), any(Boundary::wrap), one_in(2) ? 0.0 : 3.0});
  }

  Array call_remap() {
    text_ = "remap";
    const Size image = image_size();
    const Size out = image_size();
    const auto [outer, inner] = batch(std::max(area(image), area(out)));
    const ConstView images = input({outer, or_shared(inner), image.rows, image.cols});
    const ConstView points = input({or_shared(outer), inner, out.rows, out.cols, 2});
    return into_any_out(remap, images, points,
                        RemapOptions{any(Interpolation::cubic), any(Boundary::wrap)});
  }

  Array call_with_matrices() {
    const Size image = image_size();
    const Size out = one_in(2) ? image : image_size();
    text_ = fmt::format("grid or warp to ({}, {})", out.rows, out.cols);
    const auto [outer, inner] = batch(std::max(area(image), area(out)));
    const ConstView matrices = input({or_shared(outer), inner, one_in(2) ? 2 : 3, 3});
    if (one_in(3)) return into_any_out(affine_grid, matrices, out);
    const ConstView images = input({outer, or_shared(inner), image.rows, image.cols});
    return into_any_out(
        warp_affine, images, matrices,
        WarpOptions{out, one_in(2), any(Interpolation::cubic), any(Boundary::wrap)});
  }

  Array call_with_pictures() {
    Size image = image_size();
    if (one_in(2)) image.cols = round_up(image.cols, 8);
    const Size out = image_size();
    const Size mask(up_to(12), up_to(12));
    const std::int64_t pixels = std::max(area(grown(image, mask)), area(out));
    const std::int64_t colours =
        up_to(std::min<std::int64_t>(most_elements / pixels, one_in(4) ? 2000 : 4));
    const std::int64_t count = batch(pixels * colours)[0];
    const auto operation = random_() % 5;
    text_ = fmt::format("pictures by {} to ({}, {}) or with ({}, {})", operation, out.rows,
                        out.cols, mask.rows, mask.cols);
    const ConstView images = input({count, image.rows, image.cols, colours});
    const std::array dtypes{DType::uint8, DType::int16, DType::float16, DType::float32};
    const Context context{.dtype = dtypes.at(random_() % dtypes.size()), .channel_axis = -1};
    if (operation == 0) {
      return convolve(images, input({mask.rows, mask.cols}),
                      edge_options<FilterOptions>(image, mask), context);
    }
    if (operation == 1)
      return box_mean(images, mask, edge_options<BoxOptions>(image, mask), context);
    if (operation == 2) {
      // An output's weights are all in scratch at once.
      const Size shape(std::max(out.rows, image.rows >> 16), std::max(out.cols, image.cols >> 16));
      return resize(images, shape,
                    {one_in(4) ? Interpolation::area : any(Interpolation::cubic), one_in(2)},
                    context);
    }
    const WarpOptions options{out, one_in(2), any(Interpolation::cubic), any(Boundary::wrap)};
    return (operation == 3 ? warp_affine : warp_perspective)(
        images, input({or_shared(count), 3, 3}), options, context);
  }

  std::mt19937 random_;
  int operation_;
  std::string text_;
  std::int64_t input_bytes_ = 0;
  std::int64_t window_pixels_ = 0;
};

}  // namespace tilewise::cuda
