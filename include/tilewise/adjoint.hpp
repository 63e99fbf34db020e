// The operations' derivatives, with which a framework trains through them.
//
// An adjoint takes the gradient of some number by an operation's result, and then that operation's
// own arguments. It gives the gradient by the input that it is named after, in that input's shape:
// summed over the axes along which the input was broadcast. Where the operation is linear in the
// input, its shape stands in its place.
//
// Work runs where the gradient is, and Context::device must not name another place. The rest of the
// Context means what it does to the operation. The same call gives the same bits.
#pragma once

#include <span>
#include <string_view>

#include "tilewise/operations.hpp"
#include "tilewise/signature.hpp"

namespace tilewise {
namespace adjoint {

Array convolve_images(const ConstView& gradient, const Dims& images, const ConstView& masks,
                      const FilterOptions& options = {}, const Context& context = {});
Array convolve_masks(const ConstView& gradient, const ConstView& images, const Dims& masks,
                     const FilterOptions& options = {}, const Context& context = {});
Array correlate_images(const ConstView& gradient, const Dims& images, const ConstView& masks,
                       const FilterOptions& options = {}, const Context& context = {});
Array correlate_masks(const ConstView& gradient, const ConstView& images, const Dims& masks,
                      const FilterOptions& options = {}, const Context& context = {});

Array box_sum_images(const ConstView& gradient, const Dims& images, Size size,
                     const BoxOptions& options = {}, const Context& context = {});
Array box_mean_images(const ConstView& gradient, const Dims& images, Size size,
                      const BoxOptions& options = {}, const Context& context = {});
Array gaussian_images(const ConstView& gradient, const Dims& images, PerAxis sigma,
                      const GaussianOptions& options = {}, const Context& context = {});

Array weighted_sum_stack(const ConstView& gradient, const Dims& stack, const ConstView& weights,
                         const Context& context = {});
Array weighted_sum_weights(const ConstView& gradient, const ConstView& stack, const Dims& weights,
                           const Context& context = {});
Array dot_a(const ConstView& gradient, const Dims& a, const ConstView& b,
            const Context& context = {});
Array dot_b(const ConstView& gradient, const ConstView& a, const Dims& b,
            const Context& context = {});

/// A flat window has no gradient in `zncc`, nor has a difference of 0 in `sad`. With `product`,
/// these do not read the values of the input that they are named after.
Array match_regions(const ConstView& gradient, const ConstView& regions, const ConstView& templates,
                    Metric metric = Metric::zncc, const Context& context = {});
Array match_templates(const ConstView& gradient, const ConstView& regions,
                      const ConstView& templates, Metric metric = Metric::zncc,
                      const Context& context = {});

Array resize_images(const ConstView& gradient, const Dims& images, Size shape,
                    const ResizeOptions& options = {}, const Context& context = {});

/// The third row of an affine matrix has a gradient of 0.
Array affine_grid_matrices(const ConstView& gradient, const Dims& matrices, Size shape,
                           const Context& context = {});

/// A position that is NaN or at infinity passes no gradient on. At a whole position, `linear` has
/// the slope towards the next pixel.
Array remap_images(const ConstView& gradient, const Dims& images, const ConstView& points,
                   const RemapOptions& options = {}, const Context& context = {});
Array remap_points(const ConstView& gradient, const ConstView& images, const ConstView& points,
                   const RemapOptions& options = {}, const Context& context = {});
Array warp_affine_images(const ConstView& gradient, const Dims& images, const ConstView& matrices,
                         const WarpOptions& options = {}, const Context& context = {});
Array warp_affine_matrices(const ConstView& gradient, const ConstView& images,
                           const ConstView& matrices, const WarpOptions& options = {},
                           const Context& context = {});
Array warp_perspective_images(const ConstView& gradient, const Dims& images,
                              const ConstView& matrices, const WarpOptions& options = {},
                              const Context& context = {});
Array warp_perspective_matrices(const ConstView& gradient, const ConstView& images,
                                const ConstView& matrices, const WarpOptions& options = {},
                                const Context& context = {});

}  // namespace adjoint

/// Forward mode: the change of the result for a small `change` of one input, which has that input's
/// shape. Where an operation is linear in an input, it is its own tangent, with a `fill` of 0 if
/// that input is the images.
namespace tangent {

Array match_regions(const ConstView& regions, const ConstView& templates, const ConstView& change,
                    Metric metric = Metric::zncc, const Context& context = {});
Array match_templates(const ConstView& regions, const ConstView& templates, const ConstView& change,
                      Metric metric = Metric::zncc, const Context& context = {});
Array remap_points(const ConstView& images, const ConstView& points, const ConstView& change,
                   const RemapOptions& options = {}, const Context& context = {});
Array warp_affine_matrices(const ConstView& images, const ConstView& matrices,
                           const ConstView& change, const WarpOptions& options = {},
                           const Context& context = {});
Array warp_perspective_matrices(const ConstView& images, const ConstView& matrices,
                                const ConstView& change, const WarpOptions& options = {},
                                const Context& context = {});

}  // namespace tangent

/// The records of all these, named like "remap_points_adjoint" and "remap_points_tangent". In the
/// place of a shape they take an outline: an empty array whose axes after the first have that
/// shape.
std::span<const Signature> derivatives();

/// Among the operations and their derivatives; null if there is none.
const Signature* find_operation_or_derivative(std::string_view name);

}  // namespace tilewise
