// From a pair of frames to the scene that they show: floats of unit contrast without hot pixels,
// which are NaN in wide gaps.
#pragma once

#include "core/portable/deform/cells.hpp"
#include "core/portable/motion/bands.hpp"

namespace tilewise::portable::deform {

// Dense images: all references of a batch, and then all of its images.
struct Scenes {
  float* pixels = nullptr;
  Long items = 0;
  Xy<int> size{};

  [[nodiscard]] float* row(Long index, int y) const {
    return pixels + (index * size.y + y) * size.x;
  }
};

// The 3 x 3 pixels around one.
template <class Real>
struct Relief {
  Real own;
  Real sides;  // Their means.
  Real corners;
  bool is_deep_in_gap;

  template <class Pixel>
  TILEWISE_INLINE static Relief of(const Pixel& at) {
    return {at(0, 0), ((at(0, -1) + at(0, 1)) + (at(-1, 0) + at(1, 0))) / 4,
            ((at(-1, -1) + at(-1, 1)) + (at(1, -1) + at(1, 1))) / 4,
            (isnan(at(0, 0)) & isnan(at(0, -1)) & isnan(at(0, 1)) & isnan(at(-1, 0)) &
             isnan(at(1, 0))) != 0};
  }

  [[nodiscard]] TILEWISE_INLINE Real height() const { return own - sides; }

  // The smallest particle still lights the pixels beside it, and a hot pixel does not.
  [[nodiscard]] TILEWISE_INLINE bool has_skirt(Real share) const {
    return (sides - corners) * (height() < 0 ? -1 : 1) > share * fabs(height());
  }

  // Nearly all pixels are, and need no closer look.
  [[nodiscard]] TILEWISE_INLINE bool is_ordinary(Real noise) const {
    return (fabs(height()) <= 8 * noise) | (has_skirt(Real{0.15F}) & (own * 0 == 0)) |
           is_deep_in_gap;
  }
};

// What a few of a frame's pixels show. `align` takes many more for its Exposure, which would be
// half of all the time here.
struct Gauge {
  double mean;
  double gain;
  double noise;   // By how much a pixel typically stands out from those beside it.
  bool is_bare;   // Spikes are all that it has.
  bool is_still;  // The other frame is the same.
};

// The frames of a batch, by the index of their scenes.
struct Sources {
  Frames references;
  Frames images;
  Long items = 0;
  Gauge* gauges = nullptr;

  [[nodiscard]] const Frames& frames(Long index) const {
    return index < items ? references : images;
  }
  [[nodiscard]] Long item(Long index) const { return index < items ? index : index - items; }
  [[nodiscard]] Long partner(Long index) const {
    return index < items ? index + items : index - items;
  }

  template <class Real>
  [[nodiscard]] const Real* row(Long index, int y) const {
    return frames(index).pixels.row<Real>(item(index), y);
  }

  // Of a pixel that is not on the edge.
  template <class Real>
  [[nodiscard]] TILEWISE_INLINE Relief<Real> relief(Long index, int y, int x) const {
    const Real* pixel = row<Real>(index, y) + x;
    const Long pitch = frames(index).pixels.row_stride;
    return Relief<Real>::of([&](int down, int across) { return pixel[down * pitch + across]; });
  }
};

// A step for a team, which takes one scene.
struct TakeGauge {
  static constexpr int samples = 1024;

  Cells cells;  // One an item.
  Sources sources;
};

template <class Real, class Team>
void apply(const TakeGauge& step, const Team& team, Long index) {
  const Sources& sources = step.sources;
  const Xy<int> size = sources.images.size;
  Relief<Real> reliefs[TakeGauge::samples / Team::size];
  bool differs = false;
  for (int i = 0; i < TakeGauge::samples / Team::size; ++i) {
    // Multiples of these fractions of 2^32 spread evenly, and fall in with no lattice.
    const auto place = [&](unsigned fraction, int side) {
      const unsigned number = i * Team::size + team.rank;
      return 1 + static_cast<int>(Long{number * fraction} * (side - 2) >> 32);
    };
    const Xy<int> at{place(3242174889U, size.x), place(2447445414U, size.y)};
    reliefs[i] = sources.relief<Real>(index, at.y, at.x);
    differs =
        differs || fabs(reliefs[i].own - sources.row<Real>(sources.partner(index), at.y)[at.x]) > 0;
  }
  // Of the terms that are finite.
  const auto mean_of = [&](const auto& term) {
    Mean mean;
    for (const Relief<Real>& relief : reliefs) {
      if (const Real value = term(relief); isfinite(value)) mean.add(value);
    }
    return static_cast<Real>(mean.of(team));
  };
  // Neither spikes nor the zeros between single photons move this geometric mean.
  const Real logarithm =
      mean_of([](const Relief<Real>& relief) { return log(fabs(relief.height())); });
  const Real noise = logarithm != 0 ? exp(logarithm) : 0;
  const auto level = [&](const Relief<Real>& relief) {
    return relief.is_ordinary(noise) || isnan(relief.height()) ? relief.own : missing();
  };
  const Real mean = mean_of(level);
  const Real contrast =
      mean_of([&](const Relief<Real>& relief) { return fabs(level(relief) - mean); });
  const Real scale = max(contrast, noise);
  const Gauge gauge{mean, scale > 0 ? 1.0 / scale : 1, noise, contrast <= 2 * noise,
                    !team.any(differs)};
  if (team.rank == 0) sources.gauges[index] = gauge;
}

struct Reveal {
  Cells cells;  // Of the scenes.
  Sources sources;
  float* scenes = nullptr;
};

// A pixel that is not ordinary. A spike goes if the other frame has it too, or if it towers over
// a scene that has more to show. A small hole is filled, or each filter would widen it.
template <class Real>
Real mended(const Sources& sources, Long index, int y, int x) {
  const Long partner = sources.partner(index);
  const Frame<Real> frame(sources.frames(index), sources.item(index));
  const Gauge& gauge = sources.gauges[index];
  const Real own = frame.inside(y, x);
  const Real under =
      frame.cleaned(y, x, static_cast<Real>(gauge.noise), gauge.is_still || isnan(own));
  if (isnan(own) || under == own) return under;
  const Xy<int> size = sources.images.size;
  if (x == 0 || y == 0 || x == size.x - 1 || y == size.y - 1) return under;
  const auto height = static_cast<Real>((own - under) * gauge.gain);
  const auto other = static_cast<Real>(sources.relief<Real>(partner, y, x).height() *
                                       sources.gauges[partner].gain);
  const bool is_fixed = !(other / height < Real{0.5});
  const bool towers = !gauge.is_bare && fabs(height) > 10 &&
                      !sources.relief<Real>(index, y, x).has_skirt(Real{0.05F});
  return is_fixed || towers ? under : own;
}

template <class Real>
void apply(const Reveal& step, Long index, int y, int x) {
  const Gauge& gauge = step.sources.gauges[index];
  const bool is_ordinary =
      x > 0 && y > 0 && x < step.cells.cols - 1 && y < step.cells.rows - 1 &&
      step.sources.relief<Real>(index, y, x).is_ordinary(static_cast<Real>(gauge.noise));
  step.scenes[step.cells.index(index, y, x)] = scaled_pixel(
      is_ordinary ? step.sources.row<Real>(index, y)[x] : mended<Real>(step.sources, index, y, x),
      static_cast<Real>(gauge.mean), static_cast<Real>(gauge.gain));
}

// The next level, as motion/bands.hpp makes it. That step takes four times as long for this alone.
struct Halve {
  Cells cells;  // Of the result.
  Scenes scenes;
  float* halves = nullptr;
};

// `at(down, across)` reads from the top left one of the four pixels that become one.
template <class Pixel>
TILEWISE_INLINE float halved(const Pixel& at) {
  return halving_blur(
      [&](int across) { return halving_blur([&](int down) { return at(down, across); }); });
}

template <class Real>
void apply(const Halve& step, Long index, int y, int x) {
  const Xy<int> size = step.scenes.size;
  const auto at = [&](int down, int across) {
    return step.scenes.row(
        index, clamped(2 * y + down, 0, size.y - 1))[clamped(2 * x + across, 0, size.x - 1)];
  };
  const float* corner = step.scenes.row(index, 2 * y) + Long{2} * x;
  const bool is_inside = x > 0 && y > 0 && x < step.cells.cols - 1 && y < step.cells.rows - 1;
  float mean =
      is_inside ? halved([&](int down, int across) { return corner[Long{down} * size.x + across]; })
                : missing();
  if (isnan(mean)) {
    mean =
        mean_of_known(halved([&](int down, int across) { return known_value(at(down, across)); }),
                      halved([&](int down, int across) { return known_weight(at(down, across)); }));
  }
  step.halves[step.cells.index(index, y, x)] = mean;
}

}  // namespace tilewise::portable::deform
