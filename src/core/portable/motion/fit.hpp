// Fits an item's motion, with one team.
//
// Each start is a hypothesis: the surveys' best peak, a peak that is nearer to no motion, and no
// motion itself. Gauss-Newton steps refine it down the pyramid. Of two hypotheses, the one wins
// that alone explains more of the area, and where nothing tells them apart, the nearer one.
//
// A glance does so with few cells, and counts only if it leaves no doubt. It then takes as many
// more as the noise calls for.
#pragma once

#include "core/portable/motion/evidence.hpp"
#include "core/portable/motion/survey.hpp"

namespace tilewise::portable {

struct Fit {
  Pyramids pyramids;
  int model = models::translation;
  Xy<double> search{};
  const Lead* leads = nullptr;  // Of each survey, one an item.
  int surveys = 0;
  int coarse_surveys = 0;  // They come first, and only they try turns.
  bool is_glance = false;
  Rulings rulings;
  CellRoom room;
};

// With room for so many parameters, which is 2 or 6.
template <int parameters>
struct FitOf : Fit {};

template <int parameters, class Team>
class Fitter {
 public:
  Fitter(const Fit& fit, const Team& team, Long item)
      : fit_(fit),
        item_(item),
        size_(fit.pyramids.size),
        cells_(fit.pyramids, fit.room, team, item,
               fit.is_glance ? int{glance_along} : int{CellRoom::most_along}) {}

  [[nodiscard]] Ruling ruling() {
    const Lead& coarse = strongest_lead(fit_.coarse_surveys);
    const Lead& best = strongest_lead(fit_.surveys);
    const bool has_clear_lead = best.is_unique && best.strength > strong;
    if (fit_.is_glance && !has_clear_lead && !is_close(best.nearest, {}, best.level + 1)) return {};
    const int last_trial = 3 + fit_.surveys;
    Hypothesis winner;
    Motion tried = best.best;
    // One loop, so that a kernel holds the code of a refinement once.
    TILEWISE_ROLLED
    for (int trial = 0; trial <= last_trial; ++trial) {
      Hypothesis rival;
      if (trial == 0 && best.strength > 0) {
        rival = {best.best, best.sign, best.level};
      } else if (trial == 1 && coarse.strength > strong && coarse.sign == best.sign &&
                 !is_close(coarse.best, winner.motion, coarse.level + 1)) {
        rival = {coarse.best, coarse.sign, coarse.level};
      } else if (trial >= 2 && trial < 2 + fit_.surveys) {
        // The survey that looks strongest may miss a lattice, or see only a part of the image.
        const Lead& own = lead(fit_.surveys + 1 - trial);
        if (&own != &best && (own.strength <= strong || own.sign < best.sign)) continue;
        if (!may_beat(own, winner) || is_close(own.nearest, tried, 0)) continue;
        rival = {tried = own.nearest, own.sign, max(own.level, safe_level())};
      } else if (trial == last_trial - 1 && may_straddle(winner)) {
        rival = {Motion::turn(0, {0, 0}, shift_of(winner.motion)), winner.sign, fine_level(), true};
      } else if (trial == last_trial && needs_trial_at_rest(winner)) {
        rival = {{}, 1, safe_level()};
      } else {
        continue;
      }
      rival.likenesses = cells_.likenesses_beside(winner.likenesses);
      refine(rival, true);
      judge(rival);
      if (beats(rival, winner, trial == last_trial)) winner = rival;
      if (fit_.is_glance && !is_clear(winner)) return {};
    }

    const bool is_settled =
        is_clear(winner) && (reach(winner.motion) < 2 ? is_all_still(winner) : has_clear_lead);
    if (fit_.is_glance && is_settled) polish(winner);
    if (winner.significance < significant && fit_.pyramids.exposures[item_].has_only_still_spikes) {
      return {{}, significant};  // Then they are the scene.
    }
    return ruling_of(winner, is_settled);
  }

  // From the motion of an item that is placed.
  [[nodiscard]] Ruling refined(const Ruling& earlier) {
    Hypothesis own{earlier.motion,      1, safe_level(), false, cells_.likenesses_beside(nullptr),
                   earlier.significance};
    refine(own, false);
    return ruling_of(own, true);
  }

 private:
  using Cells = Evidence<parameters, Team>;
  static constexpr int glance_along = 16;
  static constexpr float strong = 20;  // A lead that chance does not reach.

  struct Hypothesis {
    Motion motion;
    float sign = 1;
    int top = 0;                  // The level at which it starts.
    bool shifts_first = false;    // Whether it finds its shift before the other parameters.
    float* likenesses = nullptr;  // Of the cells.
    float significance = 0;
    bool is_dropped = false;  // Before it reached the finest level.
    typename Cells::Summary finest{};
  };

  [[nodiscard]] Ruling ruling_of(const Hypothesis& own, bool is_settled) const {
    // What is left of no motion is rounding.
    return {.motion = reach(own.motion) < 1e-4 ? Motion{} : own.motion,
            .significance = own.significance,
            .is_placed = own.sign > 0 && own.significance > 2 * significant,
            .is_settled = is_settled};
  }

  [[nodiscard]] const Lead& lead(int survey) const {
    return fit_.leads[survey * fit_.pyramids.items + item_];
  }
  [[nodiscard]] double reach(const Motion& motion) const { return motion.distance({}, size_); }
  [[nodiscard]] bool is_close(const Motion& a, const Motion& b, int level) const {
    return a.distance(b, size_) < (1 << level);
  }

  [[nodiscard]] Xy<double> shift_of(const Motion& motion) const {
    return motion.at(centre_of(size_)) - centre_of(size_);
  }
  [[nodiscard]] int fine_level() const { return min(1, fit_.pyramids.levels - 1); }
  [[nodiscard]] int compared_levels() const {
    return min(int{Cells::most_compared}, fit_.pyramids.levels);
  }

  [[nodiscard]] const Lead& strongest_lead(int surveys) const {
    int best = 0;
    TILEWISE_ROLLED
    for (int i = 1; i < surveys; ++i) {
      if (lead(i).strength > lead(best).strength) best = i;
    }
    return lead(best);
  }

  [[nodiscard]] bool may_beat(const Lead& own, const Hypothesis& winner) const {
    if (is_clear(winner) && reach(own.nearest) >= reach(winner.motion)) return false;
    // If only some cells match, and those very well, a coarse peak may blend two motions.
    const bool fits_a_part = !is_clear(winner) && winner.finest.log_miss < -1;
    return !is_close(own.nearest, winner.motion, fits_a_part ? 0 : own.level + 1);
  }

  // For a start near the answer. What a fine lattice leaves beyond the finest level is aliasing.
  [[nodiscard]] int safe_level() {
    cells_.enter(0);
    cells_.enter(fine_level());
    return cells_.variance(fine_level()) < 0.1F * cells_.variance(0) ? 0 : fine_level();
  }

  [[nodiscard]] static bool is_clear(const Hypothesis& own) {
    return own.sign > 0 && own.significance > 3 * significant && own.finest.agreement > 0.7F;
  }

  // A glance has not searched apart from what stands still, so a small part might yet move.
  [[nodiscard]] bool is_all_still(const Hypothesis& own) const {
    TILEWISE_ROLLED
    for (int level = 0; fit_.is_glance && level < compared_levels(); ++level) {
      if (cells_.summary(level, own.likenesses).agreement < 0.97F) return false;
    }
    return true;
  }

  // A slight turn or stretch can be a compromise between two parts that move a little apart.
  [[nodiscard]] bool may_straddle(const Hypothesis& own) const {
    if (parameters == 2) return false;
    const double bend = own.motion.distance(Motion::turn(0, {0, 0}, shift_of(own.motion)), size_);
    return own.significance > 3 * significant && bend > 0.2 && bend < 6;
  }

  [[nodiscard]] bool needs_trial_at_rest(const Hypothesis& winner) const {
    if (winner.significance < 3 * significant) return true;
    const Xy<float> votes = cells_.shares(0, winner.likenesses, cells_.at_rest());
    return votes.y > 0.002F || (votes.x < 0.3F && reach(winner.motion) > 2);
  }

  [[nodiscard]] bool beats(const Hypothesis& rival, const Hypothesis& winner, bool is_still) const {
    if (min(rival.significance, winner.significance) < significant) {
      return rival.significance > winner.significance;
    }
    if (rival.shifts_first) return rival.finest.log_miss < winner.finest.log_miss - 0.1F;
    const bool is_near = is_still || reach(rival.motion) < reach(winner.motion);
    return is_near == prefers(is_near ? rival : winner, is_near ? winner : rival);
  }

  // `near` started nearer to no motion than `far`.
  [[nodiscard]] bool prefers(const Hypothesis& near, const Hypothesis& far) const {
    // What stands still may be the sensor's, so a smaller part wins against it.
    const bool both_move = reach(near.motion) >= 1;
    const float handicap = both_move ? 1 : 0.7F;
    bool has_own_area = false;
    TILEWISE_ROLLED
    for (int level = 0; level < compared_levels(); ++level) {
      // What a fine lattice leaves on a coarser level is aliasing.
      if (cells_.variance(level) < 0.003F * max(cells_.variance(0), cells_.variance(1))) continue;
      const Xy<float> votes = cells_.shares(level, far.likenesses, near.likenesses);
      if (votes.x > max(handicap * votes.y, level < 2 ? 0.035F : 0.2F)) return false;
      if (level > 0) continue;
      if (both_move && votes.y > 0.1F) return true;  // Coarser cells would slight the rim.
      // Even a very small part wins if what stands still is far less, or a mere edge: that of a
      // narrow field stop.
      const bool is_edge = !both_move && votes.y < min(near.finest.agreement / 4, 0.02F);
      if (votes.y > 0.001F && votes.x > (is_edge ? 0.3F * votes.y : max(1.5F * votes.y, 0.005F)))
        return false;
      has_own_area = votes.y > max(votes.x / 2, 0.005F);
    }
    return has_own_area || near.significance >=
                               (is_close(near.motion, far.motion, 1) ? 1 : 0.9F) * far.significance;
  }

  // Few cells cannot hold many parameters.
  [[nodiscard]] int free_parameters(int level, int cells) const {
    const int wanted = fit_.model == models::rigid ? 3 : parameters;
    return level == 0 ? wanted : min(wanted, cells < 9 ? 2 : cells < 25 ? 3 : 6);
  }

  [[nodiscard]] Motion corrected(const Motion& motion, const float* change) const {
    const Xy<double> shift{change[0], change[1]};
    if constexpr (parameters == 2) {
      return {motion.by_x, motion.by_y, motion.offset - shift};
    } else {
      const Xy<double> centre = centre_of(size_);
      const double scale = 1 / cells_.radius();
      Motion undo = Motion::turn(-change[2] * scale, centre, {0, 0});
      undo.by_x = undo.by_x - Xy<double>{change[3] + change[4], change[5]} * scale;
      undo.by_y = undo.by_y - Xy<double>{change[5], change[3] - change[4]} * scale;
      undo.offset = centre - undo.linear(centre) - shift;
      return motion.after(undo);
    }
  }

  // What coarser levels know holds finer and noisier ones in place. Returns this level's part.
  Equations<parameters> descend(Hypothesis& own, int level, int free,
                                Equations<parameters>& known) const {
    constexpr int most_steps = 10;
    const auto scale = static_cast<float>(1 << level);
    float moved[parameters] = {};
    TILEWISE_ROLLED
    for (int steps = 1;; ++steps) {
      cells_.measure(own.motion, own.sign, own.likenesses);
      Equations<parameters> found = cells_.equations(own.sign);
      found.keep(free);
      Equations<parameters> both = found;
      TILEWISE_UNROLL
      for (int i = 0; i < parameters; ++i) {
        TILEWISE_UNROLL
        for (int j = 0; j < parameters; ++j) {
          if (j <= i) both.matrix(i, j) += known.matrix(i, j);
          both.pull(i) -= known.matrix(i, j) * moved[j];
        }
      }
      both.solve(free);
      float longest = 0;
      for (int i = 0; i < parameters; ++i) {
        if (!isfinite(both.pull(i))) return {};
        longest = max(longest, fabs(both.pull(i)));
      }
      const float share = scale / max(longest, scale);
      for (int i = 0; i < parameters; ++i) moved[i] += both.pull(i) *= share;
      own.motion = corrected(own.motion, both.terms);
      if (steps == most_steps || longest < (level == 0 ? 0.004F : 0.02F * scale)) return found;
    }
  }

  TILEWISE_APART void refine(Hypothesis& own, bool is_on_trial) {
    Equations<parameters> known;
    // Level -1 is the finest again, with all parameters.
    TILEWISE_ROLLED
    for (int stage = own.top; stage >= (own.shifts_first ? -1 : 0); --stage) {
      const int level = max(stage, 0);
      const int cells = cells_.enter(level);
      if (cells == 0) continue;
      const bool only_shifts = own.shifts_first && stage >= 0;
      const int free = only_shifts ? 2 : free_parameters(level, cells);
      Equations<parameters> found = descend(own, level, free, known);
      if (only_shifts) continue;
      // It counts twice, since noise makes the next level's slopes look steeper than they are.
      for (int i = 0; i < parameters; ++i) {
        for (int j = 0; j <= i; ++j) known.matrix(i, j) += 2 * found.matrix(i, j);
      }
      if (!is_on_trial) continue;
      own.significance = max(own.significance, cells_.significance(own.sign, free));
      own.is_dropped = level > 0 && level < own.top && own.significance < significant / 2;
      if (own.is_dropped) return;
    }
  }

  // Completes a refined hypothesis, so that it can be compared.
  void judge(Hypothesis& own) {
    if (own.is_dropped) return;
    TILEWISE_ROLLED
    for (int level = own.top + 1; level < compared_levels(); ++level) {
      const int free = free_parameters(level, cells_.enter(level));
      cells_.measure(own.motion, own.sign, own.likenesses);
      own.significance = max(own.significance, cells_.significance(own.sign, free));
    }
    own.finest = cells_.summary(0, own.likenesses);
    const Xy<double> shift = shift_of(own.motion);
    if (fabs(shift.x) > fit_.search.x + 0.5 || fabs(shift.y) > fit_.search.y + 0.5) {
      own.significance = 0;
    }
  }

  // Refines the winner of a glance with enough cells for a standard error of 0.001 pixel, or with
  // all. One cell's is about 3/4 of the root of the share of its variance that is noise.
  void polish(Hypothesis& own) {
    const float noise = exp(own.finest.log_miss) - miss_of(1);
    const float wanted = sqrt(max(noise, 0.0F) * (parameters == 2 ? 1 : 3)) * (0.75F / 0.001F);
    cells_.change_cells(
        min(max(static_cast<int>(wanted), int{glance_along}), int{CellRoom::most_along}),
        own.finest.has_still_cells);
    // Aliasing moves the coarser levels a little, so they help only where there is much noise.
    own.top = noise > 0.1F ? fine_level() : 0;
    own.shifts_first = false;
    refine(own, false);
  }

  const Fit& fit_;
  Long item_;
  Xy<int> size_;
  Cells cells_;
};

template <class Real, int parameters, class Team>
void apply(const FitOf<parameters>& fit, const Team& team, Long item) {
  Ruling& kept = fit.rulings[item];
  if (fit.is_glance ? kept.is_placed : kept.is_settled) return;
  Fitter<parameters, Team> fitter(fit, team, item);
  const Ruling found = kept.is_placed ? fitter.refined(kept) : fitter.ruling();
  team.sync();
  if (team.rank != 0) return;
  if (found.is_settled || (!fit.is_glance && found.significance > kept.significance)) kept = found;
}

}  // namespace tilewise::portable
