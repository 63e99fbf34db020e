// One pass of deformation: `Smooth` makes a predictor of the field so far, `SumCells` compares the
// reference with the image as that moves it, `Weigh` tells how well each cell fits, and `Solve`
// takes a Gauss-Newton step for each window. Shifts are in the pixels of the level at hand.
#pragma once

#include "core/portable/deform/scene.hpp"
#include "core/portable/motion/alignment.hpp"
#include "core/portable/spline.hpp"

namespace tilewise::portable::deform {

struct alignas(16) Estimate {
  Vector shift;
  float trust;
};

// A weighted plane through each window's estimates. It also fills gaps and rims.
struct Smooth {
  using Sums = WindowSums<3, 3, 1>;

  Cells cells;
  Window window;
  Xy<int> cell{};  // Its sides.
  const Estimate* estimates = nullptr;
  Vector* predictor = nullptr;
  Slopes* slopes = nullptr;
};

inline void gather(const Smooth& step, Long item, int y, int x, float (&terms)[3]) {
  const Estimate own = step.estimates[step.cells.index(item, y, x)];
  terms[0] = own.trust + 1e-6F;
  terms[1] = terms[0] * own.shift.x;
  terms[2] = terms[0] * own.shift.y;
}

inline void finish(const Smooth& step, Long item, int y, int x, const Smooth::Sums& sums) {
  constexpr float ridge = 1e-3F;  // For estimates that all lie on a line.
  const float share = 1 / sums[0];
  const Vector centre = sums.moment(0) * share;
  const Vector mean = Vector{sums[1], sums[2]} * share;
  const float xx = sums.squares().x * share - centre.x * centre.x + ridge;
  const float yy = sums.squares().y * share - centre.y * centre.y + ridge;
  const float xy = sums.twist() * share - centre.x * centre.y;
  const Vector with_x = Vector{sums.moment(1).x, sums.moment(2).x} * share - mean * centre.x;
  const Vector with_y = Vector{sums.moment(1).y, sums.moment(2).y} * share - mean * centre.y;
  const float scale = 1 / (xx * yy - xy * xy);
  // Nothing stretches or shears by over half without a guess, and far more is not to be believed.
  const auto bounded = [](const Vector& slope, int side) {
    const auto most = static_cast<float>(2 * side);
    return Vector{clamped(slope.x, -most, most), clamped(slope.y, -most, most)};
  };
  const Slopes slopes{bounded((with_x * yy - with_y * xy) * scale, step.cell.x),
                      bounded((with_y * xx - with_x * xy) * scale, step.cell.y)};
  const Long own = step.cells.index(item, y, x);
  step.predictor[own] = mean - slopes.times(centre);
  step.slopes[own] = {slopes.by_x * (1 / static_cast<float>(step.cell.x)),
                      slopes.by_y * (1 / static_cast<float>(step.cell.y))};
}

// Sums of products over a cell's pixels that are not missing, of the reference f, its gradient and
// the moved image g. Each is less its mean in the cell, so uneven light does not count.
struct alignas(16) CellSums {
  float pixels;
  float ff;
  float gg;
  float fg;
  Vector gradient_f;
  Vector gradient_g;
  Vector gradient_squares;
  float gradient_twist;

  [[nodiscard]] float variance() const { return (ff + gg) / (2 * pixels + tiny); }
};

// The reference at a pixel. Both frames are the coefficients of cubic B-splines, which need no
// prefilter for a whole-pixel shift to match exactly. A Value is a float, or a vector of them.
template <class Value>
struct Texel {
  Value value;
  Xy<Value> gradient;

  // One row of the coefficients around it.
  struct Row {
    Value value;
    Value slope;

    TILEWISE_INLINE static Row of(const Value& left, const Value& middle, const Value& right) {
      return {(left + right + 4 * middle) * (1.0F / 6), (right - left) / 2};
    }
  };

  TILEWISE_INLINE static Texel of(const Row& above, const Row& own, const Row& below) {
    const Row values = Row::of(above.value, own.value, below.value);
    return {values.value, {Row::of(above.slope, own.slope, below.slope).value, values.slope}};
  }
};

// Where a pixel goes along one axis.
struct Landing {
  int first;       // Of four taps, which are in the image even if the pixel is not.
  float fraction;  // NaN if it is not.

  TILEWISE_INLINE static Landing of(int pixel, float shift, int side, int margin) {
    const float whole = floor(fabs(shift) < 0x1p30F ? shift : -0x1p30F);
    const int first = pixel + static_cast<int>(whole) - 1;
    const int inside = clamped(first, margin, side - margin - 4);
    return {inside, shift - whole + (inside == first ? 0 : missing())};
  }
};

// The terms of CellSums, before the means are taken off.
struct RawSums {
  enum Term { n, f, g, x, y, ff, gg, fg, xf, yf, xg, yg, xx, yy, xy, count };

  // The pivot is near the cell's pixels, and spares their digits. `clear_unknown(value)` must
  // set it to 0 where the texel or the moved pixel is NaN.
  template <class Value, class Clear>
  TILEWISE_INLINE static void add_pixel(const Texel<Value>& texel, const Value& moved,
                                        const Xy<Value>& pivot, const Clear& clear_unknown,
                                        Value* sums) {
    Value factors[] = {Value{} + 1, texel.value - pivot.x, moved - pivot.y, texel.gradient.x,
                       texel.gradient.y};
    TILEWISE_UNROLL
    for (Value& factor : factors) clear_unknown(factor);
    const auto& [one, p, q, u, v] = factors;
    const Value terms[count] = {one,   p,     q,     u,     v,     p * p, q * q, p * q,
                                u * p, v * p, u * q, v * q, u * u, v * v, u * v};
    TILEWISE_UNROLL
    for (int term = 0; term < count; ++term) sums[term] += terms[term];
  }

  template <class Total>
  TILEWISE_INLINE static CellSums centred(const Total& total) {
    constexpr float rounding = 1e-6F;
    if (total(n) < 4) return {};
    const float share = 1 / total(n);
    const auto of = [&](Term both, Term first, Term second) {
      return total(both) - total(first) * total(second) * share;
    };
    // A flat side has nothing to tell, but the other's contrast is still a misfit.
    const float flat = total(n) * rounding * rounding;
    const float has_f = of(ff, f, f) > rounding * total(ff) + flat ? 1 : 0;
    const float has_g = of(gg, g, g) > rounding * total(gg) + flat ? 1 : 0;
    return {total(n),
            has_f * of(ff, f, f),
            has_g * of(gg, g, g),
            has_f * has_g * of(fg, f, g),
            Vector{of(xf, x, f), of(yf, y, f)} * has_f,
            Vector{of(xg, x, g), of(yg, y, g)} * (has_f * has_g),
            Vector{of(xx, x, x), of(yy, y, y)} * has_f,
            has_f * of(xy, x, y)};
  }
};

// The one step that reads pixels, which each back end arranges in its own way. The cells may have
// twice the scenes' items: then the second half are rivals, each cell of which moves rigidly.
struct SumCells {
  Cells cells;
  Xy<int> cell{};
  Scenes splines;  // A vector of floats beyond their end must be readable too.
  int margin = 0;  // Coefficients this near to the edge depend on how the image was extended.
  const Vector* predictor = nullptr;
  CellSums* sums = nullptr;

  [[nodiscard]] bool is_rival(Long item) const { return item >= splines.items; }
  [[nodiscard]] const float* reference(Long item) const {
    return splines.row(is_rival(item) ? item - splines.items : item, 0);
  }
  [[nodiscard]] const float* image(Long item) const {
    return splines.row(is_rival(item) ? item : item + splines.items, 0);
  }

  // The pixels of a cell, along one axis, that have a gradient.
  struct Span {
    int begin;
    int end;
  };
  [[nodiscard]] Span rows(int y) const { return span(y, cell.y, splines.size.y); }
  [[nodiscard]] Span cols(int x) const { return span(x, cell.x, splines.size.x); }
  [[nodiscard]] Span span(int index, int side, int size) const {
    return {max(index * side, margin + 1), min((index + 1) * side, size - margin - 1)};
  }

  // The predictor's spline at a pixel that lies `offset` into cell `index`.
  [[nodiscard]] TILEWISE_INLINE static Knots knots(int index, int offset, int side, int count,
                                                   bool is_rigid) {
    const int middle = clamped(index, 1, count - 2);
    const auto place = static_cast<float>(index - middle + 1);
    const float within =
        (static_cast<float>(offset) + 0.5F) * (1 / static_cast<float>(side)) - 0.5F;
    Knots knots = Knots::at(place + within, 3);
    knots.first = middle - 1;
    for (int k = 0; k < 3; ++k) {
      const float own = index == knots.first + k ? 1 : 0;
      knots.weights[k] = is_rigid ? own : knots.weights[k];
    }
    return knots;
  }

  // Of a cell in the reference (x) and the image (y).
  [[nodiscard]] Vector pivots(Long item, int y, int x) const {
    const auto near = [&](const float* pixels, const Vector& shift) {
      const int row = Landing::of(y * cell.y + cell.y / 2, shift.y, splines.size.y, 0).first + 1;
      const int col = Landing::of(x * cell.x + cell.x / 2, shift.x, splines.size.x, 0).first + 1;
      const float value = pixels[Long{row} * splines.size.x + col];
      return isnan(value) ? 0 : value;
    };
    return {near(reference(item), {}), near(image(item), predictor[cells.index(item, y, x)])};
  }
};

inline float correlation_of(float ff, float gg, float fg) {
  return fg / (sqrt(ff) * sqrt(gg) + tiny);
}

struct alignas(16) Weights {
  float fit;       // Lower for a cell that fits worse than those around it.
  float contrast;  // Lower for one that would outshine them.
  float gain;      // From the image to the reference.
};

// Roots of variances keep a few wild cells from setting what is typical of their window.
struct Weigh {
  using Sums = WindowSums<6>;

  Cells cells;
  Window window;
  const CellSums* sums = nullptr;
  Weights* weights = nullptr;
};

inline void gather(const Weigh& step, Long item, int y, int x, float (&terms)[6]) {
  const CellSums& own = step.sums[step.cells.index(item, y, x)];
  const float spread = sqrt(own.variance());
  const float say = own.pixels * sqrt(spread);
  const float share = 1 / (own.ff + own.gg + tiny);
  const float likeness = say * max(own.fg, 0.0F) * share;
  const float misfit = 2 * max(sqrt(own.ff) * sqrt(own.gg) - own.fg, 0.0F) / (own.pixels + tiny);
  terms[0] = own.pixels;
  terms[1] = own.pixels * spread;
  terms[2] = say;
  terms[3] = say * sqrt(misfit);
  terms[4] = likeness * (own.ff * share);
  terms[5] = likeness * (own.gg * share);
}

inline void finish(const Weigh& step, Long item, int y, int x, const Weigh::Sums& sums) {
  const Long index = step.cells.index(item, y, x);
  const CellSums& own = step.sums[index];
  const float spread = sums[1] / (sums[0] + tiny);
  const float root = sums[3] / (sums[2] + tiny);
  const float usual = root * root / 4 + 1e-5F * spread * spread + tiny;
  const float ample = ample_variance * spread * spread + tiny;
  const float gain = sqrt((sums[4] + tiny) / (sums[5] + tiny));
  const float misfit =
      max(own.ff - gain * (2 * own.fg - gain * own.gg), 0.0F) / (own.pixels + tiny);
  step.weights[index] = {usual / (usual + misfit), ample / (ample + own.variance()), gain};
}

struct Solve {
  enum Term { pixels, ff, gg, fg, pull_x, pull_y, xx, yy, xy, pulls_xx, pulls_yy, pulls_xy, count };
  using Sums = WindowSums<count>;

  Cells cells;
  Window window;
  Xy<int> cell{};
  Xy<int> is_free{};  // Whether each axis is searched.
  float stride = 1;   // Above 1, it makes up for the predictor's smoothing, at a cost in noise.
  bool is_coarse = false;
  const CellSums* sums = nullptr;
  const Weights* weights = nullptr;
  const Vector* predictor = nullptr;
  const Slopes* slopes = nullptr;
  Estimate* estimates = nullptr;
  Vector* variances = nullptr;
  const Vector* summed = nullptr;  // The predictor that the sums were taken with, if another.
};

inline void gather(const Solve& step, Long item, int y, int x, float (&terms)[Solve::count]) {
  const Long index = step.cells.index(item, y, x);
  const CellSums own = step.sums[index];
  const Weights weights = step.weights[index];
  const float weight = weights.fit;
  Vector pull = own.gradient_f - own.gradient_g * weights.gain;
  if (step.summed != nullptr) {
    const Vector moved = step.slopes[index].undo(step.predictor[index] - step.summed[index]);
    pull = pull - Vector{own.gradient_squares.x * moved.x + own.gradient_twist * moved.y,
                         own.gradient_twist * moved.x + own.gradient_squares.y * moved.y};
  }
  pull = pull * weight;
  terms[Solve::pixels] = own.pixels;
  terms[Solve::ff] = weights.contrast * own.ff;
  terms[Solve::gg] = weights.contrast * own.gg;
  terms[Solve::fg] = weights.contrast * own.fg;
  terms[Solve::pull_x] = pull.x;
  terms[Solve::pull_y] = pull.y;
  terms[Solve::xx] = weight * own.gradient_squares.x;
  terms[Solve::yy] = weight * own.gradient_squares.y;
  terms[Solve::xy] = weight * own.gradient_twist;
  terms[Solve::pulls_xx] = pull.x * pull.x;
  terms[Solve::pulls_yy] = pull.y * pull.y;
  terms[Solve::pulls_xy] = pull.x * pull.y;
}

// How much an estimate counts when its neighbours are smoothed. On a coarse level many are chance
// matches, which the few right ones must outweigh.
inline float trust_of(float correlation, float cover, bool is_coarse) {
  const float square = correlation > 0 ? correlation * correlation : 0;
  return cover * cover * square * square * (is_coarse ? square : 1);
}

inline void finish(const Solve& step, Long item, int y, int x, const Solve::Sums& sums) {
  const Long own = step.cells.index(item, y, x);
  const Vector is_free = vector_of(step.is_free.x, step.is_free.y);
  // Stripes get no step along themselves, and a lattice of pitch 2, whose gradient is all rounding,
  // gets none. In units of the trace, nothing underflows.
  const float least = 0.01F * sums[Solve::ff] + 1e-8F * sums[Solve::pixels] + tiny;
  const float unit = 1 / (sums[Solve::xx] + sums[Solve::yy] + least);
  const float damping = 1e-3F;
  const float xx = sums[Solve::xx] * unit + damping;
  const float yy = sums[Solve::yy] * unit + damping;
  const float xy = sums[Solve::xy] * unit * is_free.x * is_free.y;
  const float scale = 1 / (xx * yy - xy * xy);
  const Vector for_x = Vector{yy, -xy} * (scale * is_free.x);
  const Vector for_y = Vector{-xy, xx} * (scale * is_free.y);

  // A pull that rounding can explain moves nothing, so an image against itself stays at 0.
  const Vector pull = Vector{sums[Solve::pull_x], sums[Solve::pull_y]} * unit;
  const float rounding = step.is_coarse ? 2e-3F : 1e-5F;
  const float stride = pull.squared() > rounding * rounding ? step.stride : 0;
  Vector change = (for_x * pull.x + for_y * pull.y) * stride;
  change = change * (1 / sqrt(max(change.squared(), 1.0F)));
  const Vector turned = step.slopes[own].times(change);
  change = change + Vector{turned.x * is_free.x, turned.y * is_free.y};

  const float cover =
      sums[Solve::pixels] / (step.window.area() * static_cast<float>(step.cell.x * step.cell.y));
  const float correlation = correlation_of(sums[Solve::ff], sums[Solve::gg], sums[Solve::fg]);
  step.estimates[own] = {step.predictor[own] + change,
                         trust_of(correlation, cover, step.is_coarse)};

  // The sandwich estimate, from what each cell still pulls. A squared window has half the area.
  // Only the share of the gradient that both frames show resists an error.
  const float shared = max(correlation, 0.1F);
  const auto variance = [&](const Vector& row) {
    const float pulls = row.x * row.x * sums[Solve::pulls_xx] +
                        row.y * row.y * sums[Solve::pulls_yy] +
                        2 * row.x * row.y * sums[Solve::pulls_xy];
    return clamped(pulls * unit * unit / (2 * shared * shared), 0.0F, 1e4F);
  };
  step.variances[own] = {variance(for_x), variance(for_y)};
}

}  // namespace tilewise::portable::deform
