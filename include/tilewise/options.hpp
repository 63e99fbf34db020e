#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tilewise/view.hpp"

namespace tilewise {

/// Which outputs of a sliding window of k pixels to keep, along an axis of n.
enum class Mode : std::uint8_t {
  full,   ///< All n + k - 1 that touch the image.
  same,   ///< n of those, from index (k - 1) / 2 on.
  valid,  ///< The n - k + 1 that lie inside the image.

  // As MATLAB's conv2 and filter2 have them.
  conv2_same,   ///< As `same`, but from index k / 2 on.
  conv2_valid,  ///< As `valid`, but none, not an error, if the window does not fit.
};

/// How an image `a b c d` continues beyond its edge.
enum class Boundary : std::uint8_t {
  constant,  ///< fill fill | a b c d | fill fill
  nearest,   ///< a a | a b c d | d d
  reflect,   ///< b a | a b c d | d c
  mirror,    ///< c b | a b c d | c b
  wrap,      ///< c d | a b c d | a b
};

/// How `match` scores a window r of the region against the template t. A prime marks a side less
/// its own mean.
enum class Metric : std::uint8_t {
  product,  ///< Σ r t
  ssd,      ///< Σ (r - t)²
  zssd,     ///< Σ (r' - t')²
  sad,      ///< Σ |r - t|
  zncc,     ///< Σ r' t' / √(Σ r'² Σ t'²), in [-1, 1]; NaN where all of a side's pixels are equal.
};

enum class Interpolation : std::uint8_t {
  nearest,  ///< The pixel at floor(x + 0.5).
  linear,
  cubic,  ///< Keys' kernel with a = -0.5.
};

/// Rows and columns. One number makes a square.
struct Size {
  std::int64_t rows = 0;
  std::int64_t cols = 0;

  constexpr Size() = default;
  constexpr Size(std::int64_t side) : rows(side), cols(side) {}  // NOLINT(google-explicit-*)
  constexpr Size(std::int64_t row_count, std::int64_t col_count)
      : rows(row_count), cols(col_count) {}

  bool operator==(const Size&) const = default;
};

struct FilterOptions {
  Mode mode = Mode::full;
  Boundary boundary = Boundary::constant;
  double fill = 0;
};

struct BoxOptions {
  Mode mode = Mode::valid;
  Boundary boundary = Boundary::constant;
  double fill = 0;
};

struct RemapOptions {
  Interpolation interpolation = Interpolation::linear;
  Boundary boundary = Boundary::constant;
  double fill = 0;
  bool one_based = false;  ///< The first pixel is the point (1, 1), as in MATLAB.
};

struct WarpOptions {
  std::optional<Size> shape{};  ///< Of the result; by default that of the images.
  bool inverse = false;         ///< The matrices lead from the result's pixels to the image's.
  Interpolation interpolation = Interpolation::linear;
  Boundary boundary = Boundary::constant;
  double fill = 0;
};

// Options from their names, for front ends that take text. An unknown name throws an Error that
// starts with `operation` and lists the known ones.
Mode parse_mode(std::string_view operation, std::string_view text);
Boundary parse_boundary(std::string_view operation, std::string_view text);
Metric parse_metric(std::string_view operation, std::string_view text);
Interpolation parse_interpolation(std::string_view operation, std::string_view text);
DType parse_dtype(std::string_view operation, std::string_view text);
Device parse_device(std::string_view operation, std::string_view text);

}  // namespace tilewise
