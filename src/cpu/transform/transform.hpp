// Correlation and matching by overlap-save, with the accuracy of the direct sum.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "core/choice.hpp"
#include "core/transform.hpp"
#include "cpu/filter/sliding.hpp"
#include "cpu/transform/plan.hpp"

namespace tilewise::cpu {

struct Choice {
  std::size_t way = 0;  // Among the direct ones, unless there is a transform.
  std::optional<TransformPlan> transform;
  double nanoseconds = 0;
};

// Chooses among the direct ways and the problem's transforms.
Choice choose_with_transforms(std::string_view name, const TransformProblem& problem,
                              std::span<const Way> direct);

// The time of the quickest of those.
double least_nanoseconds(const TransformProblem& problem, std::span<const Way> direct);

// Writes the results of some items to the start of the result.
void transform_items(const TransformProblem& problem, const TransformPlan& plan, Items items);

}  // namespace tilewise::cpu
