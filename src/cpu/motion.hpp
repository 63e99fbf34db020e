// As backend.hpp, for the operations that measure motion.
#pragma once

#include "core/motion.hpp"

namespace tilewise::cpu {

void run(const LocateProblem& problem);
void run(const FieldProblem& problem);
void run(const HalveProblem& problem);
void run(const FitProblem& problem);

}  // namespace tilewise::cpu
