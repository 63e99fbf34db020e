// A deforming field is kept on cells of about a quarter window. It is a spline between them, and a
// window is a Gaussian over them, so overlapping windows share all work on pixels.
#pragma once

#include "core/portable/inlining.hpp"
#include "core/portable/motion/frames.hpp"

namespace tilewise::portable::deform {

using Vector = Xy<float>;

inline constexpr int least_cell = 4;  // Pixels a side.

// Keeps a quotient of empty sums finite. Frames have unit contrast.
inline constexpr float tiny = 1e-20F;

TILEWISE_INLINE Vector vector_of(int x, int y) {
  return {static_cast<float>(x), static_cast<float>(y)};
}

// NaN gives `low`.
template <class T>
TILEWISE_INLINE T clamped(T value, T low, T high) {
  const T raised = value > low ? value : low;
  return raised < high ? raised : high;
}

// How a shift changes along x and along y.
struct Slopes {
  Vector by_x;
  Vector by_y;

  [[nodiscard]] Vector times(const Vector& step) const { return by_x * step.x + by_y * step.y; }

  // The step in the reference that becomes this one in the image.
  [[nodiscard]] Vector undo(const Vector& step) const {
    const Vector diagonal{1 + by_x.x, 1 + by_y.y};
    const float area = max(diagonal.x * diagonal.y - by_x.y * by_y.x, 0.1F);
    return Vector{diagonal.y * step.x - by_y.x * step.y, diagonal.x * step.y - by_x.y * step.x} *
           (1 / area);
  }
};

// A quadratic B-spline along one axis of at least 3 cells, which continues as a line beyond them.
struct Knots {
  int first;
  float weights[3];
  float slopes[3];

  // `place` counts cells from the first one's centre.
  TILEWISE_INLINE static Knots at(float place, int count) {
    const int middle = clamped(static_cast<int>(rint(place)), 1, count - 2);
    const float offset = place - static_cast<float>(middle);
    const float inner = clamped(offset, -0.5F, 0.5F);
    const float side = inner * (offset - inner / 2) + 0.125F;
    return {middle - 1,
            {side - offset / 2, 1 - 2 * side, side + offset / 2},
            {inner - 0.5F, -2 * inner, inner + 0.5F}};
  }
};

// `value(k)` is that of the k-th of three cells. Equal values give that very value.
template <class Weight, class Value>
TILEWISE_INLINE auto mixed(const Weight (&weights)[3], const Value& value) {
  const auto middle = value(1);
  return middle + ((value(0) - middle) * weights[0] + (value(2) - middle) * weights[2]);
}

// Cells, or the vectors of a lattice, and where they stand in the full-sized reference.
struct Grid {
  Cells cells;
  Vector first{};
  Vector step{};

  [[nodiscard]] Vector position(int y, int x) const {
    return {first.x + step.x * static_cast<float>(x), first.y + step.y * static_cast<float>(y)};
  }
  [[nodiscard]] Vector place(const Vector& position) const {
    return {(position.x - first.x) / step.x, (position.y - first.y) / step.y};
  }
  [[nodiscard]] Long nearest(Long item, const Vector& position) const {
    const Vector at = place(position);
    return cells.index(item, clamped(static_cast<int>(rint(at.y)), 0, cells.rows - 1),
                       clamped(static_cast<int>(rint(at.x)), 0, cells.cols - 1));
  }
};

// The spline through a grid's cells at one position. `value(index)` reads a cell.
class Spot {
 public:
  Spot(const Grid& grid, Long item, const Vector& position)
      : across_(Knots::at(grid.place(position).x, grid.cells.cols)),
        down_(Knots::at(grid.place(position).y, grid.cells.rows)),
        corner_(grid.cells.index(item, down_.first, across_.first)),
        pitch_(grid.cells.cols),
        step_(grid.step) {}

  template <class Value>
  [[nodiscard]] auto of(const Value& value) const {
    return mixed(down_.weights, [&](int row) { return in_row(row, value); });
  }

  template <class Value>
  [[nodiscard]] Slopes slopes_of(const Value& value) const {
    const auto slope = [](const Knots& knots, const auto& at) {
      return (at(0) - at(1)) * knots.slopes[0] + (at(2) - at(1)) * knots.slopes[2];
    };
    const auto in_column = [&](int col) {
      return mixed(down_.weights, [&](int row) { return value(corner_ + row * pitch_ + col); });
    };
    return {slope(across_, in_column) * (1 / step_.x),
            slope(down_, [&](int row) { return in_row(row, value); }) * (1 / step_.y)};
  }

 private:
  template <class Value>
  [[nodiscard]] auto in_row(int row, const Value& value) const {
    return mixed(across_.weights, [&](int col) { return value(corner_ + row * pitch_ + col); });
  }

  Knots across_;
  Knots down_;
  Long corner_;
  Long pitch_;
  Vector step_;
};

// A Gaussian over cells, with a peak of 1.
struct Window {
  static constexpr int reach = 4;

  float across[reach + 1];  // By distance.
  float down[reach + 1];
  Vector sigma;

  static Window of(const Vector& sigma) {
    Window window{{}, {}, sigma};
    for (int i = 0; i <= reach; ++i) {
      window.across[i] = exp(static_cast<float>(-i * i) / (2 * sigma.x * sigma.x));
      window.down[i] = exp(static_cast<float>(-i * i) / (2 * sigma.y * sigma.y));
    }
    return window;
  }

  [[nodiscard]] float area() const { return 6.2831853F * sigma.x * sigma.y; }
};

// Σ taps[|d|] d^power term(d).
template <int power, class Term>
TILEWISE_INLINE float windowed(const float (&taps)[Window::reach + 1], const Term& term) {
  float sum = power == 0 ? term(0) : 0;
  TILEWISE_UNROLL
  for (int d = 1; d <= Window::reach; ++d) {
    const float weight = taps[d] * static_cast<float>(power == 0 ? 1 : power == 1 ? d : d * d);
    sum += weight * (power == 1 ? term(d) - term(-d) : term(d) + term(-d));
  }
  return sum;
}

// A step over windows has `cells`, a `window` and a `Sums`. A back end calls
// `gather(step, item, y, x, terms)` for each cell, sums each term over each cell's window, with
// nothing beyond the edges, and calls `finish(step, item, y, x, sums)`.
//
// The first `sloped` terms are also summed times the offsets x and y, in cells, and the first
// `curved` ones times x², xy and y².
template <int term_count, int sloped = 0, int curved = 0>
struct WindowSums {
  static constexpr int terms = term_count;
  static constexpr int lines = terms + sloped + curved;
  static constexpr int count = terms + 2 * sloped + 3 * curved;

  // A line is a term that has been summed down the columns, and a sum is a line summed across.
  struct Source {
    int index;
    int power;
  };
  static constexpr Source of_line(int line) {
    if (line < terms) return {line, 0};
    return line < terms + sloped ? Source{line - terms, 1} : Source{0, 2};
  }
  static constexpr Source of_sum(int sum) {
    if (sum < lines) return {sum, 0};
    if (sum < lines + sloped) return {sum - lines, 1};
    return sum == lines + sloped ? Source{terms, 1} : Source{0, 2};
  }

  float values[count];

  float operator[](int term) const { return values[term]; }
  [[nodiscard]] Vector moment(int term) const {
    return {values[lines + term], values[terms + term]};
  }
  [[nodiscard]] Vector squares() const { return {values[count - 1], values[lines - 1]}; }
  [[nodiscard]] float twist() const { return values[count - 2]; }
};

}  // namespace tilewise::portable::deform

namespace tilewise {
namespace deform = portable::deform;
}
