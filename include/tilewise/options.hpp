#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tilewise/enums.hpp"
#include "tilewise/view.hpp"

namespace tilewise {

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

/// A number for the axis that counts rows, and one for the columns. One number serves both.
struct PerAxis {
  double rows = 0;
  double cols = 0;

  constexpr PerAxis() = default;
  constexpr PerAxis(double both) : rows(both), cols(both) {}  // NOLINT(google-explicit-*)
  constexpr PerAxis(double of_rows, double of_cols) : rows(of_rows), cols(of_cols) {}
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

struct GaussianOptions {
  Size order = 0;  ///< Of the derivative along each axis: 0, 1 or 2.
  Boundary boundary = Boundary::reflect;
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

struct ResizeOptions {
  Interpolation interpolation = Interpolation::linear;
  bool antialias = true;  ///< `linear` and `cubic` widen by as much as the image shrinks.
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
