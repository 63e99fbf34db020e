// Cutting a correlation or a match into tiles for transforms, and what that costs.
#pragma once

#include <cstdint>
#include <vector>

#include "core/transform.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {

// A tile's rows follow one another in one line, which is transformed as a whole. So its sides may
// have any length.
struct TransformPlan {
  Size tile;
  Tiling outputs;
  std::int64_t points = 0;  // Half the line's length.
  double tile_cycles = 0;   // Under one mask.
  double cycles = 0;
};

// The best for each length of line that is worth a thought.
std::vector<TransformPlan> plan_transforms(const TransformProblem& problem);

// No plan takes fewer. This is quick to tell.
double least_transform_cycles(const TransformProblem& problem);

// The outputs whose windows are no more than half zero padding along each axis. Dim pixels bound
// the support of these only; that of the others must be probed.
Rect core_of(const TransformProblem& problem);

// Some axes of a batch, and how many items apart their steps are.
struct Axes {
  Batch batch;
  BatchStrides strides{};

  void add(std::int64_t extent, std::int64_t stride) {
    strides[batch.rank] = stride;
    batch.extents[batch.rank++] = extent;
  }
  [[nodiscard]] std::int64_t count() const { return batch.count(); }
  [[nodiscard]] std::int64_t item(std::int64_t index) const { return batch.offset(strides, index); }
};

// A batch as sets, in each of which every image meets every mask.
struct Sets {
  Axes sets;
  Axes images;
  Axes masks;

  // Of `count` consecutive items.
  static Sets of(const TransformProblem& problem, std::int64_t count);
};

}  // namespace tilewise::cpu
