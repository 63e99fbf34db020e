// The steps of `align`. Each pass cuts a region from the image for each window of the reference,
// where the motion so far expects it; `locate` finds what is left, and a fit corrects the motion.
#pragma once

#include "core/portable/field.hpp"

namespace tilewise::portable {

// A pixel of an image of half the size, from the 4 x 4 `pixel(y, x)` around it. Pixels that are not
// finite are left out, or a single one would spoil the whole coarse search.
template <class Real, class Pixel>
Real halved_pixel(const Pixel& pixel) {
  const auto weighted = [&](const auto& term) {
    const auto row = [&](int y) {
      return term(pixel(y, 0)) + term(pixel(y, 3)) + 3 * (term(pixel(y, 1)) + term(pixel(y, 2)));
    };
    return row(0) + row(3) + 3 * (row(1) + row(2));
  };
  const Real sum = weighted([](Real value) { return value; });
  if (isfinite(sum)) return sum / 64;
  return weighted([](Real value) { return isfinite(value) ? value : Real{0}; }) /
         max(weighted([](Real value) { return isfinite(value) ? Real{1} : Real{0}; }), Real{1});
}

// From a point of the reference to the same point of the image.
struct Motion {
  Xy<double> by_x{1, 0};  // The matrix's columns.
  Xy<double> by_y{0, 1};
  Xy<double> offset{0, 0};

  [[nodiscard]] Xy<double> linear(const Xy<double>& p) const { return by_x * p.x + by_y * p.y; }
  [[nodiscard]] Xy<double> at(const Xy<double>& p) const { return linear(p) + offset; }

  // The same motion in coordinates in which a point p of these is at `scale` (p + ½) - ½.
  [[nodiscard]] Motion scaled(double scale) const {
    const Xy<double> corner{-0.5, -0.5};
    return {by_x, by_y, (at(corner) - corner) * scale + corner - linear(corner)};
  }

  [[nodiscard]] Motion inverse() const {
    const double scale = 1 / (by_x.x * by_y.y - by_y.x * by_x.y);
    Motion back{Xy<double>{by_y.y, -by_x.y} * scale, Xy<double>{-by_y.x, by_x.x} * scale, {0, 0}};
    back.offset = back.linear(offset) * -1;
    return back;
  }

  // As a 2 x 3 matrix. Adding 0 turns -0 into 0.
  template <class Real>
  void store(Real* matrix) const {
    const double values[] = {by_x.x, by_y.x, offset.x, by_x.y, by_y.y, offset.y};
    for (int i = 0; i < 6; ++i) matrix[i] = static_cast<Real>(values[i] + 0.0);
  }
};

// One pass's square windows, in the pixels of its level of the pyramid.
struct Survey {
  Cells cells;
  double scale = 1;  // Of the level, in pixels for one of the images'.
  int side = 0;
  Xy<int> first{};  // The first window's corner.
  Xy<int> step{};
  Xy<int> margin{};  // By which a region exceeds its window.
  bool is_first = false;
  Motion* motions = nullptr;  // One an item, in the images' own pixels; unset before the first fit.

  [[nodiscard]] Motion motion(Long item) const {
    return is_first ? Motion{} : motions[item].scaled(scale);
  }

  [[nodiscard]] Xy<double> centre(int y, int x) const {
    return {first.x + x * step.x + (side - 1) / 2.0, first.y + y * step.y + (side - 1) / 2.0};
  }

  // Where the region's centre lies in the image: a whole number of pixels from the window's. The
  // warp's interpolation then errs as much one way as the other, and not at all without a turn.
  static Xy<double> target(const Motion& motion, const Xy<double>& centre) {
    const Xy<double> shift = motion.at(centre) - centre;
    return centre + Xy<double>{rint(shift.x), rint(shift.y)};
  }
};

// A step as in field.hpp, which gives each window the matrix from its region's pixels to the
// image's.
struct PlaceRegions {
  Cells cells;
  Survey survey;
  double* matrices = nullptr;
};

template <class Real>
void apply(const PlaceRegions& step, Long item, int y, int x) {
  Motion motion = step.survey.motion(item);
  const double half = (step.survey.side - 1) / 2.0;
  motion.offset = Survey::target(motion, step.survey.centre(y, x)) -
                  motion.linear({step.survey.margin.x + half, step.survey.margin.y + half});
  motion.store(step.matrices + 6 * step.cells.index(item, y, x));
}

}  // namespace tilewise::portable
