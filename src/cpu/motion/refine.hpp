#pragma once

#include <cstdint>

#include "core/motion.hpp"

namespace tilewise::cpu {

// Refines by gradients the shifts of those items in [begin, end) that have a peak.
void refine_shifts(const LocateProblem& problem, std::int64_t begin, std::int64_t end);

}  // namespace tilewise::cpu
