// The package's functions, on MATLAB's arrays (see layout.hpp) and with its conventions. They need
// no interpreter, so they can be tested wherever the library runs.
//
// Of a Context they take `dtype`, `device` and `allocate_result`, which is given MATLAB's size and
// returns a column-major array.
#pragma once

#include <optional>

#include "tilewise/tilewise.hpp"

namespace tilewise::matlab {

Array convolve(const ConstView& images, const ConstView& masks, FilterOptions options,
               const Context& context);
Array correlate(const ConstView& images, const ConstView& masks, FilterOptions options,
                const Context& context);
Array weighted_sum(const ConstView& stack, const ConstView& weights, const Context& context);
Array dot(const ConstView& a, const ConstView& b, const Context& context);
Array match(const ConstView& regions, const ConstView& templates, Metric metric,
            const Context& context);
Array box_sum(const ConstView& images, Size size, BoxOptions options, const Context& context);
Array box_mean(const ConstView& images, Size size, BoxOptions options, const Context& context);
Array affine_grid(const ConstView& matrices, Size shape, const Context& context);
Array remap(const ConstView& images, const ConstView& points, RemapOptions options,
            const Context& context);
Array warp_affine(const ConstView& images, const ConstView& matrices, WarpOptions options,
                  const Context& context);

Array windows(const ConstView& images, Size size, std::optional<Size> step, const Context& context);
Location locate(const ConstView& regions, const ConstView& templates, const LocateOptions& options,
                const Context& context);
// The field's `lattice` is not set: `points` finds it from the centres.
Field track(const ConstView& images, const ConstView& reference, TrackOptions options,
            const Context& context);
Array points(const ConstView& shift, const ConstView& centres, Size shape, const Context& context);
Array align(const ConstView& images, const ConstView& reference, Model model,
            const Context& context);

}  // namespace tilewise::matlab
