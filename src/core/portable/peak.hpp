// From a map of scores to a shift, a score and a status.
#pragma once

#include "core/portable/basics.hpp"

namespace tilewise::portable {

// What all items of a `locate` share. These are ints so that they can be a kernel's constants.
struct Search {
  int rows = 0;  // Of the map.
  int cols = 0;
  int template_rows = 0;
  int template_cols = 0;
  int is_zncc = 0;  // The one metric that is best when high, and NaN for a flat window.
  int fits_quadratic = 0;

  [[nodiscard]] constexpr int region_rows() const { return rows + template_rows - 1; }
  [[nodiscard]] constexpr int region_cols() const { return cols + template_cols - 1; }

  // The position in the map that stands for no shift.
  template <class Real>
  [[nodiscard]] Xy<Real> middle() const {
    return {static_cast<Real>(cols - 1) / 2, static_cast<Real>(rows - 1) / 2};
  }
};

// One item. `region(y, x)` and `pattern(y, x)` read pixels, which few items need many of.
// A team may have a `reach(index)`, to follow the progress through a large map.
template <class Team, class Real, class Region, class Pattern>
class PeakFinder {
 public:
  PeakFinder(const Team& team, const Search& search, const Real* scores, const Region& region,
             const Pattern& pattern)
      : team_(team), search_(search), scores_(scores), region_(region), pattern_(pattern) {}

  void report(const Findings& findings, Long item) const {
    const Long index = best_index();
    if (team_.rank != 0) return;
    Xy<Real> shift = nowhere<Real>();
    Real score = shift.x;
    int status = statuses::undefined;
    if (index >= 0) {
      const auto [x, y] = position(index);
      const bool on_rim = is_rim(x, search_.cols) || is_rim(y, search_.rows);
      shift = Xy<Real>{static_cast<Real>(x), static_cast<Real>(y)} - search_.middle<Real>();
      if (!on_rim && search_.fits_quadratic != 0) shift = shift + quadratic_peak(index);
      score = scores_[index];
      status = on_rim ? statuses::edge : statuses::ok;
    }
    findings.shift<Real>(item) = shift;
    findings.score<Real>(item) = score;
    findings.status(item) = static_cast<unsigned char>(status);
  }

 private:
  static bool is_rim(int place, int count) {
    return count > 1 && (place == 0 || place == count - 1);
  }

  [[nodiscard]] Xy<int> position(Long index) const {
    return {static_cast<int>(index % search_.cols), static_cast<int>(index / search_.cols)};
  }

  [[nodiscard]] Real merit(Long index) const {
    return search_.is_zncc != 0 ? scores_[index] : -scores_[index];
  }

  // Whether all pixels of a rectangle pass the test, as one thread sees it.
  template <class Test>
  static bool all_pixels(int rows, int cols, const Test& test, int first = 0, int step = 1) {
    for (int y = 0; y < rows; ++y) {
      for (int x = first; x < cols; x += step) {
        if (!test(y, x)) return false;
      }
    }
    return true;
  }

  template <class Test>
  [[nodiscard]] bool whole_region(const Test& test) const {
    return !team_.any(
        !all_pixels(search_.region_rows(), search_.region_cols(), test, team_.rank, Team::size));
  }

  template <class Image>
  [[nodiscard]] bool is_flat(const Image& image, const Xy<int>& corner) const {
    const Real first = image(corner.y, corner.x);
    // The middle settles it at once for a spot on a black ground.
    return image(corner.y + search_.template_rows / 2, corner.x + search_.template_cols / 2) ==
               first &&
           all_pixels(search_.template_rows, search_.template_cols,
                      [&](int y, int x) { return image(corner.y + y, corner.x + x) == first; });
  }

  // The best of the finite scores whose index is `allowed`.
  template <class Allowed>
  Long scan(bool& all_finite, const Allowed& allowed) const {
    Candidate<Real> best{0, -1};
    for (Long index = team_.rank; index < Long{search_.rows} * search_.cols; index += Team::size) {
      if constexpr (requires { Team::reach(index); }) Team::reach(index);
      const Real value = merit(index);
      if (!isfinite(value)) {
        all_finite = false;
      } else if ((best.index < 0 || value > best.merit) && allowed(index)) {
        best = {value, index};
      }
    }
    return team_.best(best).index;
  }

  // Negative if there is nothing to match.
  [[nodiscard]] Long best_index() const {
    bool all_finite = true;
    const Long best = scan(all_finite, [](Long) { return true; });
    if (best < 0) return best;
    if (team_.any(!all_finite)) {
      const bool only_flat_windows = search_.is_zncc != 0 && whole_region([&](int y, int x) {
                                       return isfinite(region_(y, x));
                                     });
      return only_flat_windows ? best : -1;
    }
    if (search_.is_zncc != 0) return best;

    // The other metrics give flat sides a score like any other.
    if (is_flat(pattern_, {0, 0})) return -1;
    if (!is_flat(region_, position(best))) return best;
    const Real first = region_(0, 0);
    if (whole_region([&](int y, int x) { return region_(y, x) == first; })) return -1;
    return scan(all_finite, [&](Long index) { return !is_flat(region_, position(index)); });
  }

  // The top of the quadratic with the slopes and curvatures of the 3 x 3 scores. Where that has no
  // top within a pixel, as on a ridge, each axis gets its own parabola.
  [[nodiscard]] Xy<Real> quadratic_peak(Long index) const {
    const Long across = search_.cols > 1 ? 1 : 0;
    const Long down = search_.rows > 1 ? search_.cols : 0;
    const auto drop = [&](Long offset) { return merit(index) - merit(index + offset); };
    const Xy<Real> slope{(drop(-across) - drop(across)) / 2, (drop(-down) - drop(down)) / 2};
    const Xy<Real> bend{drop(-across) + drop(across), drop(-down) + drop(down)};
    const Real twist =
        (drop(down + across) + drop(-down - across) - drop(down - across) - drop(across - down)) /
        4;

    // The comparisons fail for an axis with one position, and for the NaN of a flat neighbour.
    const Xy<Real> apart{bend.x > 0 ? slope.x / bend.x : 0, bend.y > 0 ? slope.y / bend.y : 0};
    if (!(bend.x > 0 && bend.y > 0)) return apart;
    const Xy<Real> joint = solve_jointly(apart, {twist / bend.x, twist / bend.y});
    return is_within_a_pixel(joint) ? joint : apart;
  }

  const Team& team_;
  const Search& search_;
  const Real* scores_;
  const Region& region_;
  const Pattern& pattern_;
};

}  // namespace tilewise::portable
