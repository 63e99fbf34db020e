// Steps over fields of vectors. Each is a struct of arguments, and a function `apply` that a back
// end calls for every cell of a batch of grids, in any order.
#pragma once

#include "core/portable/motion/basics.hpp"

namespace tilewise::portable {

struct Cells {
  Long items = 0;
  int rows = 0;
  int cols = 0;

  [[nodiscard]] constexpr Long count() const { return items * rows * cols; }
  [[nodiscard]] constexpr Long index(Long item, int y, int x) const {
    return (item * rows + y) * cols + x;
  }
  [[nodiscard]] constexpr bool has(int y, int x) const {
    return y >= 0 && y < rows && x >= 0 && x < cols;
  }
};

// The median of the `count` values that are not NaN. Ranking keeps them in registers.
template <class Real>
Real median_of(const Real (&values)[8], int count) {
  Real sum = 0;
  for (int i = 0; i < 8; ++i) {
    int rank = 0;
    for (int j = 0; j < 8; ++j) rank += j < i ? values[j] <= values[i] : values[j] < values[i];
    const int share = (rank == count / 2) + (rank == (count - 1) / 2);
    if (share > 0 && !isnan(values[i])) sum += static_cast<Real>(share) * values[i];
  }
  return sum / 2;
}

// The normalised median test (Westerweel and Scarano, 2005). Neighbours on the rim of their search
// take part, or a chance match in flow that is too fast would have nobody to disagree with.
struct MarkOutliers {
  Cells cells;
  Findings findings;
};

template <class Real>
void apply(const MarkOutliers& step, Long item, int y, int x) {
  constexpr Real allowed_deviation = 0.5;
  constexpr Real allowed_scatter = 2;
  const Long own = step.cells.index(item, y, x);
  if (step.findings.status(own) != statuses::ok) return;
  Real xs[8];
  Real ys[8];
  int count = 0;
  for (int i = 0; i < 8; ++i) {
    const int place = i < 4 ? i : i + 1;
    const int row = y + place / 3 - 1;
    const int col = x + place % 3 - 1;
    const Xy<Real> shift = step.cells.has(row, col)
                               ? step.findings.shift<Real>(step.cells.index(item, row, col))
                               : nowhere<Real>();
    xs[i] = shift.x;
    ys[i] = shift.y;
    count += isnan(shift.x) ? 0 : 1;
  }
  if (count == 0) return;
  const Xy<Real> median{median_of(xs, count), median_of(ys, count)};
  Real distances[8];
  for (int i = 0; i < 8; ++i) distances[i] = sqrt((Xy<Real>{xs[i], ys[i]} - median).squared());
  const Real scatter = median_of(distances, count);
  const Real deviation = sqrt((step.findings.shift<Real>(own) - median).squared());
  if (deviation > 2 * scatter + allowed_deviation || scatter > allowed_scatter) {
    step.findings.status(own) = statuses::outlier;
  }
}

struct DropFailures {
  Cells cells;
  Findings findings;
};

template <class Real>
void apply(const DropFailures& step, Long item, int y, int x) {
  const Long own = step.cells.index(item, y, x);
  if (step.findings.status(own) != statuses::ok) step.findings.shift<Real>(own) = nowhere<Real>();
}

// Copies float32 or float64 vectors of any strides to a dense array. A gap gets the nearest good
// vectors of its row and its column, weighted by inverse distance, which is exact inside a linear
// field. One good vector thus fills its row and column, and a second round fills the rest.
//
// A round is a step down the columns and then one along the rows. In each, the first cell of a gap
// does the work of the whole gap, so no cell is searched twice.
struct FillGaps {
  Cells cells;
  const void* from = nullptr;
  bool is_float64 = false;
  Long item_stride = 0;
  Long row_stride = 0;
  Long col_stride = 0;
  Long component_stride = 0;
  void* to = nullptr;
  void* weights = nullptr;  // One a cell, from the first step to the second.
  bool along_rows = false;
};

template <class Real>
void apply(const FillGaps& step, Long item, int y, int x) {
  const int down = step.along_rows ? 0 : 1;
  const int across = 1 - down;
  const auto has = [&](int far) { return step.cells.has(y + far * down, x + far * across); };
  const auto vector_at = [&](int far) {
    if (!has(far)) return nowhere<Real>();
    const auto read = [&](Long offset) {
      return step.is_float64 ? static_cast<Real>(static_cast<const double*>(step.from)[offset])
                             : static_cast<Real>(static_cast<const float*>(step.from)[offset]);
    };
    const Long offset = item * step.item_stride + (y + far * down) * step.row_stride +
                        (x + far * across) * step.col_stride;
    return Xy<Real>{read(offset), read(offset + step.component_stride)};
  };
  const auto is_good = [](const Xy<Real>& shift) { return isfinite(shift.x) && isfinite(shift.y); };

  auto* const to = static_cast<Xy<Real>*>(step.to);
  auto* const weights = static_cast<Real*>(step.weights);
  const Xy<Real> own = vector_at(0);
  if (is_good(own)) {
    to[step.cells.index(item, y, x)] = own;
    return;
  }
  const Xy<Real> before = vector_at(-1);
  if (has(-1) && !is_good(before)) return;
  int length = 1;
  while (has(length) && !is_good(vector_at(length))) ++length;
  const Xy<Real> after = vector_at(length);

  for (int i = 0; i < length; ++i) {
    const Long cell = step.cells.index(item, y + i * down, x + i * across);
    Xy<Real> sum = step.along_rows ? to[cell] : Xy<Real>{};
    Real weight = step.along_rows ? weights[cell] : 0;
    const auto add = [&](const Xy<Real>& shift, int far) {
      if (!is_good(shift)) return;
      sum = sum + shift * (1 / static_cast<Real>(far));
      weight += 1 / static_cast<Real>(far);
    };
    add(before, i + 1);
    add(after, length - i);
    weights[cell] = weight;
    to[cell] = !step.along_rows ? sum : weight > 0 ? sum * (1 / weight) : nowhere<Real>();
  }
}

// Gives each pixel its own position plus the dense vectors, interpolated linearly.
struct SpreadVectors {
  Cells cells;       // The pixels.
  Xy<int> corner{};  // The position of the first one.
  Cells lattice;
  Xy<double> first{};    // The pixel of the first vector.
  Xy<double> density{};  // Vectors a pixel.
  const void* vectors = nullptr;
  void* points = nullptr;
};

template <class Real>
void apply(const SpreadVectors& step, Long item, int y, int x) {
  struct Between {
    int before;
    int after;
    Real fraction;
  };
  const auto between = [](int position, double first, double density, int count) {
    const Real exact =
        (static_cast<Real>(position) - static_cast<Real>(first)) * static_cast<Real>(density);
    const Real place = min(max(exact, Real{0}), static_cast<Real>(count - 1));
    const int before = min(static_cast<int>(place), count - 1);
    return Between{before, min(before + 1, count - 1), place - static_cast<Real>(before)};
  };
  const Xy<int> pixel{step.corner.x + x, step.corner.y + y};
  const Between down = between(pixel.y, step.first.y, step.density.y, step.lattice.rows);
  const Between across = between(pixel.x, step.first.x, step.density.x, step.lattice.cols);
  const auto along_row = [&](int row) {
    const auto* line =
        static_cast<const Xy<Real>*>(step.vectors) + step.lattice.index(item, row, 0);
    return line[across.before] + (line[across.after] - line[across.before]) * across.fraction;
  };
  const Xy<Real> above = along_row(down.before);
  const Xy<Real> shift = above + (along_row(down.after) - above) * down.fraction;
  static_cast<Xy<Real>*>(step.points)[step.cells.index(item, y, x)] =
      shift + Xy<Real>{static_cast<Real>(pixel.x), static_cast<Real>(pixel.y)};
}

}  // namespace tilewise::portable
