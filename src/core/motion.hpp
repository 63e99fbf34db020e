// The problems that `locate`, `track`, `points`, `align` and `stack` hand to a back end. As in
// problem.hpp, they are checked and never empty. `real` is the type to compute in and to store.
#pragma once

#include <cstdint>
#include <functional>
#include <variant>

#include "core/portable/motion/bands.hpp"
#include "core/portable/motion/field.hpp"
#include "core/portable/motion/fit.hpp"
#include "core/portable/motion/peak.hpp"
#include "core/problem.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {

struct Pairs {
  Batch batch;
  Operand regions;
  Operand templates;
  Operand weights{};  // A mask, or those of `stack`. It may have no data.
};

// A range of the first batch axis, if there is one.
Pairs items_of(Pairs pairs, std::int64_t start, std::int64_t length);

// Calls `body(piece, index of its first item)` on consecutive pieces of the batch, each with at
// most so many items and axes.
void for_each_piece(const Pairs& pairs, std::int64_t most_items, int most_axes,
                    const std::function<void(const Pairs&, std::int64_t)>& body);

struct LocateProblem {
  Pairs pairs;
  portable::Findings findings;
  DType real = DType::float32;
  Metric metric = Metric::zncc;
  Refine refine = Refine::gradient;
  bool marks_weak = false;

  [[nodiscard]] portable::Search search() const;

  // The problem that writes all score maps to `scores`, and the size of one map.
  [[nodiscard]] MatchProblem matching(void* scores) const;
  [[nodiscard]] std::int64_t map_bytes() const;

  // The same problem for a piece of its batch.
  [[nodiscard]] LocateProblem part(const Pairs& piece, std::int64_t first) const {
    return {piece, findings.from(first), real, metric, refine, marks_weak};
  }
};

struct FieldProblem {
  // cuda/motion/field_step.cuh lists them in the same order.
  std::variant<portable::MarkOutliers, portable::DropFailures, portable::FillGaps,
               portable::SpreadVectors, portable::ApplyMask, portable::ClearRulings,
               portable::Publish>
      step;
  DType real = DType::float32;
};

// A step that a team takes for each item. Bands takes many teams.
struct TeamProblem {
  // cuda/motion/team_step.cuh lists them in the same order.
  std::variant<portable::Expose, portable::Survey, portable::FitOf<2>, portable::FitOf<6>,
               portable::Score, portable::Draft, portable::Bands>
      step;
  std::int64_t items = 0;
  DType real = DType::float32;
};

// The weighted mean of the planes of `images` as a WarpProblem would move them, less the samples
// that are NaN or reach outside. The matrices have a plane for each, and the weights a column. Both
// may be on the host, and have a stride of 0 there.
struct MeanProblem {
  Batch batch;
  Operand images;
  Operand matrices;
  Operand weights;
  Result result;
  Interpolation interpolation = Interpolation::linear;
};

}  // namespace tilewise
