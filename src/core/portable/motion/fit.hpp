// Fits an item's motion, with one team.
//
// Each start is a hypothesis: the surveys' best peak, a peak that is nearer to no motion, and no
// motion itself. Gauss-Newton steps refine it down the pyramid. Cells that match worse than is
// usual lose their weight. Of two hypotheses, the one wins that alone explains more of the area,
// and where nothing tells them apart, the nearer one.
#pragma once

#include "core/portable/motion/survey.hpp"
#include "core/portable/motion/tally.hpp"

namespace tilewise::portable {

// A cell under the present motion. Its own pixels are too few to judge it, so those around it help.
struct CellMatch {
  Tally tally;
  Xy<float> variance;  // Of the image and of the reference.
  float likeness;
};

struct Fit {
  Pyramids pyramids;
  int model = models::translation;
  Xy<double> search{};
  const Lead* leads = nullptr;  // Of each survey, one an item.
  int surveys = 0;
  int coarse_surveys = 0;  // They come first, and only they try turns.
  bool is_last = false;    // Any other counts only if it settles the item.
  Rulings rulings;

  // Room for an item's cells: the matches of one level, and a few numbers for those of all.
  static constexpr int numbers_a_cell = 4;
  int most_cells = 0;
  CellMatch* matches = nullptr;
  float* likenesses = nullptr;

  [[nodiscard]] TILEWISE_APART CellGrid grid(int level) const {
    return {pyramids.size_at(level), level};
  }
  [[nodiscard]] TILEWISE_APART int cells_before(int level) const {
    int cells = 0;
    for (int finer = 0; finer < level; ++finer) cells += grid(finer).cells();
    return cells;
  }
};

// The normal equations for a change of motion. Its parameters are a shift, a turn, and the rest of
// an affine map, each scaled to move the rim by a pixel.
struct Equations {
  static constexpr int most = 6;

  double matrix[most][most] = {};  // The lower triangle.
  double pull[most] = {};

  // How a parameter moves the point p.
  static Xy<float> effect(int parameter, const Xy<float>& p) {
    const Xy<float> all[] = {{1, 0}, {0, 1}, {-p.y, p.x}, {p.x, p.y}, {p.x, -p.y}, {p.y, p.x}};
    return all[parameter];
  }

  // Leaves the solution in `pull`. What the images leave open, as along stripes, stays as it is.
  TILEWISE_APART void solve(int count) {
    double trace = 0;
    for (int i = 0; i < count; ++i) trace += matrix[i][i];
    for (int i = 0; i < count; ++i) matrix[i][i] += 1e-3 * trace / count + 1e-12;
    TILEWISE_ROLLED
    for (int k = 0; k < count; ++k) {
      for (int i = k + 1; i < count; ++i) {
        const double factor = matrix[i][k] / matrix[k][k];
        for (int j = k + 1; j <= i; ++j) matrix[i][j] -= factor * matrix[j][k];
        pull[i] -= factor * pull[k];
      }
    }
    TILEWISE_ROLLED
    for (int k = count - 1; k >= 0; --k) {
      for (int i = k + 1; i < count; ++i) pull[k] -= matrix[i][k] * pull[i];
      pull[k] /= matrix[k][k];
    }
  }
};

template <class Team>
class Fitter {
 public:
  Fitter(const Fit& fit, const Team& team, Long item)
      : fit_(fit),
        team_(team),
        item_(item),
        size_(fit.pyramids.size),
        all_cells_(fit.cells_before(fit.pyramids.levels)),
        matches_(fit.matches + item * fit.most_cells),
        at_rest_(fit.likenesses + Fit::numbers_a_cell * item * all_cells_),
        worths_(at_rest_ + 3 * all_cells_) {}

  [[nodiscard]] Ruling ruling() {
    const Lead coarse = strongest_lead(fit_.coarse_surveys);
    const Lead best = strongest_lead(fit_.surveys);
    const Lead near = nearest_lead(best);
    Hypothesis winner;
    // One loop, so that a kernel holds the code of a refinement once.
    TILEWISE_ROLLED
    for (int trial = 0; trial < 5; ++trial) {
      Hypothesis rival;
      if (trial == 0 && best.strength > 0) {
        rival = {best.best, best.sign, best.level};
      } else if (trial == 1 && coarse.strength > strong && coarse.sign == best.sign &&
                 !is_close(coarse.best, winner.motion, coarse.level + 1)) {
        rival = {coarse.best, coarse.sign, coarse.level};
      } else if (trial == 2 && !is_close(near.nearest, best.best, near.level)) {
        rival = {near.nearest, near.sign, near.level};
      } else if (trial == 3 && may_straddle(winner)) {
        rival = {Motion::turn(0, {0, 0}, shift_of(winner.motion)), winner.sign, fine_level(), true};
      } else if (trial == 4 && needs_trial_at_rest(winner)) {
        rival = {{}, 1, fine_level()};
      } else {
        continue;
      }
      rival.likenesses =
          at_rest_ + (winner.likenesses == at_rest_ + all_cells_ ? 2 : 1) * all_cells_;
      refine(rival);
      if (beats(rival, winner, trial == 4)) winner = rival;
    }

    const Exposure& exposure = fit_.pyramids.exposures[item_];
    if (winner.significance < significant && exposure.has_only_still_spikes) {
      return {{}, significant};  // Then they are the scene.
    }
    // What is left of no motion is rounding.
    const Motion motion = reach(winner.motion) < 1e-4 ? Motion{} : winner.motion;
    const bool is_plain = reach(motion) < 2 || (best.is_unique && best.strength > strong);
    return {motion, winner.significance, 0,
            is_plain && winner.sign > 0 && winner.significance > 3 * significant &&
                winner.agreement > 0.7F};
  }

 private:
  static constexpr int most_compared = 3;  // Levels on which hypotheses meet.
  static constexpr float strong = 20;      // A lead that chance does not reach.

  struct Hypothesis {
    Motion motion;
    float sign = 1;
    int top = 0;                  // The level at which it starts.
    bool shifts_first = false;    // Whether it finds its shift before the other parameters.
    float* likenesses = nullptr;  // Of the cells.
    float significance = 0;
    float agreement = 0;  // The share of the finest cells that match well.
    float log_miss = 0;   // And their mean.
  };

  [[nodiscard]] const Lead& lead(int survey) const {
    return fit_.leads[survey * fit_.pyramids.items + item_];
  }
  [[nodiscard]] TILEWISE_APART double reach(const Motion& motion) const {
    return motion.distance({}, size_);
  }
  [[nodiscard]] TILEWISE_APART bool is_close(const Motion& a, const Motion& b, int level) const {
    return a.distance(b, size_) < (1 << level);
  }

  [[nodiscard]] Xy<double> shift_of(const Motion& motion) const {
    return motion.at(centre_of(size_)) - centre_of(size_);
  }
  [[nodiscard]] int fine_level() const { return min(1, fit_.pyramids.levels - 1); }
  [[nodiscard]] int compared_levels() const {
    return min(int{most_compared}, fit_.pyramids.levels);
  }

  [[nodiscard]] Lead strongest_lead(int surveys) const {
    Lead best;
    TILEWISE_ROLLED
    for (int i = 0; i < surveys; ++i) {
      if (lead(i).strength > best.strength) best = lead(i);
    }
    return best;
  }

  // A lattice may be too fine for the survey that looks strongest.
  [[nodiscard]] Lead nearest_lead(Lead near) const {
    TILEWISE_ROLLED
    for (int i = 0; i < fit_.surveys; ++i) {
      const Lead& own = lead(i);
      if (own.strength > strong && own.level < near.level && own.sign >= near.sign &&
          !is_close(own.nearest, near.nearest, near.level) &&
          reach(own.nearest) < reach(near.nearest)) {
        near = own;
      }
    }
    return near;
  }

  // A slight turn or stretch can be a compromise between two parts that move a little apart.
  [[nodiscard]] bool may_straddle(const Hypothesis& own) const {
    const double bend = own.motion.distance(Motion::turn(0, {0, 0}, shift_of(own.motion)), size_);
    return own.significance > 3 * significant && bend > 0.2 && bend < 6;
  }

  static float miss_of(float likeness) { return 1.004F - likeness * likeness; }

  // Whether a cell plainly follows one motion and not another.
  static bool favours(float likeness, float other) {
    return likeness > 0.7F && 1.01F - other > 3 * (1.01F - likeness);
  }

  // The shares of a level's cells that favour the first likenesses, and the second.
  [[nodiscard]] TILEWISE_APART Xy<double> shares(int level, const float* first,
                                                 const float* second) const {
    const int start = fit_.cells_before(level);
    const int cells = fit_.grid(level).cells();
    Xy<float> votes{};
    TILEWISE_ROLLED
    for (int i = start + team_.rank; i < start + cells; i += Team::size) {
      if (isnan(first[i] + second[i])) continue;
      if (favours(first[i], second[i])) votes.x += worths_[i];
      if (favours(second[i], first[i])) votes.y += worths_[i];
    }
    return Xy<double>{team_.sum(votes.x), team_.sum(votes.y)} * (1.0 / max(cells, 1));
  }

  [[nodiscard]] bool needs_trial_at_rest(const Hypothesis& winner) const {
    if (winner.significance < 3 * significant) return true;
    const Xy<double> votes = shares(0, winner.likenesses, at_rest_);
    return votes.y > 0.002 || (votes.x < 0.3 && reach(winner.motion) > 2);
  }

  [[nodiscard]] bool beats(const Hypothesis& rival, const Hypothesis& winner, bool is_still) const {
    if (min(rival.significance, winner.significance) < significant) {
      return rival.significance > winner.significance;
    }
    if (rival.shifts_first) return rival.log_miss < winner.log_miss - 0.1F;
    const bool is_nearer = is_still || reach(rival.motion) < reach(winner.motion);
    return is_nearer == prefers(is_nearer ? rival : winner, is_nearer ? winner : rival);
  }

  // `near` started nearer to no motion than `far`.
  [[nodiscard]] bool prefers(const Hypothesis& near, const Hypothesis& far) const {
    bool has_own_area = false;
    TILEWISE_ROLLED
    for (int level = 0; level < compared_levels(); ++level) {
      // What a fine lattice leaves on a coarser level is aliasing.
      if (variances_[level] < 0.003F * max(variances_[0], variances_[1])) continue;
      const Xy<double> votes = shares(level, far.likenesses, near.likenesses);
      // What stands still may be the sensor's, so the smaller part wins if it moves.
      if (votes.x > max(0.7 * votes.y, level < 2 ? 0.035 : 0.2)) return false;
      if (level == 0) has_own_area = votes.y > max(votes.x / 2, 0.005);
    }
    return has_own_area || near.significance >=
                               (is_close(near.motion, far.motion, 1) ? 1 : 0.9F) * far.significance;
  }

  // Calls `add(tally, weight)` for a cell and those around it.
  template <class Add>
  void pool(const CellGrid& grid, int cell, const Add& add) const {
    const Xy<int> own{cell % grid.count.x, cell / grid.count.x};
    TILEWISE_ROLLED
    for (int y = max(own.y - 1, 0); y <= min(own.y + 1, grid.count.y - 1); ++y) {
      TILEWISE_ROLLED
      for (int x = max(own.x - 1, 0); x <= min(own.x + 1, grid.count.x - 1); ++x) {
        add(matches_[y * grid.count.x + x].tally,
            (y == own.y ? 1 : 0.25F) * (x == own.x ? 1 : 0.25F));
      }
    }
  }

  // Fills `matches_`, and copies their likenesses, with NaN for cells that have no pixels.
  TILEWISE_APART void measure(int level, const Motion& motion, float sign,
                              float* likenesses) const {
    const CellGrid grid = fit_.grid(level);
    const CellReader<Team::size == 1 ? cell_side : 1> reader(
        fit_.pyramids.image(item_, level), fit_.pyramids.reference(item_, level),
        motion.scaled(1.0 / (1 << level)), grid.border, fit_.pyramids.exposures[item_].own_share);
    team_.sync();
    TILEWISE_ROLLED
    for (int i = team_.rank; i < grid.cells(); i += Team::size) {
      matches_[i].tally = reader.tally(grid.corner(i));
    }
    team_.sync();
    TILEWISE_ROLLED
    for (int i = team_.rank; i < grid.cells(); i += Team::size) {
      float pixels = least_variance;
      Xy<float> squares{};
      float products = 0;
      pool(grid, i, [&](const Tally& tally, float weight) {
        pixels += weight * tally.pixels;
        squares = squares + Xy<float>{tally.aa, tally.bb} * weight;
        products += weight * tally.ab;
      });
      CellMatch& match = matches_[i];
      match.variance = squares * (1 / pixels) + Xy<float>{least_variance, least_variance};
      match.likeness = min(
          max(sign * products / pixels / sqrt(match.variance.x * match.variance.y), 0.0F), 1.0F);
      likenesses[i] = match.tally.pixels > 0 ? match.likeness : missing();
    }
    team_.sync();
  }

  // An edge, such as a field stop's, says less than a texture does. So a cell's vote is worth as
  // much as its gradients vary in direction.
  TILEWISE_APART void measure_at_rest(int level) {
    if ((measured_at_rest_ >> level & 1) != 0) return;
    measured_at_rest_ |= 1 << level;
    const int start = fit_.cells_before(level);
    const CellGrid grid = fit_.grid(level);
    measure(level, {}, 1, at_rest_ + start);
    Mean variance;
    TILEWISE_ROLLED
    for (int i = team_.rank; i < grid.cells(); i += Team::size) {
      Xy<float> squares{};
      float twist = 0;
      pool(grid, i, [&](const Tally& tally, float weight) {
        squares = squares + tally.gg * weight;
        twist += tally.gx_gy * weight;
      });
      const float scale = 2 / (squares.x + squares.y + least_variance);
      const float evenness = squares.x * scale * squares.y * scale - twist * scale * twist * scale;
      worths_[start + i] = max(evenness * evenness, 0.15F);
      variance.add(matches_[i].variance.y);
    }
    if (level < most_compared) variances_[level] = static_cast<float>(variance.of(team_));
  }

  // Calls `body(match, cell)` for this thread's cells that have pixels, but for those that plainly
  // stand still while the hypothesis moves.
  template <class Body>
  void for_each_match(int level, const Body& body) const {
    const float* const at_rest = at_rest_ + fit_.cells_before(level);
    const int cells = fit_.grid(level).cells();
    TILEWISE_ROLLED
    for (int i = team_.rank; i < cells; i += Team::size) {
      const CellMatch& match = matches_[i];
      const bool is_still = at_rest[i] > 0.8F && miss_of(match.likeness) > 2 * miss_of(at_rest[i]);
      if (match.tally.pixels > 0 && !is_still) body(match, i);
    }
  }

  template <int count>
  [[nodiscard]] Equations equations(int level, float sign) const {
    Mean log_miss;
    for_each_match(level, [&](const CellMatch& match, int) {
      const float square = match.likeness * match.likeness;
      log_miss.add(log(miss_of(match.likeness)), square * square * match.tally.pixels);
    });
    const auto usual = static_cast<float>(exp(log_miss.of(team_)));
    // Aliasing makes a coarse level less exact than it looks.
    const float doubt = level > 0 ? usual + 0.02F : usual;

    const CellGrid grid = fit_.grid(level);
    const auto scale = static_cast<float>(1 << level);
    float matrix[count][count] = {};
    float pull[count] = {};
    for_each_match(level, [&](const CellMatch& match, int cell) {
      const Tally& tally = match.tally;
      const float miss = miss_of(match.likeness);
      const float excess = miss / (4 * usual);
      const float weight = match.likeness / ((miss + doubt) * (1 + excess * excess) * scale);
      const Xy<float> residual = (tally.ga * (sign / sqrt(match.variance.x * match.variance.y)) -
                                  tally.gb * (match.likeness / match.variance.y)) *
                                 weight;
      // A central difference finds nine tenths of a band's slope.
      const float stiffness = weight * match.likeness / (0.9F * scale * match.variance.y);
      Xy<float> place{};
      if constexpr (count > 2) {
        const Xy<int> middle =
            (grid.corner(cell) * 2 + Xy<int>{cell_side, cell_side}) * (1 << level) - size_;
        place = Xy<float>{static_cast<float>(middle.x), static_cast<float>(middle.y)} *
                static_cast<float>(0.5 / radius());
      }
      for (int i = 0; i < count; ++i) {
        const Xy<float> own = Equations::effect(i, place);
        pull[i] += own.x * residual.x + own.y * residual.y;
        for (int j = 0; j <= i; ++j) {
          const Xy<float> other = Equations::effect(j, place);
          matrix[i][j] += stiffness * (own.x * (tally.gg.x * other.x + tally.gx_gy * other.y) +
                                       own.y * (tally.gx_gy * other.x + tally.gg.y * other.y));
        }
      }
    });
    Equations all;
    for (int i = 0; i < count; ++i) {
      all.pull[i] = team_.sum(pull[i]);
      for (int j = 0; j <= i; ++j) all.matrix[i][j] = team_.sum(matrix[i][j]);
    }
    return all;
  }

  [[nodiscard]] double radius() const { return max(size_.x, size_.y) / 2.0; }

  // Fisher's z of the correlation, for the number of independent pixels. That follows from the
  // reference's roughness, and from how much of the area holds the contrast.
  [[nodiscard]] float significance(int level, float sign) const {
    Mean log_image;
    Mean log_reference;
    for_each_match(level, [&](const CellMatch& match, int) {
      log_image.add(log(match.variance.x));
      log_reference.add(log(match.variance.y));
    });
    const Xy<float> floors{ample_variance * static_cast<float>(exp(log_image.of(team_))),
                           ample_variance * static_cast<float>(exp(log_reference.of(team_)))};
    // The second suits a small object on a wide and noisy ground.
    const float by_area = significance(level, sign, floors);
    return by_area > 3 * significant ? by_area
                                     : max(by_area, significance(level, sign, floors * 32));
  }

  [[nodiscard]] TILEWISE_APART float significance(int level, float sign,
                                                  const Xy<float>& floors) const {
    enum { pixels, aa, bb, ab, overlap, gxx, gyy, gxy, terms };
    double sums[terms] = {};
    for_each_match(level, [&](const CellMatch& match, int) {
      const Tally& tally = match.tally;
      const Xy<float> gain{1 / (match.variance.x + floors.x), 1 / (match.variance.y + floors.y)};
      const float own[] = {tally.pixels,
                           tally.aa * gain.x,
                           tally.bb * gain.y,
                           sign * tally.ab * sqrt(gain.x * gain.y),
                           tally.aa * gain.x * tally.bb * gain.y / tally.pixels,
                           tally.gg.x * gain.y,
                           tally.gg.y * gain.y,
                           tally.gx_gy * gain.y};
      for (int i = 0; i < terms; ++i) sums[i] += own[i];
    });
    for (double& sum : sums) sum = team_.sum(sum);
    if (!(sums[ab] > 0 && min(sums[aa], sums[bb]) > 1e-2)) return 0;
    const double area =
        min(sums[pixels], sums[aa] * sums[bb] / sums[overlap]) * fit_.grid(level).own_share();
    const double likeness = min(sums[ab] / sqrt(sums[aa] * sums[bb]), 0.999);
    const double count = independent_pixels(area, Xy<double>{sums[gxx], sums[gyy]} * (1 / sums[bb]),
                                            sums[gxy] / sums[bb]);
    return static_cast<float>(fisher(likeness) * sqrt(max(count - 3 - parameters_at(level), 0.0)));
  }

  // Few cells cannot hold many parameters.
  [[nodiscard]] int parameters_at(int level) const {
    const int wanted = fit_.model == models::translation ? 2 : fit_.model == models::rigid ? 3 : 6;
    const int cells = fit_.grid(level).cells();
    return level == 0 ? wanted : min(wanted, cells < 9 ? 2 : cells < 25 ? 3 : 6);
  }

  [[nodiscard]] Motion corrected(const Motion& motion, const double* change) const {
    const Xy<double> centre = centre_of(size_);
    Motion undo = Motion::turn(-change[2] / radius(), centre, {0, 0});
    undo.by_x = undo.by_x - Xy<double>{change[3] + change[4], change[5]} * (1 / radius());
    undo.by_y = undo.by_y - Xy<double>{change[5], change[3] - change[4]} * (1 / radius());
    undo.offset = centre - undo.linear(centre) - Xy<double>{change[0], change[1]};
    return motion.after(undo);
  }

  // What coarser levels know holds finer and noisier ones in place. Returns this level's part.
  Equations descend(Hypothesis& own, int level, int count, const Equations& known) const {
    constexpr int most_steps = 10;
    const double scale = 1 << level;
    double moved[Equations::most] = {};
    TILEWISE_ROLLED
    for (int steps = 1;; ++steps) {
      measure(level, own.motion, own.sign, own.likenesses + fit_.cells_before(level));
      const Equations found = count == 2   ? equations<2>(level, own.sign)
                              : count == 3 ? equations<3>(level, own.sign)
                                           : equations<6>(level, own.sign);
      Equations both = found;
      for (int i = 0; i < count; ++i) {
        for (int j = 0; j < count; ++j) {
          both.matrix[i][j] += known.matrix[i][j];
          both.pull[i] -= known.matrix[max(i, j)][min(i, j)] * moved[j];
        }
      }
      both.solve(count);
      double longest = 0;
      for (int i = 0; i < count; ++i) longest = max(longest, fabs(both.pull[i]));
      if (!isfinite(longest)) return {};
      for (int i = 0; i < count; ++i) {
        both.pull[i] *= scale / max(longest, scale);
        moved[i] += both.pull[i];
      }
      own.motion = corrected(own.motion, both.pull);
      if (steps == most_steps || longest < (level == 0 ? 0.004 : 0.02 * scale)) return found;
    }
  }

  void refine(Hypothesis& own) {
    Equations known;
    // Level -1 is the finest again, with all parameters.
    TILEWISE_ROLLED
    for (int stage = own.top; stage >= (own.shifts_first ? -1 : 0); --stage) {
      const int level = max(stage, 0);
      if (fit_.grid(level).cells() == 0) continue;
      measure_at_rest(level);
      const bool only_shifts = own.shifts_first && stage >= 0;
      const Equations found = descend(own, level, only_shifts ? 2 : parameters_at(level), known);
      if (only_shifts) continue;
      // It counts twice, since noise makes the next level's slopes look steeper than they are.
      for (int i = 0; i < Equations::most; ++i) {
        for (int j = 0; j <= i; ++j) known.matrix[i][j] += 2 * found.matrix[i][j];
      }
      own.significance = max(own.significance, significance(level, own.sign));
      if (level > 0 && level < own.top && own.significance < significant / 2) return;
    }
    TILEWISE_ROLLED
    for (int level = own.top + 1; level < compared_levels(); ++level) {
      measure_at_rest(level);
      measure(level, own.motion, own.sign, own.likenesses + fit_.cells_before(level));
      own.significance = max(own.significance, significance(level, own.sign));
    }
    Mean agreement;
    Mean log_miss;
    TILEWISE_ROLLED
    for (int i = team_.rank; i < fit_.grid(0).cells(); i += Team::size) {
      if (isnan(own.likenesses[i])) continue;
      agreement.add(own.likenesses[i] > 0.7F ? 1 : 0);
      log_miss.add(log(miss_of(own.likenesses[i])));
    }
    own.agreement = static_cast<float>(agreement.of(team_));
    own.log_miss = static_cast<float>(log_miss.of(team_));
    const Xy<double> shift = shift_of(own.motion);
    if (fabs(shift.x) > fit_.search.x + 0.5 || fabs(shift.y) > fit_.search.y + 0.5) {
      own.significance = 0;
    }
  }

  const Fit& fit_;
  const Team& team_;
  Long item_;
  Xy<int> size_;
  int all_cells_;
  CellMatch* matches_;
  float* at_rest_;  // The likenesses without motion. Those of two hypotheses follow.
  float* worths_;   // Of each cell's vote.
  float variances_[most_compared] = {};  // Of the reference.
  int measured_at_rest_ = 0;             // A bit a level.
};

template <class Real, class Team>
void apply(const Fit& fit, const Team& team, Long item) {
  Ruling& kept = fit.rulings[item];
  if (kept.is_settled) return;
  const Ruling found = Fitter<Team>(fit, team, item).ruling();
  team.sync();
  if (team.rank != 0) return;
  if (found.is_settled || (fit.is_last && found.significance > kept.significance)) kept = found;
}

}  // namespace tilewise::portable
