// Running a job in chunks of its batch, so that its arrays may exceed memory.
#pragma once

#include <functional>

#include "job.hpp"
#include "progress.hpp"

namespace tilewise::cli {

// Calls `write` with each chunk's results, in the order of the batch, and at least once.
void stream(const Job& job, const std::function<void(const Arrays&)>& write, Progress progress);

}  // namespace tilewise::cli
