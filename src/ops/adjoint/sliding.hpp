// The adjoints of a correlation, as steps.
#pragma once

#include <span>

#include "ops/adjoint/steps.hpp"

namespace tilewise::ops {

// The correlation's own settings.
struct Window {
  Padding padding{};
  Extension extension{};
};

void images_adjoint(const Target& to, const Operand& gradient, const Operand& masks,
                    const Window& window = {});

// For a mask that is a column times a row.
void images_adjoint(const Target& to, const Operand& gradient, std::span<const double> column,
                    std::span<const double> row, const Window& window);

// For a mask of ones, or of their mean.
void box_adjoint(const Target& to, const Operand& gradient, Size size, const Window& window = {},
                 bool mean = false);

// The scratch of those three for an item, in elements.
double scratch_to_fold(Size gradient, Size window, Boundary boundary);

// Whether `masks_adjoint` takes batches that sum their last axis.
bool sums_directly(Size gradient, Size masks, bool on_gpu);

// With `flips`, of a convolution.
void masks_adjoint(const Target& to, const SummedBatch& batch, const Operand& gradient,
                   const Operand& images, const Window& window = {}, bool flips = false);

}  // namespace tilewise::ops
