// The small steps between the large ones of a derivative. Each gives one element of its result,
// from inputs that it reads as `input(row, column)` in float64. An input that is absent reads as 1.
#pragma once

#ifndef __CUDA_ARCH__
#include <cstring>
#endif

#include "core/portable/adjoint/taps.hpp"
#include "core/portable/resize.hpp"

namespace tilewise::portable::cells {

inline constexpr int max_inputs = 6;

// A sum of products of pairs. The result may take the place of an input.
struct Combine {
  double factors[3];

  double at(int y, int x, const auto& a, const auto& b, const auto& c, const auto& d, const auto& e,
            const auto& f) const {
    return factors[0] * a(y, x) * b(y, x) + factors[1] * c(y, x) * d(y, x) +
           factors[2] * e(y, x) * f(y, x);
  }
};

// The adjoint of extending an image: each pixel gathers the places where it is repeated.
struct Fold {
  struct Axis {
    int size;
    int extended;
    int before;  // Of the extended ones, these lie before the first pixel.

    // Whether it may be.
    [[nodiscard]] bool is_repeated(int pixel) const {
      const int rim = larger(before, extended - before - size);
      return pixel <= rim || pixel >= size - 1 - rim;
    }
  };

  Axis rows;
  Axis cols;
  Boundary boundary;

  template <class Extended>
  [[nodiscard]] double at_rim(int y, int x, const Extended& extended) const {
    double sum = 0;
    const auto places = [this](const Axis& axis, int pixel, const auto& body) {
      for_each_place<Long>(pixel, axis.size, boundary, -axis.before, axis.extended - axis.before,
                           [&](Long place) { body(static_cast<int>(place + axis.before)); });
    };
    places(rows, y, [&](int row) { places(cols, x, [&](int col) { sum += extended(row, col); }); });
    return sum;
  }

  double at(int y, int x, const auto& extended, const auto&... /*absent*/) const {
    const double own = extended(y + rows.before, x + cols.before);
    return rows.is_repeated(y) || cols.is_repeated(x) ? at_rim(y, x, extended) : own;
  }
};

// The derivative of `zncc` by a pixel of one side is a multiple of that pixel, plus a multiple of
// the other side's, each less its mean. Spreads are sums of such pixels' squares.
struct CorrelationFactor {
  bool of_own_pixel;
  bool by_template;

  double at(int y, int x, const auto& weights, const auto& scores, const auto& window_spreads,
            const auto& template_spread, const auto&... /*absent*/) const {
    const double of_window = window_spreads(y, x);
    const double of_template = template_spread(y, x);
    if (of_template == 0) return nan("");
    if (of_window == 0) return 0;
    if (!of_own_pixel) return weights(y, x) / (sqrt(of_window) * sqrt(of_template));
    return -weights(y, x) * scores(y, x) / (by_template ? of_template : of_window);
  }
};

// The derivatives of `sad`.
struct Signs {
  enum class Wanted : unsigned char { regions, templates, by_regions, by_templates };

  Wanted wanted;
  Xy<int> scores;  // Their size.
  Xy<int> pattern;
  int part_rows;  // For `templates`: the result has one for each part of the scores' rows.

  // `given` is the gradient for the first two, and else the change.
  double at(int y, int x, const auto& given, const auto& regions, const auto& templates,
            const auto&... /*absent*/) const {
    // Over the rectangle [top, bottom) by [left, right).
    const auto sum = [](int top, int bottom, int left, int right, const auto& term) {
      double total = 0;
      for (int i = top; i < bottom; ++i) {
        for (int j = left; j < right; ++j) total += term(i, j);
      }
      return total;
    };
    const auto sign = [](double value) { return value > 0 ? 1 : value < 0 ? -1 : value; };
    if (wanted == Wanted::regions) {
      const double pixel = regions(y, x);
      return sum(larger(y - scores.y + 1, 0), smaller(y + 1, pattern.y),
                 larger(x - scores.x + 1, 0), smaller(x + 1, pattern.x),
                 [&](int i, int j) { return given(y - i, x - j) * sign(pixel - templates(i, j)); });
    }
    if (wanted == Wanted::templates) {
      const int top = y / pattern.y * part_rows;
      const int row = y % pattern.y;
      const double pixel = templates(row, x);
      return sum(top, smaller(top + part_rows, scores.y), 0, scores.x,
                 [&](int i, int j) { return given(i, j) * sign(pixel - regions(row + i, x + j)); });
    }
    return sum(0, pattern.y, 0, pattern.x, [&](int i, int j) {
      const double change = wanted == Wanted::by_regions ? given(y + i, x + j) : -given(i, j);
      return change * sign(regions(y + i, x + j) - templates(i, j));
    });
  }
};

// For each row of a grid, its share of the gradient by the matrix, whose elements are the columns.
struct GridRows {
  int cols;

  double at(int y, int element, const auto& by_x, const auto& by_y,
            const auto&... /*absent*/) const {
    const int row = element / 3;
    const int col = element % 3;
    double sum = 0;
    for (int x = 0; x < cols && row < 2; ++x) {
      sum += (row == 0 ? by_x(y, x) : by_y(y, x)) * (col == 0 ? x : col == 1 ? y : 1);
    }
    return sum;
  }
};

// The sum of each output's weights.
struct ResizeTotals {
  ResizeAxis axis;

  double at(int /*y*/, int output, const auto&... /*absent*/) const {
    const Taps taps = axis.taps(output);
    double sum = 0;
    for (int i = 0; i < taps.count; ++i) sum += axis.weight<double>(output, taps.first + i);
    return sum;
  }
};

// A column for each pixel: the first output that may read it, and its weights in those from there.
struct ResizeTable {
  ResizeAxis axis;

  [[nodiscard]] Long reach() const {
    return axis.interpolation == Interpolation::nearest ? axis.outputs + 1 : axis.reach();
  }
  [[nodiscard]] int most_outputs() const {
    return static_cast<int>(smaller(reach() / axis.pixels + 1, axis.outputs));
  }

  double at(int row, int pixel, const auto& totals, const auto&... /*absent*/) const {
    const Long start = (2 * Long{pixel} + 1) * axis.outputs - reach() + axis.pixels;
    const auto first = static_cast<int>(
        smaller(larger(start, 0) / (2 * Long{axis.pixels}), axis.outputs - most_outputs()));
    if (row == 0) return first;
    const int output = first + row - 1;
    const Taps taps = axis.taps(output);
    if (pixel < taps.first || pixel >= taps.first + taps.count) return 0;
    return axis.weight<double>(output, pixel) / totals(0, output);
  }
};

// The adjoint of resizing along one axis.
struct ResizeBack {
  bool is_down;
  int outputs;  // That read a pixel.

  double at(int y, int x, const auto& gradient, const auto& table,
            const auto&... /*absent*/) const {
    const int pixel = is_down ? y : x;
    const auto first = static_cast<int>(table(0, pixel));
    double sum = 0;
    for (int i = 0; i < outputs; ++i) {
      const double weight = table(i + 1, pixel);
      if (weight != 0) sum += weight * gradient(is_down ? first + i : y, is_down ? x : first + i);
    }
    return sum;
  }
};

// The doubles of a matrix's Mapping.
struct Map {
  int matrix_rows;
  bool is_perspective;
  bool invert;
  Xy<int> image;
  Xy<int> result;

  [[nodiscard]] Mapping mapping_of(const Projective& given) const {
    if (!is_perspective) {
      const Warp warp = Warp::of(given, invert, image, result);
      return {warp.matrix, warp.matrix.inverse(), {0, 0, 1}, warp.nudge, 0, 1, 0};
    }
    const auto [matrix, nudge, horizon] = Perspective::of(given, invert, image, result);
    const auto size = [](const Projective& of) {
      const auto sum = [](const AffineRow& row) {
        return fabs(row.per_x) + fabs(row.per_y) + fabs(row.constant);
      };
      return sum(of.affine.x) + sum(of.affine.y) + sum(of.last);
    };
    const double corner_of_product = matrix.last.per_x * given.affine.x.constant +
                                     matrix.last.per_y * given.affine.y.constant +
                                     matrix.last.constant * given.last.constant;
    const double scale = invert ? corner_of_product : size(matrix) / size(given);
    return {matrix.affine, {}, matrix.last, {nudge, nudge}, horizon, scale, 0};
  }

  double at(int /*y*/, int x, const auto& matrices, const auto&... /*absent*/) const {
    const Mapping mapping = mapping_of(Projective::read(matrix_rows, matrices));
    double values[Mapping::doubles];
    memcpy(values, &mapping, sizeof(mapping));
    return values[x];
  }
};

// From a change of the given matrix to that of its Mapping's, or the other way for a gradient.
struct Chain {
  int rows;  // That count: 2 of an affine matrix.
  bool invert;
  bool is_adjoint;

  double at(int y, int x, const auto& matrix, const auto& mapping,
            const auto&... /*absent*/) const {
    constexpr int last_row = 2 * sizeof(Affine) / sizeof(double);
    const auto mapped = [&](int i, int j) {
      const int row = is_adjoint ? j : i;
      return mapping(0, (row == 2 ? last_row : 3 * row) + (is_adjoint ? i : j));
    };
    const double scale = mapping(0, Mapping::doubles - 2);
    if (y >= rows || isnan(mapped(0, 0) + scale)) return 0;
    if (!invert) return scale * matrix(y, x);
    double sum = 0;
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < 3; ++j) sum += mapped(y, i) * matrix(i, j) * mapped(j, x);
    }
    return -sum / scale;
  }
};

}  // namespace tilewise::portable::cells
