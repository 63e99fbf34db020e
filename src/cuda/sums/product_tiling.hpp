// Chooses the tiles of a matrix product, by a model of its time.
#pragma once

#include <cstdint>
#include <optional>

#include "core/matrix_product.hpp"
#include "cuda/runtime/plan.hpp"
#include "cuda/sums/parameters.hpp"

namespace tilewise::cuda {

struct ProductTiling {
  device::MultiplyShape shape;  // Without the widths, layouts and ranks of the operands.
  std::int64_t part_terms = 0;
};

// Nothing if the kernels that sum each output by itself would be quicker. The choice decides the
// order of the sums, so it knows no address.
std::optional<ProductTiling> choose_tiling(const MatrixProduct& product, const Limits& limits);

device::Bounds bounds_of(const device::MultiplyShape& shape, const Limits& limits);

}  // namespace tilewise::cuda
