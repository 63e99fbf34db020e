// Measuring motion between images, and describing it so that `remap` and `warp_affine` undo it.
//
// Shapes and devices follow operations.hpp. Shifts are (x, y) in pixels, with y downwards. Shifts,
// scores, points and matrices have the type that Context::dtype describes. On a GPU no step waits
// for the host, so a warm call can be captured in a CUDA graph.
//
// `locate` and `track` have several results. Context::allocate_result is called for each, in the
// order of the struct's members, and Context::out is refused.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tilewise/array.hpp"
#include "tilewise/context.hpp"
#include "tilewise/options.hpp"
#include "tilewise/view.hpp"

namespace tilewise {

/// "ok", "edge", "undefined" or "outlier".
std::string_view name(Status status);

// As the parsers of options.hpp.
Refine parse_refine(std::string_view operation, std::string_view text);
Model parse_model(std::string_view operation, std::string_view text);

/// Views images[..., H, W] as the windows that fit in them, [..., ny, nx, rows, cols], the first
/// at the top left corner. `step` defaults to `size`.
ConstView windows(const ConstView& images, Size size, std::optional<Size> step = {});

struct LocateOptions {
  Metric metric = Metric::zncc;  ///< Any but `product`, which favours whatever is bright.
  Refine refine = Refine::gradient;
};

struct Location {
  /// [..., 2]: where the template lies in the region, from the centred position. It is the rim
  /// position where the status is `edge`, and NaN where it is `undefined`.
  Array shift;
  Array score;   ///< [...]: the best whole-pixel score.
  Array status;  ///< [...]
};

/// Finds templates[..., h, w] in regions[..., H, W], which are larger along at least one axis.
/// Ties go to the first position in row order, and flat windows are skipped. An axis with one
/// position has no rim.
Location locate(const ConstView& regions, const ConstView& templates,
                const LocateOptions& options = {}, const Context& context = {});

struct TrackOptions {
  Size window = 32;
  Size search = 8;             ///< The largest shift to find, along y (rows) and x (cols).
  std::optional<Size> step{};  ///< Between windows; by default half a window.
  Metric metric = Metric::zncc;
  Refine refine = Refine::gradient;
  /// Marks a vector as `outlier` if it fails the normalised median test against its 8 neighbours
  /// by over half a pixel, or if they themselves scatter by over 2 pixels.
  bool validate = true;
};

/// Where a field's vectors stand: vector (i, j) at (x + j step.cols, y + i step.rows).
struct Lattice {
  double x = 0;
  double y = 0;
  Size step = 1;
};

struct Field {
  Array centres;    ///< [ny, nx, 2]: of the windows, in the reference.
  Array shift;      ///< [..., ny, nx, 2]: from the reference to the image; NaN unless `ok`.
  Array score;      ///< [..., ny, nx]
  Array status;     ///< [..., ny, nx]
  Lattice lattice;  ///< The centres once more, as `points` takes them.
};

/// Locates each window of reference[..., H, W] in images[..., H, W]. The windows keep `search` + 1
/// pixels from the edges, so that every search lies inside the image.
Field track(const ConstView& images, const ConstView& reference, const TrackOptions& options = {},
            const Context& context = {});

/// Spreads a field's shift[..., ny, nx, 2] over an image, as points[..., rows, cols, 2] with which
/// `remap` lays the tracked images on their reference. A NaN vector is filled in from the nearest
/// good ones, and the outermost vectors continue to the edges. With no good vector, all is NaN.
Array points(const ConstView& shift, const Lattice& lattice, Size shape,
             const Context& context = {});

/// Gives the matrices[..., 2, 3] with which `warp_affine` lays images[..., H, W] on
/// reference[..., H, W]. It finds drifts of up to a quarter of the image and turns of up to 10°,
/// and ignores parts that move otherwise. Images that do not agree give a NaN matrix.
Array align(const ConstView& images, const ConstView& reference, Model model = Model::translation,
            const Context& context = {});

}  // namespace tilewise
