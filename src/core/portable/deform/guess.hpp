// What the caller expects of the motion, as a shift for each cell of a grid. These are steps as in
// motion/field.hpp.
#pragma once

#include "core/portable/affine.hpp"
#include "core/portable/deform/cells.hpp"

namespace tilewise::portable::deform {

// One item's shift or matrix from the host, which travels in the step itself.
struct PutGuess {
  Cells cells{1, 1, 1};
  double values[9] = {};
  int count = 0;
  double* to = nullptr;
};

template <class Real>
void apply(const PutGuess& step, Long /*item*/, int /*y*/, int /*x*/) {
  for (int i = 0; i < step.count; ++i) step.to[i] = step.values[i];
}

// A guess that is not finite counts as none.
struct SpreadGuess {
  Cells cells;
  Grid grid;
  const double* values = nullptr;  // Matrices, or else the vectors of `lattice`.
  int matrix_rows = 0;
  Grid lattice;
  Vector* shifts = nullptr;
};

template <class Real>
void apply(const SpreadGuess& step, Long item, int y, int x) {
  const Vector position = step.grid.position(y, x);
  Xy<double> shift{};
  if (step.matrix_rows != 0) {
    const double* m = step.values + item * 3 * step.matrix_rows;
    const Xy<double> from{position.x, position.y};
    shift = Affine{{m[0], m[1], m[2]}, {m[3], m[4], m[5]}}.inverse().at(from.x, from.y) - from;
  } else {
    const Vector place = step.lattice.place(position);
    shift = interpolated(reinterpret_cast<const Xy<double>*>(step.values), step.lattice.cells, item,
                         Xy<double>{place.x, place.y});
  }
  const bool is_usable = fabs(shift.x) < 0x1p30 && fabs(shift.y) < 0x1p30;
  step.shifts[step.cells.index(item, y, x)] =
      is_usable ? Vector{static_cast<float>(shift.x), static_cast<float>(shift.y)} : Vector{};
}

// The guess on the cells of the full size, in its pixels.
struct Base {
  Grid grid;
  const Vector* shifts = nullptr;  // Null without a guess.

  [[nodiscard]] Vector at(Long item, const Vector& position) const {
    if (shifts == nullptr) return {};
    return Spot(grid, item, position).of([&](Long cell) { return shifts[cell]; });
  }
};

// For a single pass: copies of some windows of a lattice, which are NaN outside their image. With
// `shifts`, each is moved by the nearest whole pixels.
struct CutWindows {
  Cells cells;  // A window is an item.
  Long first = 0;
  Cells lattice;
  Xy<int> corner{};  // Of the lattice's first window.
  Xy<int> step{};
  const Vector* shifts = nullptr;
  Frames frames;
  void* windows = nullptr;
};

template <class Real>
void apply(const CutWindows& step, Long window, int y, int x) {
  const Long cell = step.first + window;
  const Long line = cell / step.lattice.cols;
  const Vector shift = step.shifts != nullptr ? step.shifts[cell] : Vector{};
  const auto place = [](Long start, float moved) {
    return static_cast<int>(
        clamped(start + static_cast<Long>(rint(moved)), Long{-1}, Long{1} << 30));
  };
  static_cast<Real*>(step.windows)[step.cells.index(window, y, x)] =
      Frame<Real>(step.frames, line / step.lattice.rows)
          .at(place(step.corner.y + line % step.lattice.rows * step.step.y + y, shift.y),
              place(step.corner.x + cell % step.lattice.cols * step.step.x + x, shift.x));
}

// Adds those whole pixels to what was found in the copies.
struct AddGuess {
  Cells cells;
  const Vector* shifts = nullptr;
  Findings findings;
};

template <class Real>
void apply(const AddGuess& step, Long item, int y, int x) {
  const Long own = step.cells.index(item, y, x);
  Xy<Real>& found = step.findings.shift<Real>(own);
  found = found + Xy<Real>{rint(step.shifts[own].x), rint(step.shifts[own].y)};
}

}  // namespace tilewise::portable::deform
