// What `locate`, `track` and `align` do to their two inputs, and where they put what they find.
#pragma once

#include <cstdint>

#include "core/motion.hpp"
#include "ops/call/inputs.hpp"

namespace tilewise::ops {

// Throws unless both have the same rows and columns.
void check_same_size(const Input& images, const Input& reference);

// Throws for a metric that cannot locate.
void check_metric(Metric metric);

inline Pairs pairs_of(const Arrays& arrays) {
  return {arrays.batch, arrays.inputs[0], arrays.inputs[1]};
}

// Three dense arrays.
portable::Findings findings_at(void* shifts, void* scores, void* statuses, DType real);

// A call's results: shift, score and status.
portable::Findings findings_of(const Arrays& arrays);

// Adds a batch axis after the others, unless its extent is 1.
void append_axis(Pairs& pairs, std::int64_t extent, std::int64_t region_stride,
                 std::int64_t template_stride);

}  // namespace tilewise::ops
