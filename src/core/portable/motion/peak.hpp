// From a map of scores to a shift, a score and a status.
#pragma once

#include "core/portable/inlining.hpp"
#include "core/portable/motion/basics.hpp"

namespace tilewise::portable {

// What all items of a `locate` share. These are ints so that they can be a kernel's constants.
struct Search {
  int rows = 0;  // Of the map.
  int cols = 0;
  int template_rows = 0;
  int template_cols = 0;
  int metric = metrics::zncc;
  int fits_quadratic = 0;
  int marks_weak = 0;

  // The one metric that is best when high, and NaN for a flat window.
  [[nodiscard]] constexpr bool is_zncc() const { return metric == metrics::zncc; }

  [[nodiscard]] constexpr int region_rows() const { return rows + template_rows - 1; }
  [[nodiscard]] constexpr int region_cols() const { return cols + template_cols - 1; }

  // The position in the map that stands for no shift.
  template <class Real>
  [[nodiscard]] Xy<Real> middle() const {
    return {static_cast<Real>(cols - 1) / 2, static_cast<Real>(rows - 1) / 2};
  }
};

// Sums over the pixels that neither a window nor its template lacks.
struct KnownPixels {
  double count = 0;
  Xy<double> sums{};  // Of the window and of the template, each less its first pixel.
  Xy<double> squares{};
  double products = 0;
  double distances = 0;
  Xy<double> first{};

  void add(const Xy<double>& pixels) {
    if (!isfinite(pixels.x) || !isfinite(pixels.y)) return;
    if (count++ == 0) first = pixels;
    const Xy<double> p = pixels - first;
    sums = sums + p;
    squares = squares + Xy<double>{p.x * p.x, p.y * p.y};
    products += p.x * p.y;
    distances += fabs(pixels.x - pixels.y);
  }

  // A distance is scaled up to `whole` pixels. NaN if either side is flat.
  [[nodiscard]] double score(int metric, double whole) const {
    if (!(squares.x > 0 && squares.y > 0)) return nan("");
    const Xy<double> spread = squares - Xy<double>{sums.x * sums.x, sums.y * sums.y} * (1 / count);
    const double covariance = products - sums.x * sums.y / count;
    if (metric == metrics::zncc) return covariance / sqrt(spread.x) / sqrt(spread.y);
    if (metric == metrics::sad) return distances * whole / count;
    const double offset =
        metric == metrics::ssd ? first.x - first.y + (sums.x - sums.y) / count : 0;
    return (max(spread.x + spread.y - 2 * covariance, 0.0) / count + offset * offset) * whole;
  }
};

// One item. `region(y, x)` and `pattern(y, x)` read pixels, which few items need many of.
// Scores that a missing pixel has spoilt are written again.
// A team may have a `reach(index)`, to follow the progress through a large map, and a region a
// quicker way to its `known_pixels`, which may give nothing.
template <class Team, class Real, class Region, class Pattern>
class PeakFinder {
 public:
  PeakFinder(const Team& team, const Search& search, Real* scores, const Region& region,
             const Pattern& pattern)
      : team_(team), search_(search), scores_(scores), region_(region), pattern_(pattern) {}

  void report(const Findings& findings, Long item) {
    Long index = best_index();
    if (index >= 0) index = nearest_tie(index);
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
      status = on_rim                                      ? statuses::edge
               : search_.marks_weak != 0 && is_weak(index) ? statuses::weak
                                                           : statuses::ok;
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

  [[nodiscard]] Long positions() const { return Long{search_.rows} * search_.cols; }
  [[nodiscard]] Real template_pixels() const {
    return static_cast<Real>(search_.template_rows) * static_cast<Real>(search_.template_cols);
  }

  // A rare call, which takes copies so that the common path can keep them in registers.
  TILEWISE_APART static KnownPixels known_pixels(Region region, Pattern pattern, Xy<int> size,
                                                 Xy<int> corner) {
    KnownPixels known;
    for (int y = 0; y < size.y; ++y) {
      TILEWISE_ROLLED
      for (int x = 0; x < size.x; ++x)
        known.add({region(corner.y + y, corner.x + x), pattern(y, x)});
    }
    return known;
  }
  [[nodiscard]] KnownPixels known_pixels(const Xy<int>& corner) const {
    if constexpr (requires { region_.known_pixels(pattern_, corner); }) {
      if (const auto known = region_.known_pixels(pattern_, corner)) return *known;
    }
    return known_pixels(region_, pattern_, {search_.template_cols, search_.template_rows}, corner);
  }

  // A window needs a quarter of the pixels that the template has.
  void score_without_missing_pixels() {
    double pixels = 0;
    TILEWISE_ROLLED
    for (int y = 0; y < search_.template_rows; ++y) {
      TILEWISE_ROLLED
      for (int x = team_.rank; x < search_.template_cols; x += Team::size)
        pixels += isfinite(pattern_(y, x)) ? 1 : 0;
    }
    pixels = team_.sum(pixels);
    TILEWISE_ROLLED
    for (Long index = team_.rank; index < positions() && pixels > 0; index += Team::size) {
      if (isfinite(scores_[index])) continue;
      const KnownPixels known = known_pixels(position(index));
      scores_[index] = static_cast<Real>(
          4 * known.count < pixels ? nan("") : known.score(search_.metric, pixels));
    }
    lacks_pixels_ = true;
    team_.sync();
  }

  [[nodiscard]] Real merit(Long index) const {
    return search_.is_zncc() ? scores_[index] : -scores_[index];
  }

  // Whether all pixels of a rectangle pass the test, as one thread sees it.
  template <class Test>
  static bool all_pixels(int rows, int cols, const Test& test, int first = 0, int step = 1) {
    TILEWISE_ROLLED
    for (int y = 0; y < rows; ++y) {
      TILEWISE_ROLLED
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

  [[nodiscard]] bool has_missing_pixels() const {
    const auto is_known = [&](int y, int x) { return isfinite(pattern_(y, x)); };
    return team_.any(!all_pixels(search_.template_rows, search_.template_cols, is_known, team_.rank,
                                 Team::size)) ||
           !whole_region([&](int y, int x) { return isfinite(region_(y, x)); });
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
    for (Long index = team_.rank; index < positions(); index += Team::size) {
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
  [[nodiscard]] Long best_index() {
    bool all_finite = true;
    Long best = scan(all_finite, [](Long) { return true; });
    if (team_.any(!all_finite) && has_missing_pixels()) {
      score_without_missing_pixels();
      best = scan(all_finite, [](Long) { return true; });
    }
    if (best < 0 || search_.is_zncc()) return best;

    // The other metrics give flat sides a score like any other.
    if (is_flat(pattern_, {0, 0})) return -1;
    if (!is_flat(region_, position(best))) return best;
    const Real first = region_(0, 0);
    if (whole_region([&](int y, int x) { return region_(y, x) == first; })) return -1;
    return scan(all_finite, [&](Long index) { return !is_flat(region_, position(index)); });
  }

  // The parabolas through a position and those beside it.
  struct Crest {
    Xy<Real> bend;
    Real rise;  // From the position to their top.
  };

  // On the rim or beside a flat window, one side stands for both.
  template <class Height>
  [[nodiscard]] Crest crest(const Xy<int>& at, const Height& height) const {
    const Real own = height(at);
    Real rise = 0;
    const auto bend = [&](const Xy<int>& step, int place, int count) {
      const Real before = place > 0 ? own - height(at - step) : nowhere<Real>().x;
      const Real after = place < count - 1 ? own - height(at + step) : nowhere<Real>().x;
      if (!(before + after > 0)) return 2 * max(before > 0 ? before : 0, after > 0 ? after : 0);
      rise += (before - after) / (before + after) * (before - after) / 8;
      return before + after;
    };
    const Xy<Real> both{bend({1, 0}, at.x, search_.cols), bend({0, 1}, at.y, search_.rows)};
    return {{search_.cols > 1 ? both.x : both.y, search_.rows > 1 ? both.y : both.x}, rise};
  }

  [[nodiscard]] Real merit_at(const Xy<int>& at) const {
    return merit(Long{at.y} * search_.cols + at.x);
  }
  [[nodiscard]] Crest crest(const Xy<int>& at) const {
    return crest(at, [&](const Xy<int>& p) { return merit_at(p); });
  }

  // Whether no neighbour is higher, but for rounding.
  [[nodiscard]] bool is_peak(const Xy<int>& at, Real rounding) const {
    TILEWISE_ROLLED
    for (int y = max(at.y - 1, 0); y <= min(at.y + 1, search_.rows - 1); ++y) {
      TILEWISE_ROLLED
      for (int x = max(at.x - 1, 0); x <= min(at.x + 1, search_.cols - 1); ++x) {
        if (merit_at({x, y}) > merit_at(at) + rounding) return false;
      }
    }
    return true;
  }

  [[nodiscard]] Real steepness(const Xy<int>& at) const {
    const Xy<Real> bend = crest(at).bend;
    return bend.x + bend.y;
  }

  // Whether the noise cannot tell a peak's top from the best one's. What a match lacks of being
  // perfect is its noise, and a parabola may be wrong by half of its rise.
  [[nodiscard]] bool is_tie(const Xy<int>& at, const Xy<int>& best, Real rounding) const {
    const Real rise = crest(best).rise;
    const Real top = min(merit_at(best) + rise, search_.is_zncc() ? Real{1} : Real{0});
    const Real noise = min((search_.is_zncc() ? 1 - top * top : -top) * 8 / sqrt(template_pixels()),
                           fabs(top) / 10);
    return merit_at(at) + crest(at).rise * 2 >= top - noise - rounding - rise / 2 &&
           (search_.is_zncc() || !is_flat(region_, at));
  }

  // Shares among the team the positions that lie no further from the middle along either axis than
  // this many pixels.
  template <class Body>
  void for_each_position_within(int reach, const Body& body) const {
    const Xy<int> first{max((search_.cols - 1) / 2 - reach, 0),
                        max((search_.rows - 1) / 2 - reach, 0)};
    const int cols = search_.cols - 2 * first.x;
    const Xy<int> step{Team::size % cols, Team::size / cols};
    Xy<int> at = first + Xy<int>{team_.rank % cols, team_.rank / cols};
    TILEWISE_ROLLED
    while (at.y < search_.rows - first.y) {
      body(at, Long{at.y} * search_.cols + at.x);
      at = at + step;
      if (at.x < first.x + cols) continue;
      at = at + Xy<int>{-cols, 1};
      if constexpr (requires { Team::reach(0); }) Team::reach(0);
    }
  }

  // The peak nearest to no shift among those that tie with the best.
  [[nodiscard]] Long nearest_tie(Long best) const {
    const Xy<int> top = position(best);
    const auto distance = [&](const Xy<int>& at) {
      return (Xy<Real>{static_cast<Real>(at.x), static_cast<Real>(at.y)} - search_.middle<Real>())
          .squared();
    };
    const Real high = merit(best);
    const Real farthest = distance(top);
    if (farthest < 1) return best;
    const Real scale = search_.is_zncc() ? 1 : steepness(top) - high;
    const Real rounding = scale * Real{2e-6F};
    const Real floor = high - (search_.is_zncc() ? fabs(high) : scale) / 2;

    Candidate<Real> nearest{0, -1};
    for_each_position_within(static_cast<int>(sqrt(farthest)), [&](const Xy<int>& at, Long index) {
      if (!(merit(index) >= floor)) return;
      // Most are on the best peak's own slope, which one step towards it shows.
      const Xy<int> uphill{at.x + (top.x > at.x) - (top.x < at.x),
                           at.y + (top.y > at.y) - (top.y < at.y)};
      if (distance(at) >= farthest || merit_at(uphill) > merit(index) + rounding) return;
      const Candidate<Real> rival{-distance(at), index};
      if (rival.beats(nearest) && is_peak(at, rounding) && is_tie(at, top, rounding))
        nearest = rival;
    });
    return team_.any(nearest.index >= 0) ? team_.best(nearest).index : best;
  }

  // Whether unrelated images would reach this correlation somewhere in the search once in a hundred
  // times. The sharper a peak, the more of the pixels and of the positions are independent. The
  // constants come from trials with noise of every grain.
  [[nodiscard]] bool is_weak(Long index) const {
    const Xy<int> at = position(index);
    Real likeness = merit(index);
    Xy<Real> bend = crest(at).bend;
    Real share = 1;
    // The common case needs no root or logarithm: it has 16 independent pixels or more.
    if (search_.is_zncc() && !lacks_pixels_ && likeness > Real{0.9F} && positions() <= 10'000 &&
        template_pixels() >= 64 && bend.x * bend.y * template_pixels() * template_pixels() > 2300) {
      return false;
    }
    if (!search_.is_zncc() || lacks_pixels_) {
      // No chance distance is this small beside its neighbours, and this test reads no pixel.
      const Real deep = min(bend.x, bend.y) * min(template_pixels() / 600, Real{2} / 3);
      if (!lacks_pixels_ && template_pixels() >= 64 && -likeness < deep) return false;
      const auto correlation = [&](const Xy<int>& p) {
        return static_cast<Real>(known_pixels(p).score(metrics::zncc, 0));
      };
      if (!search_.is_zncc()) {
        likeness = correlation(at);
        bend = crest(at, correlation).bend;
      }
      share = static_cast<Real>(known_pixels(at).count) / template_pixels();
    }
    if (!(likeness > 0)) return true;
    const Xy<Real> density{sqrt(bend.x / (3 * likeness)), sqrt(bend.y / (3 * likeness))};
    const auto independent = [](int length, Real per_pixel) {
      return min(1 + static_cast<Real>(length - 1) * per_pixel, static_cast<Real>(length));
    };
    const Real pixels = independent(search_.template_cols, density.x) *
                        independent(search_.template_rows, density.y) * share;
    const Real tries = independent(search_.cols, 2 * density.x + Real{0.4F}) *
                       independent(search_.rows, 2 * density.y + Real{0.4F});
    // Student's tail. With few pixels it is far longer than a normal one, and more tries count.
    const Real unexplained = max((1 - likeness) * (1 + likeness), Real{2e-7F});
    const Real log_tries = log(tries);
    return -log(unexplained) * max(pixels - 1, Real{1.5}) <
           max(2 * log_tries + Real{3.6F}, Real{2.6F} * log_tries);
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
  Real* scores_;
  const Region& region_;
  const Pattern& pattern_;
  bool lacks_pixels_ = false;
};

}  // namespace tilewise::portable
