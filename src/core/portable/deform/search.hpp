// How a level starts. It inherits the field of the level above, and `locate` searches its own band
// of frequencies around the guess. Each cell takes whichever of the two matches better, so a scene
// needs no detail on the coarse levels, and a lattice gives its nearest peak.
#pragma once

#include "core/portable/deform/guess.hpp"
#include "core/portable/deform/pass.hpp"

namespace tilewise::portable::deform {

// A pixel less the mean of four that are 2 away, or 0 if one is missing.
inline constexpr int band_distance = 2;

template <class Pixel>
TILEWISE_INLINE float band_of(const Pixel& at) {
  constexpr int far = band_distance;
  constexpr float rounding = 1e-6F;
  const float own = at(0, 0);
  const float band = own - ((at(0, -far) + at(0, far)) + (at(-far, 0) + at(far, 0))) / 4;
  return fabs(band) > rounding * (1 + fabs(own)) ? band : 0;
}

// The bands of a level's scenes, with a border for the search. The images are moved by the guess.
struct CutBands {
  Cells cells;  // The pixels of the result.
  Xy<int> border{};
  Scenes scenes;
  float scale = 1;  // Full-sized pixels in one of this level.
  Base base;
  float* bands = nullptr;

  [[nodiscard]] bool is_moved(Long index) const {
    return base.shifts != nullptr && index >= scenes.items;
  }
};

template <class Real>
void apply(const CutBands& step, Long index, int y, int x) {
  const Plane scene{step.scenes.row(index, 0), step.scenes.size};
  const Xy<int> pixel = Xy<int>{x, y} - step.border;
  float band = 0;
  if (step.is_moved(index)) {
    const Vector own = vector_of(pixel.x, pixel.y);
    const Vector position = (own + Vector{0.5F, 0.5F}) * step.scale - Vector{0.5F, 0.5F};
    const Vector place = own + step.base.at(index - step.scenes.items, position) * (1 / step.scale);
    band = band_of(
        [&](int down, int across) { return scene.between(place + vector_of(across, down)); });
  } else if (min(min(pixel.x, scene.size.x - 1 - pixel.x),
                 min(pixel.y, scene.size.y - 1 - pixel.y)) >= band_distance) {
    band =
        band_of([&](int down, int across) { return scene.row(pixel.y + down)[pixel.x + across]; });
  }
  step.bands[step.cells.index(index, y, x)] = band;
}

// Writes two predictors for SumCells: the inherited one, and its rival from the search.
struct Seed {
  Cells cells;
  Grid grid;
  float scale = 1;
  Base base;
  Grid above;
  const Estimate* inherited = nullptr;  // Null on the coarsest level.
  Grid nodes;
  Findings findings;  // May have no data.
  Vector* predictors = nullptr;
  Estimate* estimates = nullptr;
};

template <class Real>
void apply(const Seed& step, Long item, int y, int x) {
  const Long own = step.cells.index(item, y, x);
  const Vector position = step.grid.position(y, x);
  Estimate estimate{step.base.at(item, position) * (1 / step.scale), 1};
  if (step.inherited != nullptr) {
    const Spot spot(step.above, item, position);
    estimate.shift = spot.of([&](Long cell) { return step.inherited[cell].shift; }) * 2;
    estimate.trust = step.inherited[step.above.nearest(item, position)].trust;
  }
  step.estimates[own] = estimate;
  if (step.findings.shifts == nullptr) return;

  const Vector found = step.findings.shift<float>(step.nodes.nearest(item, position));
  step.predictors[own] = estimate.shift;
  step.predictors[own + step.cells.count()] =
      isnan(found.x) ? estimate.shift
                     : found + step.base.at(item, position + found * step.scale) * (1 / step.scale);
}

struct Choose {
  using Sums = WindowSums<8>;

  Cells cells;
  Window window;
  Xy<int> cell{};
  Grid grid;
  float scale = 1;
  Base base;
  bool is_top = false;
  const CellSums* sums = nullptr;
  const Vector* predictors = nullptr;
  Estimate* estimates = nullptr;
};

inline void gather(const Choose& step, Long item, int y, int x, float (&terms)[8]) {
  for (int rival = 0; rival < 2; ++rival) {
    const CellSums& own = step.sums[step.cells.index(item, y, x) + rival * step.cells.count()];
    // Contrast counts, but not so much that one bright edge decides.
    const float weight = 1 / sqrt(own.variance() + tiny);
    terms[4 * rival] = own.pixels;
    terms[4 * rival + 1] = weight * own.ff;
    terms[4 * rival + 2] = weight * own.gg;
    terms[4 * rival + 3] = weight * own.fg;
  }
}

inline void finish(const Choose& step, Long item, int y, int x, const Choose::Sums& sums) {
  const Long own = step.cells.index(item, y, x);
  const float area = step.window.area() * static_cast<float>(step.cell.x * step.cell.y);
  const Vector cover{sums[0] / area, sums[4] / area};
  const Vector score{correlation_of(sums[1], sums[2], sums[3]),
                     correlation_of(sums[5], sums[6], sums[7])};
  const Vector inherited = step.predictors[own];
  const Vector rival = step.predictors[own + step.cells.count()];
  const Vector base = step.base.at(item, step.grid.position(y, x)) * (1 / step.scale);

  // Of two peaks that are equal within their noise, the one nearer to the guess wins.
  const bool is_apart = (rival - inherited).squared() > 2;
  const bool is_nearer = (rival - base).squared() < (inherited - base).squared();
  const float noise = 0.02F + 0.15F * (1 - score.x * score.x);
  // A small overlap matches by chance.
  const float chance = 0.5F / sqrt(sqrt(cover.y + tiny));
  const float to_beat = score.x + (is_apart && is_nearer ? -noise : noise);
  // What has left the image stays there, unless nothing is known of it yet. A reference that is
  // flat where both images cover it gives no reason to move.
  const bool is_replaced = score.y > chance && (cover.x < 0.1F ? step.is_top && is_apart
                                                               : sums[1] > 0 && score.y > to_beat);
  step.estimates[own] = is_replaced ? Estimate{rival, trust_of(score.y, cover.y, true)}
                                    : Estimate{inherited, trust_of(score.x, cover.x, true)};
}

}  // namespace tilewise::portable::deform
