// Fits a motion to the windows of one pass of `align`, a team an item.
//
// The windows first vote for a start, which outliers cannot drag away. Least squares with Tukey's
// weights then refine it.
#pragma once

#include "core/portable/alignment.hpp"

namespace tilewise::portable {

// What one window says.
struct Vote {
  Xy<float> centre;
  Xy<float> miss;  // Where it was found, less where the motion so far expected it.
  float weight;    // 0 if it was not found.
};

struct Fit {
  Survey survey;
  Findings findings;
  int model = models::translation;
  Vote* votes = nullptr;   // Room for one a window.
  void* result = nullptr;  // The last pass writes the matrices that `align` returns.
};

template <class Real, class Team>
class Fitter {
 public:
  Fitter(const Team& team, const Fit& fit, Long item)
      : team_(team),
        fit_(fit),
        item_(item),
        count_(fit.survey.cells.rows * fit.survey.cells.cols),
        votes_(fit.votes + item * count_),
        expected_(fit.survey.motion(item)) {}

  void run() const {
    const double witnesses = cast_votes();
    Motion motion = most_supported();
    // The coarse pass has too few windows for six parameters.
    const int model = fit_.survey.is_first ? min(fit_.model, int{models::rigid}) : fit_.model;
    for (int round = 0; round < rounds; ++round) {
      improve(motion, model, is_finest() ? 6 * quartile_error(motion) : double{coarse_radius});
    }
    const bool is_accepted = fit_.result != nullptr && agree(motion, witnesses);
    if (team_.rank != 0) return;
    fit_.survey.motions[item_] = motion.scaled(1 / fit_.survey.scale);
    if (fit_.result == nullptr) return;
    const Xy<double> none = nowhere<double>();
    (is_accepted ? motion.inverse() : Motion{none, none, none})
        .store(static_cast<Real*>(fit_.result) + 6 * item_);
  }

 private:
  static constexpr int rounds = 8;

  static constexpr double coarse_radius = 2;  // Pixels.

  // Windows of noise alone stay under the first score. Beyond the second, the error of a window is
  // more the model's than the noise's.
  static constexpr float least_score = 0.25F;
  static constexpr float ample_score = 0.8F;

  static Xy<double> wide(const Xy<float>& p) { return {p.x, p.y}; }
  static Xy<float> narrow(const Xy<double>& p) {
    return {static_cast<float>(p.x), static_cast<float>(p.y)};
  }

  // Only such a pass is precise enough to tell close motions apart.
  [[nodiscard]] bool is_finest() const { return fit_.survey.scale == 1 && !fit_.survey.is_first; }

  [[nodiscard]] Xy<double> found_at(const Vote& vote) const {
    return expected_.at(wide(vote.centre)) + wide(vote.miss);
  }
  [[nodiscard]] double squared_error(const Vote& vote, const Motion& motion) const {
    return (found_at(vote) - motion.at(wide(vote.centre))).squared();
  }

  // Returns how many windows resemble the image somewhere, on the rim of their search or not.
  [[nodiscard]] double cast_votes() const {
    const Survey& survey = fit_.survey;
    double witnesses = 0;
    for (int i = team_.rank; i < count_; i += Team::size) {
      const Long window = item_ * count_ + i;
      const Xy<double> centre = survey.centre(i / survey.cells.cols, i % survey.cells.cols);
      const auto score = static_cast<float>(fit_.findings.score<Real>(window));
      Vote vote{narrow(centre), {0, 0}, 0};
      if (score > least_score) ++witnesses;
      if (score > least_score && fit_.findings.status(window) == statuses::ok) {
        const Xy<Real> shift = fit_.findings.shift<Real>(window);
        vote.miss = narrow(Survey::target(expected_, centre) +
                           expected_.linear({shift.x, shift.y}) - expected_.at(centre));
        const float capped = score < ample_score ? score : float{ample_score};
        vote.weight = capped * capped / (1 - capped * capped);  // Signal over noise.
      }
      votes_[i] = vote;
    }
    team_.sync();
    return team_.sum(witnesses);
  }

  // Each window proposes its own miss, and in the first pass also each of a few turns about itself.
  [[nodiscard]] Motion most_supported() const {
    constexpr float turn_step = 0.035F;  // 2°
    const bool turns = fit_.survey.is_first && fit_.model != models::translation;
    const int most_steps = turns ? 5 : 0;
    const float reach = is_finest() ? 0.4F : 1.5F;  // Of a window's support, in pixels.
    // How far a turn moves a point, for each pixel along x and y. Small turns come first.
    const auto turn_of = [&](Long proposal) {
      const int index = static_cast<int>(proposal) / count_;
      const int steps = index % 2 == 0 ? -index / 2 : (index + 1) / 2;
      const float sine = turn_step * static_cast<float>(steps);
      return Xy<float>{sqrt(1 - sine * sine) - 1, sine};
    };
    const auto unturned = [](const Vote& vote, const Xy<float>& turn) {
      return vote.miss - (turn * vote.centre.x + Xy<float>{-turn.y, turn.x} * vote.centre.y);
    };

    Candidate<float> best{0, -1};
    for (int proposal = team_.rank; proposal < (2 * most_steps + 1) * count_;
         proposal += Team::size) {
      if (votes_[proposal % count_].weight == 0) continue;
      const Xy<float> turn = turn_of(proposal);
      const Xy<float> miss = unturned(votes_[proposal % count_], turn);
      float support = 0;
      for (int i = 0; i < count_; ++i) {
        const float closeness = reach * reach - (unturned(votes_[i], turn) - miss).squared();
        support += votes_[i].weight * max(closeness, 0.0F);
      }
      if (support > best.merit) best = {support, proposal};
    }
    const Long winner = team_.best(best).index;
    if (winner < 0) return expected_;
    const Xy<float> turn = turn_of(winner);
    return {expected_.by_x + wide(turn), expected_.by_y + wide({-turn.y, turn.x}),
            expected_.offset + wide(unturned(votes_[winner % count_], turn))};
  }

  [[nodiscard]] double count_within(double distance, const Motion& motion) const {
    double windows = 0;
    for (int i = team_.rank; i < count_; i += Team::size) {
      if (votes_[i].weight > 0 && squared_error(votes_[i], motion) < distance * distance) ++windows;
    }
    return team_.sum(windows);
  }

  // The error that a quarter of the windows within 2 pixels stay under, by bisection. The median
  // would be that of the windows which straddle two motions.
  [[nodiscard]] double quartile_error(const Motion& motion) const {
    const double quarter = count_within(2, motion) / 4;
    double low = 0.02;
    double high = 0.7;
    for (int step = 0; step < 4; ++step) {
      const double middle = sqrt(low * high);
      (count_within(middle, motion) > quarter ? high : low) = middle;
    }
    return high;
  }

  // One round of weighted least squares. Windows that miss by more than `radius` have no weight.
  void improve(Motion& motion, int model, double radius) const {
    const auto weighted_sum = [&](const auto& term) {
      Xy<double> sum{0, 0};
      for (int i = team_.rank; i < count_; i += Team::size) {
        const Vote& vote = votes_[i];
        const double closeness = max(1 - squared_error(vote, motion) / (radius * radius), 0.0);
        sum = sum + term(wide(vote.centre), found_at(vote)) * (vote.weight * closeness * closeness);
      }
      return Xy<double>{team_.sum(sum.x), team_.sum(sum.y)};
    };
    using P = Xy<double>;
    const double weight = weighted_sum([](P, P) { return P{1, 0}; }).x;
    if (!(weight > 0)) return;
    const auto mean = [&](const auto& term) { return weighted_sum(term) * (1 / weight); };
    const P from = mean([](P p, P) { return p; });
    const P to = mean([](P, P q) { return q; });

    Motion better;
    if (model != models::translation) {
      // The motion so far counts as a spread of one pixel. That settles what the windows leave
      // open, as when they lie in one line.
      const P with_x = mean([&](P p, P q) { return (q - to) * (p.x - from.x); }) + motion.by_x;
      const P with_y = mean([&](P p, P q) { return (q - to) * (p.y - from.y); }) + motion.by_y;
      if (model == models::rigid) {
        const P turn{with_x.x + with_y.y, with_x.y - with_y.x};
        better.by_x = turn * (1 / sqrt(turn.squared()));
        better.by_y = {-better.by_x.y, better.by_x.x};
      } else {
        const Motion spread{mean([&](P p, P) { return (p - from) * (p.x - from.x); }) + P{1, 0},
                            mean([&](P p, P) { return (p - from) * (p.y - from.y); }) + P{0, 1}};
        const Motion covariance{with_x, with_y};
        better = {covariance.linear(spread.inverse().by_x),
                  covariance.linear(spread.inverse().by_y)};
      }
    }
    better.offset = to - better.linear(from);
    motion = better;
  }

  // Either many windows are near the motion, or the few that there are all but meet it. Unrelated
  // images bring up to a quarter of their windows near it by chance, and small ones up to 8 more.
  [[nodiscard]] bool agree(const Motion& motion, double witnesses) const {
    const double fewest = fit_.model == models::translation ? 4 : 5;
    return count_within(1, motion) >= witnesses / 4 + 8 ||
           count_within(0.3, motion) >= max(0.8 * witnesses, fewest);
  }

  const Team& team_;
  const Fit& fit_;
  Long item_;
  int count_;
  Vote* votes_;
  Motion expected_;
};

template <class Real, class Team>
void fit_motion(const Team& team, const Fit& fit, Long item) {
  Fitter<Real, Team>(team, fit, item).run();
}

}  // namespace tilewise::portable
