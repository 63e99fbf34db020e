// What the filters of pictures take from the separable plan.
#pragma once

#include "cuda/backend.hpp"

namespace tilewise::cuda {

// For factors that a few colours share.
bool suits_separable(const PictureFilterProblem& problem);
void run_separable(const PictureFilterProblem& problem, const Queue& queue);

}  // namespace tilewise::cuda
