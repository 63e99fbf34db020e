// As planning.hpp, for the problems of core/motion.hpp.
#pragma once

#include <optional>

#include "core/motion.hpp"
#include "cuda/kernels/motion_parameters.hpp"
#include "cuda/planning.hpp"

namespace tilewise::cuda {

// Scores and peaks in one kernel, if the maps are best kept on the chip.
std::optional<Job<device::LocateArguments>> plan_on_chip(const LocateProblem& problem,
                                                         const Limits& limits);

// The peaks of the maps that `problem.matching(scores)` has written.
Job<device::LocateArguments> plan_peaks(const LocateProblem& problem, const void* scores);

Job<device::LocateArguments> plan_refinement(const LocateProblem& problem, const Limits& limits);

// The kernel's arguments are the step itself.
Plan plan(const FieldProblem& problem);

Job<device::HalveArguments> plan(const HalveProblem& problem);
Job<portable::Fit> plan(const FitProblem& problem);

}  // namespace tilewise::cuda
