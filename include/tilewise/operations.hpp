// The operations on batches of images.
//
// Shapes. The last two axes of an array are an image. The axes before them are a batch, and
// batches broadcast as in NumPy, without copies. Colours are a batch axis, unless
// Context::channel_axis names theirs. Points are (x, y), with y downwards and pixel centres on
// whole numbers.
//
// Accuracy. With u the unit round-off of the type of the work, and barring overflow and underflow,
// a sum of n terms is within (min(n, 256) + 8) u Σ|terms|, counting only that output's own terms. A
// NaN or Inf reaches exactly the outputs whose window or non-zero interpolation weights cover it.
// The same call on the same device gives the same bits, whatever the thread count.
//
// Devices. Work runs where the images are. Masks, weights and matrices may stay on the host; with
// at most 2 KB of them, a warm call does not wait for the GPU and can be captured in a CUDA graph.
//
// Every call is thread-safe, and throws only Error.
#pragma once

#include "tilewise/array.hpp"
#include "tilewise/context.hpp"
#include "tilewise/options.hpp"
#include "tilewise/view.hpp"

namespace tilewise {

/// images[..., H, W] and masks[..., h, w] give, in `full` mode,
/// out[y, x] = Σ masks[i, j] images[y - i, x - j].
Array convolve(const ConstView& images, const ConstView& masks, const FilterOptions& options = {},
               const Context& context = {});

/// As `convolve`, but the mask is not flipped: in `valid` mode,
/// out[y, x] = Σ masks[i, j] images[y + i, x + j].
Array correlate(const ConstView& images, const ConstView& masks, const FilterOptions& options = {},
                const Context& context = {});

/// stack[..., K, H, W] and weights[..., K] give out[y, x] = Σ weights[k] stack[k, y, x]. A stack
/// whose K is 1 stands for K equal matrices, and costs K + H W.
Array weighted_sum(const ConstView& stack, const ConstView& weights, const Context& context = {});

/// a[..., H, W] and b[..., H, W] give out[...] = Σ a[y, x] b[y, x].
Array dot(const ConstView& a, const ConstView& b, const Context& context = {});

/// regions[..., H, W] and templates[..., h, w] give the score of every window of the region,
/// out[..., H - h + 1, W - w + 1].
///
/// In float32, also on data whose mean is 10,000 times its contrast: `zncc` is within 1e-4, `ssd`
/// and `sad` are exactly 0 at an exact match, and `zssd` is never negative and within 1e-4 of
/// Σ r'² + Σ t'².
Array match(const ConstView& regions, const ConstView& templates, Metric metric = Metric::zncc,
            const Context& context = {});

/// `convolve` with a mask of ones, at a cost per output that does not grow with the window's area.
/// Integers of up to 32 bits give an exact int64 sum, and `fill` must then be whole; only an
/// explicit dtype of int32 may wrap. 64-bit integers give float64.
Array box_sum(const ConstView& images, Size size, const BoxOptions& options = {},
              const Context& context = {});

/// The sum of every window over its area, in floating point.
Array box_mean(const ConstView& images, Size size, const BoxOptions& options = {},
               const Context& context = {});

/// Smooths images[..., H, W] with a Gaussian, or its derivative, that ends at int(4 sigma + 0.5)
/// pixels, and keeps their size. `sigma` is from 0, which leaves an axis as it is, to 1e6.
Array gaussian(const ConstView& images, PerAxis sigma, const GaussianOptions& options = {},
               const Context& context = {});

/// matrices[..., 2, 3] or [..., 3, 3] give out[..., y, x, :] = matrix (x, y, 1), in the matrices'
/// type. A matrix that is not finite gives NaN. A third row must move no pixel by 1e-4: any other
/// throws, or gives NaN if the matrix is singular or on a GPU.
Array affine_grid(const ConstView& matrices, Size shape, const Context& context = {});

/// images[..., H, W] and points[..., H', W', 2] give the extended image at each point,
/// out[..., H', W']. A NaN point gives NaN; a whole point gives its pixel's value exactly.
Array remap(const ConstView& images, const ConstView& points, const RemapOptions& options = {},
            const Context& context = {});

/// Moves each image by its matrix: what was at p appears at matrix (p, 1). Matrices are read and
/// inverted in float64, and positions are within 1e-4 pixel in an image of 8192 x 8192. A matrix
/// that `affine_grid` turns into NaN gives NaN here too, as does a singular one without `inverse`.
Array warp_affine(const ConstView& images, const ConstView& matrices,
                  const WarpOptions& options = {}, const Context& context = {});

/// As `warp_affine`, by matrices[..., 3, 3] whose product (u, v, w) stands for (u / w, v / w). A
/// point at infinity takes `fill`, whatever the boundary.
Array warp_perspective(const ConstView& images, const ConstView& matrices,
                       const WarpOptions& options = {}, const Context& context = {});

/// Gives images[..., H, W] another shape, with their outer edges aligned. Weights that would lie
/// outside the image are left out, and the others add up to 1.
Array resize(const ConstView& images, Size shape, const ResizeOptions& options = {},
             const Context& context = {});

}  // namespace tilewise
