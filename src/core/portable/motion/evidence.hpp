// What the cells of one item say about a motion: how well each matches, how the motion should
// change, and how far beyond chance the match lies.
#pragma once

#include "core/portable/motion/tally.hpp"

namespace tilewise::portable {

// The normal equations for a change of motion. Its parameters are a shift, a turn, and the rest of
// an affine map, each scaled to move the rim by a pixel.
template <int count>
struct Equations {
  float terms[count * (count + 3) / 2] = {};

  // The matrix is symmetric, and only its lower triangle is held.
  float& matrix(int i, int j) {
    return terms[count + larger(i, j) * (larger(i, j) + 1) / 2 + smaller(i, j)];
  }
  float& pull(int i) { return terms[i]; }

  // How a parameter moves the point p.
  static Xy<float> effect(int parameter, const Xy<float>& p) {
    const Xy<float> all[] = {{1, 0}, {0, 1}, {-p.y, p.x}, {p.x, p.y}, {p.x, -p.y}, {p.y, p.x}};
    return all[parameter];
  }

  // Leaves all but the first `free` parameters out.
  void keep(int free) {
    TILEWISE_UNROLL
    for (int i = 2; i < count; ++i) {
      if (i < free) continue;
      pull(i) = 0;
      for (int j = 0; j <= i; ++j) matrix(i, j) = 0;
    }
  }

  // Leaves the solution in `pull`. What the images leave open, as along stripes, stays as it is.
  void solve(int free) {
    keep(free);
    float trace = 0;
    for (int i = 0; i < count; ++i) trace += matrix(i, i);
    const float damping = 1e-3F * trace / static_cast<float>(free) + 1e-12F;
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      matrix(k, k) = 1 / (matrix(k, k) + damping);
      TILEWISE_UNROLL
      for (int i = k + 1; i < count; ++i) {
        const float factor = matrix(i, k) * matrix(k, k);
        for (int j = k + 1; j <= i; ++j) matrix(i, j) -= factor * matrix(j, k);
        pull(i) -= factor * pull(k);
      }
    }
    TILEWISE_UNROLL
    for (int k = count - 1; k >= 0; --k) {
      for (int i = k + 1; i < count; ++i) pull(k) -= matrix(i, k) * pull(i);
      pull(k) *= matrix(k, k);
    }
  }
};

// Room for the cells of a batch: of each item the matches of one level, and four numbers for the
// cells of every level.
struct CellRoom {
  static constexpr int most_along = 64;  // See CellGrid.
  static constexpr int most_levels = 24;
  static constexpr int numbers_a_cell = 4;

  int most_cells = 0;  // Of a level.
  int all_cells = 0;
  int starts[most_levels] = {};  // Of each level's.
  CellMatch* matches = nullptr;
  float* numbers = nullptr;
};

inline float miss_of(float likeness) { return 1.004F - likeness * likeness; }

// `team.tally_cells<may_turn>(reader, grid, matches)` fills in each cell's tally.
template <int parameters, class Team>
class Evidence {
 public:
  static constexpr int most_compared = 3;  // Levels on which hypotheses meet.

  Evidence(const Pyramids& pyramids, const CellRoom& room, const Team& team, Long item, int along)
      : pyramids_(pyramids),
        room_(room),
        team_(team),
        item_(item),
        along_(along),
        matches_(room.matches + item * room.most_cells),
        at_rest_(room.numbers + CellRoom::numbers_a_cell * item * room.all_cells),
        worths_(at_rest_ + 3 * room.all_cells) {}

  // The cells' likenesses without motion, and room for those of two hypotheses.
  [[nodiscard]] const float* at_rest() const { return at_rest_; }
  [[nodiscard]] float* likenesses_beside(const float* taken) const {
    return at_rest_ + (taken == at_rest_ + room_.all_cells ? 2 : 1) * room_.all_cells;
  }

  [[nodiscard]] TILEWISE_APART CellGrid grid(int level) const {
    return {pyramids_.size_at(level), level, along_};
  }
  [[nodiscard]] float variance(int level) const { return variances_[level]; }  // The reference's.
  [[nodiscard]] float radius() const {
    return static_cast<float>(max(pyramids_.size.x, pyramids_.size.y)) / 2;
  }

  // Forgets all that it has measured. Unless it `heeds_rest`, no cell counts as standing still.
  void change_cells(int along, bool heeds_rest) {
    along_ = along;
    heeds_rest_ = heeds_rest;
    measured_at_rest_ = 0;
  }

  // The functions from here to `significance` are about this level. Returns its number of cells.
  TILEWISE_APART int enter(int level) {
    level_ = level;
    grid_ = grid(level);
    if (heeds_rest_ && (measured_at_rest_ >> level & 1) == 0) measure_at_rest();
    return grid_.cells();
  }

  // Also copies the likenesses, with NaN for cells that lack half of their pixels.
  TILEWISE_APART void measure(const Motion& motion, float sign, float* likenesses) const {
    const CellGrid grid = grid_;
    CellMatch* const matches = matches_;
    likenesses += room_.starts[level_];
    team_.sync();
    team_.template tally_cells<(parameters > 2)>(
        {pyramids_.image(item_, level_), pyramids_.reference(item_, level_),
         motion.scaled(1.0F / static_cast<float>(1 << level_)), grid.border,
         pyramids_.exposures[item_].own_share},
        grid, matches);
    team_.sync();
    TILEWISE_ROLLED
    for (int i = team_.rank; i < grid.cells(); i += Team::size) {
      float pixels = least_variance;
      Xy<float> squares{};
      float products = 0;
      for_each_around(grid, i, [&](int cell, float weight) {
        const Tally& tally = matches[cell].tally;
        pixels += weight * tally.pixels;
        squares = squares + Xy<float>{tally.aa, tally.bb} * weight;
        products += weight * tally.ab;
      });
      const float share = 1 / pixels;
      const Xy<float> variance = squares * share + Xy<float>{least_variance, least_variance};
      const float likeness =
          min(max(sign * products * share / sqrt(variance.x * variance.y), 0.0F), 1.0F);
      likenesses[i] = 2 * matches[i].tally.pixels > cell_side * cell_side ? likeness : missing();
      matches[i].variance = variance;
      matches[i].likeness = likeness;
    }
    team_.sync();
  }

  // Cells that match worse than is usual lose their weight.
  [[nodiscard]] TILEWISE_APART Equations<parameters> equations(float sign) const {
    float log_miss[2] = {0, 1e-20F};
    for_each_match([&](const CellMatch& match, int) {
      const float square = match.likeness * match.likeness;
      const float weight = square * square * match.tally.pixels;
      log_miss[0] += weight * log(miss_of(match.likeness));
      log_miss[1] += weight;
    });
    team_.add_up(log_miss);
    const float usual = exp(log_miss[0] / log_miss[1]);
    // Aliasing makes a coarse level less exact than it looks.
    const float doubt = level_ > 0 ? usual + 0.02F : usual;
    const float per_usual = 1 / (4 * usual);
    const float per_scale = 1 / static_cast<float>(1 << level_);

    Equations<parameters> all;
    for_each_match([&](const CellMatch& match, int cell) {
      const Tally& tally = match.tally;
      const float miss = miss_of(match.likeness);
      const float excess = miss * per_usual;
      const float weight = match.likeness * per_scale / ((miss + doubt) * (1 + excess * excess));
      const float own_gain = match.likeness / match.variance.y;
      const Xy<float> residual =
          (tally.ga * (sign / sqrt(match.variance.x * match.variance.y)) - tally.gb * own_gain) *
          weight;
      // A central difference finds nine tenths of a band's slope.
      const float stiffness = weight * own_gain * per_scale * (1 / 0.9F);
      const Xy<float> place = parameters > 2 ? place_of(cell) : Xy<float>{};
      TILEWISE_UNROLL
      for (int i = 0; i < parameters; ++i) {
        const Xy<float> own = all.effect(i, place);
        const Xy<float> bent = Xy<float>{own.x * tally.gg.x + own.y * tally.gx_gy,
                                         own.x * tally.gx_gy + own.y * tally.gg.y} *
                               stiffness;
        all.pull(i) += own.x * residual.x + own.y * residual.y;
        TILEWISE_UNROLL
        for (int j = 0; j <= i; ++j) {
          const Xy<float> other = all.effect(j, place);
          all.matrix(i, j) += bent.x * other.x + bent.y * other.y;
        }
      }
    });
    team_.add_up(all.terms);
    return all;
  }

  // Fisher's z of the correlation, for the number of independent pixels. That follows from the
  // reference's roughness, and from how much of the area holds the contrast.
  [[nodiscard]] TILEWISE_APART float significance(float sign, int free) const {
    float logs[3] = {0, 0, 1e-20F};
    for_each_match([&](const CellMatch& match, int) {
      logs[0] += log(match.variance.x);
      logs[1] += log(match.variance.y);
      ++logs[2];
    });
    team_.add_up(logs);
    Xy<float> floors = Xy<float>{exp(logs[0] / logs[2]), exp(logs[1] / logs[2])} * ample_variance;
    // The second round suits a small object on a wide and noisy ground.
    float best = 0;
    TILEWISE_ROLLED
    for (int round = 0; round < 2 && best <= 3 * significant; ++round, floors = floors * 32)
      best = max(best, significance(sign, free, floors));
    return best;
  }

  // The shares of a level's cells that plainly follow the first likenesses and not the second, and
  // the other way round.
  [[nodiscard]] TILEWISE_APART Xy<float> shares(int level, const float* first,
                                                const float* second) const {
    // Aliasing and interpolation cost a coarser level more.
    const float perfect = level < 2 ? 1.01F : 1.06F;
    const auto favours = [perfect](float likeness, float other) {
      return likeness > 0.7F && perfect - other > 3 * (perfect - likeness);
    };
    float votes[2] = {};
    const CellGrid cells = grid(level);
    const int start = room_.starts[level];
    // Near the edge, one motion may see a neighbour that the other does not.
    const auto is_fair = [&](int cell) {
      bool sees_the_same = true;
      for_each_around(cells, cell, [&](int other, float) {
        sees_the_same &= isnan(first[start + other]) == isnan(second[start + other]);
      });
      return sees_the_same;
    };
    for_each_cell(level, [&](int i) {
      const bool is_first = favours(first[i], second[i]);
      if (!(is_first || favours(second[i], first[i])) || !is_fair(i - start)) return;
      votes[0] += is_first ? worths_[i] : 0;
      votes[1] += is_first ? 0 : worths_[i];
    });
    team_.add_up(votes);
    return Xy<float>{votes[0], votes[1]} * (1 / static_cast<float>(max(cells.cells(), 1)));
  }

  // Over the cells of a level that have a likeness.
  struct Summary {
    float agreement = 0;  // The share that match well.
    float log_miss = 0;   // The mean.
    bool has_still_cells = false;
  };

  [[nodiscard]] TILEWISE_APART Summary summary(int level, const float* likenesses) const {
    enum { cells, agreeing, log_miss, still, terms };
    float sums[terms] = {1e-20F};
    for_each_cell(level, [&](int i) {
      if (isnan(likenesses[i])) return;
      ++sums[cells];
      sums[agreeing] += likenesses[i] > 0.7F ? 1 : 0;
      sums[log_miss] += log(miss_of(likenesses[i]));
      sums[still] += is_still(likenesses[i], at_rest_[i]) ? 1 : 0;
    });
    team_.add_up(sums);
    return {sums[agreeing] / sums[cells], sums[log_miss] / sums[cells], sums[still] > 0};
  }

 private:
  // Whether a cell plainly stands still while the hypothesis moves.
  static bool is_still(float likeness, float at_rest) {
    return at_rest > 0.8F && miss_of(likeness) > 2 * miss_of(at_rest);
  }

  // Calls `body(index among the cells of all levels)`.
  template <class Body>
  void for_each_cell(int level, const Body& body) const {
    const int cells = grid(level).cells();
    TILEWISE_ROLLED
    for (int i = team_.rank; i < cells; i += Team::size) body(room_.starts[level] + i);
  }

  // Calls `body(match, cell)` for this thread's cells that have pixels and do not stand still.
  template <class Body>
  void for_each_match(const Body& body) const {
    const float* const at_rest = heeds_rest_ ? at_rest_ + room_.starts[level_] : nullptr;
    const CellMatch* const matches = matches_;
    const int cells = grid_.cells();
    TILEWISE_ROLLED
    for (int i = team_.rank; i < cells; i += Team::size) {
      const CellMatch match = matches[i];
      const float still = at_rest != nullptr ? at_rest[i] : 0;
      if (match.tally.pixels > 0 && !is_still(match.likeness, still)) body(match, i);
    }
  }

  // Calls `add(cell, weight)` for a cell and those around it.
  template <class Add>
  static void for_each_around(const CellGrid& grid, int cell, const Add& add) {
    const Xy<int> own{cell % grid.count.x, cell / grid.count.x};
    const auto weight = [](int place, int step, int count) {
      return step == 0 ? 1 : place + step >= 0 && place + step < count ? 0.25F : 0;
    };
    TILEWISE_UNROLL
    for (int y = -1; y <= 1; ++y) {
      TILEWISE_UNROLL
      for (int x = -1; x <= 1; ++x) {
        const float both = weight(own.y, y, grid.count.y) * weight(own.x, x, grid.count.x);
        add(both > 0 ? cell + y * grid.count.x + x : cell, both);
      }
    }
  }

  // From the image's centre, in radii.
  [[nodiscard]] Xy<float> place_of(int cell) const {
    const Xy<int> middle =
        (grid_.corner(cell) * 2 + Xy<int>{cell_side, cell_side}) * (1 << level_) - pyramids_.size;
    return Xy<float>{static_cast<float>(middle.x), static_cast<float>(middle.y)} *
           (0.5F / radius());
  }

  // An edge, such as a field stop's, says less than a texture does. So a cell's vote is worth as
  // much as its gradients vary in direction.
  void measure_at_rest() {
    measured_at_rest_ |= 1 << level_;
    measure({}, 1, at_rest_);
    if (level_ >= most_compared) return;
    float variance[1] = {};
    TILEWISE_ROLLED
    for (int i = team_.rank; i < grid_.cells(); i += Team::size) {
      Xy<float> squares{};
      float twist = 0;
      for_each_around(grid_, i, [&](int cell, float weight) {
        const Tally& tally = matches_[cell].tally;
        squares = squares + tally.gg * weight;
        twist += tally.gx_gy * weight;
      });
      const float scale = 2 / (squares.x + squares.y + least_variance);
      const float evenness = squares.x * scale * squares.y * scale - twist * scale * twist * scale;
      worths_[room_.starts[level_] + i] = max(evenness * evenness, 0.15F);
      variance[0] += matches_[i].variance.y;
    }
    team_.add_up(variance);
    variances_[level_] = variance[0] / static_cast<float>(max(grid_.cells(), 1));
  }

  [[nodiscard]] float significance(float sign, int free, const Xy<float>& floors) const {
    enum { pixels, aa, bb, ab, overlap, gxx, gyy, gxy, terms };
    float sums[terms] = {};
    for_each_match([&](const CellMatch& match, int) {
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
    team_.add_up(sums);
    if (!(sums[ab] > 0 && min(sums[aa], sums[bb]) > 1e-2F)) return 0;
    const float area = min(sums[pixels], sums[aa] * sums[bb] / sums[overlap]) * grid_.own_share();
    const float likeness = min(sums[ab] / sqrt(sums[aa] * sums[bb]), 0.999F);
    const float share = 1 / sums[bb];
    const float count =
        independent_pixels(area, Xy<float>{sums[gxx], sums[gyy]} * share, sums[gxy] * share);
    return fisher(likeness) * sqrt(max(count - static_cast<float>(3 + free), 0.0F));
  }

  const Pyramids& pyramids_;
  const CellRoom& room_;
  const Team team_;
  Long item_;
  int along_;
  bool heeds_rest_ = true;
  int level_ = 0;
  CellGrid grid_{{}, 0, 1};
  CellMatch* matches_;
  float* at_rest_;
  float* worths_;  // Of each cell's vote.
  float variances_[most_compared] = {};
  int measured_at_rest_ = 0;  // A bit a level.
};

}  // namespace tilewise::portable
