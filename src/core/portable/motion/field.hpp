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

// Where the results of `track` go: to dense arrays.
struct FieldResults {
  Findings findings;
  void* gradients = nullptr;
  void* sigmas = nullptr;

  [[nodiscard]] FieldResults from(Long cell) const {
    return {findings.from(cell), static_cast<char*>(gradients) + 4 * cell * findings.real_bytes,
            static_cast<char*>(sigmas) + 2 * cell * findings.real_bytes};
  }

  // `by_x` and `by_y` are the shift's derivatives.
  template <class Real>
  void describe(Long cell, const Xy<Real>& by_x, const Xy<Real>& by_y,
                const Xy<Real>& sigma) const {
    static_cast<Xy<Real>*>(gradients)[2 * cell] = {by_x.x, by_y.x};
    static_cast<Xy<Real>*>(gradients)[2 * cell + 1] = {by_x.y, by_y.y};
    static_cast<Xy<Real>*>(sigmas)[cell] = sigma;
  }

  template <class Real>
  void drop(Long cell) const {
    findings.shift<Real>(cell) = nowhere<Real>();
    describe(cell, nowhere<Real>(), nowhere<Real>(), nowhere<Real>());
  }
};

// The median of the values that are not NaN, or NaN. Ranking keeps them in registers.
template <class Real, int size>
Real median_of(const Real (&values)[size]) {
  int count = 0;
  for (int i = 0; i < size; ++i) count += isnan(values[i]) ? 0 : 1;
  Real sum = count > 0 ? 0 : values[0];
  for (int i = 0; i < size; ++i) {
    int rank = 0;
    for (int j = 0; j < size; ++j) rank += j < i ? values[j] <= values[i] : values[j] < values[i];
    const int share = (rank == count / 2) + (rank == (count - 1) / 2);
    if (share > 0 && !isnan(values[i])) sum += static_cast<Real>(share) * values[i];
  }
  return sum / 2;
}

// `vector(i)` may be NaN.
template <int size, class Real, class Vectors>
Xy<Real> median_vector(const Vectors& vector) {
  Real xs[size];
  Real ys[size];
  for (int i = 0; i < size; ++i) {
    const Xy<Real> each = vector(i);
    xs[i] = each.x;
    ys[i] = each.y;
  }
  return {median_of(xs), median_of(ys)};
}

// The 3 x 3 vectors around a cell. Those that are outside or not `usable(cell)` are NaN.
template <class Real>
struct NearVectors {
  Xy<Real> shifts[3][3];

  template <class Usable>
  NearVectors(const Cells& cells, const Findings& findings, Long item, int y, int x,
              const Usable& usable) {
    for (int i = 0; i < 9; ++i) {
      const int row = y + i / 3 - 1;
      const int col = x + i % 3 - 1;
      shifts[i / 3][i % 3] = cells.has(row, col) && usable(cells.index(item, row, col))
                                 ? findings.shift<Real>(cells.index(item, row, col))
                                 : nowhere<Real>();
    }
  }

  [[nodiscard]] const Xy<Real>& own() const { return shifts[1][1]; }

  // Where the i-th of the eight others lies.
  static Xy<int> offset(int i) { return {(i + i / 4) % 3 - 1, (i + i / 4) / 3 - 1}; }

  // What it says of the middle one, if the field changes so from cell to cell.
  [[nodiscard]] Xy<Real> prediction(int i, const Xy<Real>& by_x, const Xy<Real>& by_y) const {
    const auto [x, y] = offset(i);
    return shifts[1 + y][1 + x] - by_x * static_cast<Real>(x) - by_y * static_cast<Real>(y);
  }
};

// The normalised median test (Westerweel and Scarano, 2005), after the neighbours' own gradient is
// taken off. Those that are weak or on the rim of their search take part, or a chance match in flow
// that is too fast would have nobody to disagree with.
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
  const NearVectors<Real> near(step.cells, step.findings, item, y, x, [](Long) { return true; });
  const auto change = [](const auto& at) {
    const Xy<Real> median = median_vector<5, Real>([&](int i) {
      return i < 4 ? at(i / 2 * 2, i % 2 + 1) - at(i / 2 * 2, i % 2)
                   : (at(1, 2) - at(1, 0)) * Real{0.5};
    });
    return isnan(median.x) ? Xy<Real>{} : median;
  };
  const Xy<Real> by_x = change([&](int line, int place) { return near.shifts[line][place]; });
  const Xy<Real> by_y = change([&](int line, int place) { return near.shifts[place][line]; });
  const auto prediction = [&](int i) { return near.prediction(i, by_x, by_y); };
  const Xy<Real> median = median_vector<8, Real>(prediction);
  Real distances[8];
  for (int i = 0; i < 8; ++i) distances[i] = sqrt((prediction(i) - median).squared());
  const Real scatter = median_of(distances);

  // The crest of a jet lies off any plane, but in line with the vectors along it.
  Real deviation = (near.own() - median).squared();
  for (int i = 0; i < 4; ++i) {
    const auto [dx, dy] = near.offset(i);
    const Xy<Real> off{(near.own() - near.shifts[1 + dy][1 + dx]).squared(),
                       (near.own() - near.shifts[1 - dy][1 - dx]).squared()};
    if (off.x < deviation && off.y < deviation) deviation = max(off.x, off.y);
  }
  if (sqrt(deviation) > 2 * scatter + allowed_deviation || scatter > allowed_scatter) {
    step.findings.status(own) = statuses::outlier;
  }
}

// Ends a single pass. Failures become NaN, and the others get a gradient and a sigma from their
// good neighbours.
struct DropFailures {
  Cells cells;
  FieldResults results;
  Xy<int> step{};
  Xy<int> window{};
};

template <class Real>
void apply(const DropFailures& step, Long item, int y, int x) {
  const Findings& findings = step.results.findings;
  const Long own = step.cells.index(item, y, x);
  const auto is_good = [&](Long cell) { return findings.status(cell) == statuses::ok; };
  if (!is_good(own)) return step.results.drop<Real>(own);
  const NearVectors<Real> near(step.cells, findings, item, y, x, is_good);
  const auto change = [&](const Xy<Real>& before, const Xy<Real>& after) {
    if (isnan(before.x)) return after - near.own();
    return isnan(after.x) ? near.own() - before : (after - before) * Real{0.5};
  };
  const Xy<Real> by_x = change(near.shifts[1][0], near.shifts[1][2]);
  const Xy<Real> by_y = change(near.shifts[0][1], near.shifts[2][1]);

  // The corners have no part in that gradient. Errors agree as far as windows overlap.
  const auto shared = [](int apart, int side) {
    return max(1 - static_cast<Real>(apart) / static_cast<Real>(side), Real{0});
  };
  const Real expected =
      2 * (1 - shared(step.step.x, step.window.x) * shared(step.step.y, step.window.y));
  Xy<Real> squares{};
  Real count = 0;
  for (int i = 0; i < 8; ++i) {
    const Xy<Real> error = near.prediction(i, by_x, by_y) - near.own();
    if (near.offset(i).x * near.offset(i).y == 0 || isnan(error.x)) continue;
    squares = squares + Xy<Real>{error.x * error.x, error.y * error.y};
    count += expected;
  }
  step.results.describe<Real>(own, by_x * (1 / static_cast<Real>(step.step.x)),
                              by_y * (1 / static_cast<Real>(step.step.y)),
                              {sqrt(squares.x / count), sqrt(squares.y / count)});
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

  template <class Real>
  [[nodiscard]] Xy<Real> read(Long item, int y, int x) const {
    const auto at = [&](Long offset) {
      return is_float64 ? static_cast<Real>(static_cast<const double*>(from)[offset])
                        : static_cast<Real>(static_cast<const float*>(from)[offset]);
    };
    const Long offset = item * item_stride + y * row_stride + x * col_stride;
    return {at(offset), at(offset + component_stride)};
  }
};

template <class Real>
bool is_finite(const Xy<Real>& shift) {
  return isfinite(shift.x) && isfinite(shift.y);
}

template <class Real>
void apply(const FillGaps& step, Long item, int y, int x) {
  const int down = step.along_rows ? 0 : 1;
  const int across = 1 - down;
  const auto has = [&](int far) { return step.cells.has(y + far * down, x + far * across); };
  const auto vector_at = [&](int far) {
    return has(far) ? step.read<Real>(item, y + far * down, x + far * across) : nowhere<Real>();
  };

  auto* const to = static_cast<Xy<Real>*>(step.to);
  auto* const weights = static_cast<Real*>(step.weights);
  const Xy<Real> own = vector_at(0);
  if (is_finite(own)) {
    to[step.cells.index(item, y, x)] = own;
    return;
  }
  const Xy<Real> before = vector_at(-1);
  if (has(-1) && !is_finite(before)) return;
  int length = 1;
  while (has(length) && !is_finite(vector_at(length))) ++length;
  const Xy<Real> after = vector_at(length);

  for (int i = 0; i < length; ++i) {
    const Long cell = step.cells.index(item, y + i * down, x + i * across);
    Xy<Real> sum = step.along_rows ? to[cell] : Xy<Real>{};
    Real weight = step.along_rows ? weights[cell] : 0;
    const auto add = [&](const Xy<Real>& shift, int far) {
      if (!is_finite(shift)) return;
      sum = sum + shift * (1 / static_cast<Real>(far));
      weight += 1 / static_cast<Real>(far);
    };
    add(before, i + 1);
    add(after, length - i);
    weights[cell] = weight;
    to[cell] = !step.along_rows ? sum : weight > 0 ? sum * (1 / weight) : nowhere<Real>();
  }
}

// Marks the `edge` cells that have no good vector within `reach`, in two steps. The first finds how
// far the nearest one is in each cell's column.
struct FindLost {
  Cells cells;
  FillGaps vectors;
  const void* statuses = nullptr;  // Dense, and of the type to compute in.
  Xy<double> reach{};              // In cells.
  int* distances = nullptr;
  bool* is_lost = nullptr;  // Only in the second step.
};

template <class Real>
void apply(const FindLost& step, Long item, int y, int x) {
  const Long own = step.cells.index(item, y, x);
  if (step.is_lost == nullptr) {
    const auto is_good = [&](int row) {
      return step.cells.has(row, x) && is_finite(step.vectors.read<Real>(item, row, x));
    };
    int far = 0;
    while (far <= step.reach.y && far < step.cells.rows && !is_good(y - far) && !is_good(y + far))
      ++far;
    step.distances[own] = far < step.cells.rows ? far : 1 << 30;
    return;
  }
  bool is_lost = static_cast<const Real*>(step.statuses)[own] == statuses::edge;
  const auto most = static_cast<int>(min(step.reach.x, 1.0 * step.cells.cols));
  for (int col = max(x - most, 0); is_lost && col <= min(x + most, step.cells.cols - 1); ++col) {
    const Xy<double> way{(col - x) / step.reach.x, step.distances[own + col - x] / step.reach.y};
    is_lost = way.squared() > 1 + 1e-9;
  }
  step.is_lost[own] = is_lost;
}

// The cells around a place, which is kept within the outermost.
template <class Real>
struct Between {
  int before;
  int after;
  Real fraction;

  Between(Real exact, int count) {
    const Real place = min(max(exact, Real{0}), static_cast<Real>(count - 1));
    before = min(static_cast<int>(place), count - 1);
    after = min(before + 1, count - 1);
    fraction = place - static_cast<Real>(before);
  }

  [[nodiscard]] int nearest() const { return fraction > Real{0.5} ? after : before; }
};

// Linearly, between dense vectors. The place counts cells.
template <class Real>
Xy<Real> interpolated(const Xy<Real>* vectors, const Cells& cells, Long item,
                      const Xy<Real>& place) {
  const Between down(place.y, cells.rows);
  const Between across(place.x, cells.cols);
  const auto along_row = [&](int row) {
    const Xy<Real>* line = vectors + cells.index(item, row, 0);
    return line[across.before] + (line[across.after] - line[across.before]) * across.fraction;
  };
  const Xy<Real> above = along_row(down.before);
  return above + (along_row(down.after) - above) * down.fraction;
}

// Gives each pixel its own position plus the dense vectors, interpolated linearly.
struct SpreadVectors {
  Cells cells;       // The pixels.
  Xy<int> corner{};  // The position of the first one.
  Cells lattice;
  Xy<double> first{};    // The pixel of the first vector.
  Xy<double> density{};  // Vectors a pixel.
  const void* vectors = nullptr;
  const bool* is_lost = nullptr;  // May be null.
  void* points = nullptr;
};

template <class Real>
void apply(const SpreadVectors& step, Long item, int y, int x) {
  const Xy<Real> pixel{static_cast<Real>(step.corner.x + x), static_cast<Real>(step.corner.y + y)};
  const Xy<Real> place{
      (pixel.x - static_cast<Real>(step.first.x)) * static_cast<Real>(step.density.x),
      (pixel.y - static_cast<Real>(step.first.y)) * static_cast<Real>(step.density.y)};
  const bool is_lost =
      step.is_lost != nullptr &&
      step.is_lost[step.lattice.index(item, Between(place.y, step.lattice.rows).nearest(),
                                      Between(place.x, step.lattice.cols).nearest())];
  static_cast<Xy<Real>*>(step.points)[step.cells.index(item, y, x)] =
      is_lost
          ? nowhere<Real>()
          : interpolated(static_cast<const Xy<Real>*>(step.vectors), step.lattice, item, place) +
                pixel;
}

}  // namespace tilewise::portable
