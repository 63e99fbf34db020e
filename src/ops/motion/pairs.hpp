// What `locate`, `track` and `align` do to their two inputs.
#pragma once

#include <cstdint>

#include "core/motion.hpp"
#include "ops/call/inputs.hpp"

namespace tilewise::ops {

// Throws unless both have the same rows and columns.
void check_same_size(const Input& images, const Input& reference);

// Throws for a metric that cannot locate.
void check_metric(Metric metric);

// Adds a batch axis after the others, unless its extent is 1.
void append_axis(Pairs& pairs, std::int64_t extent, std::int64_t region_stride,
                 std::int64_t template_stride);

}  // namespace tilewise::ops
