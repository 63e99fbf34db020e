// From the last passes to the results: how much detail to keep, which cells to believe, and the
// field at the caller's lattice.
#pragma once

#include "core/portable/deform/guess.hpp"
#include "core/portable/deform/pass.hpp"
#include "core/portable/motion/tally.hpp"

namespace tilewise::portable::deform {

struct alignas(16) Measurement {
  Vector shift;
  Vector variance;
};

// Keeps the detail that a narrow window adds only where it stands out from its noise. The factors
// of the variances make one sigma cover about two thirds of the errors on particles and on speckle.
struct Blend {
  using Sums = WindowSums<2>;

  Cells cells;
  Window window;
  const Estimate* wide = nullptr;
  const Vector* wide_variances = nullptr;
  const Estimate* narrow = nullptr;
  const Vector* narrow_variances = nullptr;
  Measurement* measurements = nullptr;
};

inline void gather(const Blend& step, Long item, int y, int x, float (&terms)[2]) {
  const Long own = step.cells.index(item, y, x);
  const Estimate narrow = step.narrow[own];
  terms[0] = narrow.trust * (narrow.shift - step.wide[own].shift).squared();
  terms[1] = narrow.trust * (step.narrow_variances[own].x + step.narrow_variances[own].y);
}

inline void finish(const Blend& step, Long item, int y, int x, const Blend::Sums& sums) {
  const Long own = step.cells.index(item, y, x);
  // A narrow window that matches far worse than the wide one has missed the scene.
  const float support = clamped(4 * step.narrow[own].trust / step.wide[own].trust - 1, 0.0F, 1.0F);
  const float kept = clamped(1 - 4 * sums[1] / sums[0], 0.0F, 1.0F) * support;
  const Vector detail = step.narrow[own].shift - step.wide[own].shift;
  // Where the field curves, the wide window's cells pull for that reason too.
  const Vector bound = step.narrow_variances[own] * 0.4F;
  const Vector wide{min(step.wide_variances[own].x, bound.x),
                    min(step.wide_variances[own].y, bound.y)};
  // Detail that is there to be seen suggests more that is not.
  const Vector unseen = Vector{detail.x * detail.x, detail.y * detail.y} * 0.02F;
  step.measurements[own] = {
      step.wide[own].shift + detail * kept,
      wide * (2.1F * (1 - kept)) + (step.narrow_variances[own] * 1.3F + unseen) * kept};
}

struct Verdict {
  float score;
  int status;
};

struct Judge {
  enum Term { matched, pixels, ff, gg, fg, xx, yy, xy, crowding, count };
  using Sums = WindowSums<count, 1>;

  Cells cells;
  Window window;
  Xy<int> is_free{};
  bool validates = true;
  const CellSums* sums = nullptr;
  const Weights* weights = nullptr;
  const Measurement* measurements = nullptr;
  Verdict* verdicts = nullptr;
};

inline void gather(const Judge& step, Long item, int y, int x, float (&terms)[Judge::count]) {
  const Long index = step.cells.index(item, y, x);
  const CellSums own = step.sums[index];
  const float weight = step.weights[index].contrast;
  const float likeness = correlation_of(own.ff, own.gg, own.fg);
  const float square = likeness * likeness;
  terms[Judge::matched] = own.pixels * likeness * square * square;  // Noise adds up to nothing.
  terms[Judge::pixels] = own.pixels;
  terms[Judge::ff] = weight * own.ff;
  terms[Judge::gg] = weight * own.gg;
  terms[Judge::fg] = weight * own.fg;
  terms[Judge::xx] = weight * own.gradient_squares.x;
  terms[Judge::yy] = weight * own.gradient_squares.y;
  terms[Judge::xy] = weight * own.gradient_twist;
  terms[Judge::crowding] = terms[Judge::ff] * (terms[Judge::ff] / (own.pixels + tiny));
}

inline void finish(const Judge& step, Long item, int y, int x, const Judge::Sums& sums) {
  const Long own = step.cells.index(item, y, x);
  if (!(sums[Judge::ff] > 0 && sums[Judge::gg] > 0)) {
    step.verdicts[own] = {missing(), statuses::undefined};
    return;
  }
  const float score =
      clamped(correlation_of(sums[Judge::ff], sums[Judge::gg], sums[Judge::fg]), -1.0F, 1.0F);

  // Along stripes no motion shows.
  const float share = 1 / sums[Judge::ff];
  const Vector roughness = Vector{sums[Judge::xx], sums[Judge::yy]} * share;
  const float twist = sums[Judge::xy] * share;
  const float trace = roughness.x + roughness.y;
  const float least = step.is_free.x == 0   ? roughness.y
                      : step.is_free.y == 0 ? roughness.x
                                            : (roughness.x * roughness.y - twist * twist) / trace;
  const bool is_striped = !(least > 0.005F * trace);

  // What matches must lie around the cell, and the more so the less sure it is.
  const Vector variance = step.measurements[own].variance;
  const float doubt = variance.x + variance.y;
  const Vector centre = sums.moment(Judge::matched) * (1 / (sums[Judge::matched] + tiny));
  const float off = max(fabs(centre.x) / step.window.sigma.x, fabs(centre.y) / step.window.sigma.y);
  const bool is_beside = off > 1.1F || (off > 0.6F && doubt > 0.007F);

  // The pixels that carry the contrast, of which fewer are independent the smoother they are.
  const float area = 2 * sums[Judge::ff] / (sums[Judge::crowding] * share + tiny);
  const float samples = independent_pixels(area, roughness, twist);
  const float significance = fisher(min(score, 0.999999F)) * sqrt(max(samples - 3, 0.3F));
  const bool is_weak = !(significance > 3);
  // Cells that pull apart, as across a crack, leave the vector in doubt by half a pixel.
  const bool is_unsettled = doubt > 0.2F;

  const int status = is_weak                          ? statuses::weak
                     : is_striped || is_beside        ? statuses::undefined
                     : step.validates && is_unsettled ? statuses::outlier
                                                      : statuses::ok;
  step.verdicts[own] = {score, status};
}

// A step as in motion/field.hpp, over the caller's lattice.
struct Report {
  Cells cells;
  Grid lattice;
  Grid grid;
  Scenes scenes;
  Base base;
  Vector search{};
  const Measurement* measurements = nullptr;
  const Verdict* verdicts = nullptr;
  FieldResults results;
};

template <class Real>
void apply(const Report& step, Long item, int y, int x) {
  const Vector position = step.lattice.position(y, x);
  const Spot spot(step.grid, item, position);
  const auto shift_of = [&](Long cell) { return step.measurements[cell].shift; };
  const Vector shift = spot.of(shift_of);
  const Slopes slopes = spot.slopes_of(shift_of);
  const Vector variance = spot.of([&](Long cell) { return step.measurements[cell].variance; });
  const Long nearest = step.grid.nearest(item, position);
  Verdict verdict = step.verdicts[nearest];

  const Vector moved = shift - step.base.at(item, position);
  const int row = min(static_cast<int>(position.y), step.scenes.size.y - 2);
  const int col = min(static_cast<int>(position.x), step.scenes.size.x - 2);
  const auto is_hidden = [&](int i) {
    return isnan(step.scenes.row(item, row + i / 2)[col + i % 2]);
  };
  if (is_hidden(0) && is_hidden(1) && is_hidden(2) && is_hidden(3)) {
    verdict.status = statuses::undefined;
  } else if (verdict.status == statuses::ok &&
             (fabs(moved.x) > step.search.x + 0.5F || fabs(moved.y) > step.search.y + 0.5F)) {
    verdict.status = statuses::edge;
  }

  const auto widened = [](const Vector& v) { return Xy<Real>{v.x, v.y}; };
  const Vector least = step.measurements[nearest].variance * 0.25F;
  const Long own = step.cells.index(item, y, x);
  step.results.findings.score<Real>(own) = verdict.score;
  step.results.findings.status(own) = static_cast<unsigned char>(verdict.status);
  if (verdict.status != statuses::ok) return step.results.drop<Real>(own);
  step.results.findings.shift<Real>(own) = widened(shift);
  step.results.describe(own, widened(slopes.by_x), widened(slopes.by_y),
                        widened({sqrt(max(variance.x, least.x)), sqrt(max(variance.y, least.y))}));
}

}  // namespace tilewise::portable::deform
