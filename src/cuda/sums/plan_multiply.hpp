#pragma once

#include "core/matrix_product.hpp"
#include "cuda/planning/job.hpp"

namespace tilewise::cuda {

// Launches the product in tiles, unless the kernel that sums each output by itself would be
// quicker. `host_bytes` are those of the left matrix.
bool multiply_if_quicker(const MatrixProduct& product, const Queue& queue,
                         const void* host_bytes = nullptr);

}  // namespace tilewise::cuda
