// Measuring motion between images, and describing it so that `remap` and `warp_affine` undo it.
//
// Shapes and devices follow operations.hpp. Shifts are (x, y) in pixels, with y downwards. Shifts,
// scores, points and matrices have the type that Context::dtype describes. On a GPU no step waits
// for the host, so a warm call can be captured in a CUDA graph.
//
// Where a call gives a struct of several results, Context::allocate_result is called for each, in
// the order of the members, and Context::out is refused.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tilewise/array.hpp"
#include "tilewise/context.hpp"
#include "tilewise/options.hpp"
#include "tilewise/view.hpp"

namespace tilewise {

/// "ok", "edge", "undefined", "outlier" or "weak".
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
  std::optional<ConstView> mask{};  ///< [..., h, w]: 0 where a template's pixel is missing.
};

struct Location {
  /// [..., 2]: where the template lies in the region, from the centred position. It is the rim
  /// position where the status is `edge`, and NaN where it is `undefined`.
  Array shift;
  Array score;   ///< [...]: the best whole-pixel score.
  Array status;  ///< [...]
};

/// Finds templates[..., h, w] in regions[..., H, W], which are larger along at least one axis.
/// Pixels that are not finite are left out, and flat windows are skipped. Of equal peaks, the one
/// nearest to no shift wins. An axis with one position has no rim.
Location locate(const ConstView& regions, const ConstView& templates,
                const LocateOptions& options = {}, const Context& context = {});

/// Where a field's vectors stand: vector (i, j) at (x + j step.cols, y + i step.rows).
struct Lattice {
  double x = 0;
  double y = 0;
  Size step = 1;
  Size window = 1;  ///< From which each was measured.
};

struct TrackOptions {
  Size window = 32;
  /// The largest shift to find, along y (rows) and x (cols), counted from the guess. By default it
  /// is 32 for `deform`, and else 8.
  std::optional<Size> search{};
  std::optional<Size> step{};    ///< Between windows; by default half a window.
  Metric metric = Metric::zncc;  ///< Of the search for whole pixels.
  Refine refine = Refine::deform;
  bool validate = true;  ///< Marks vectors that disagree with their neighbours as `outlier`.
  std::optional<ConstView> mask{};  ///< [..., H, W]: 0 where a pixel of both images is missing.
  /// The motion to expect: one shift as [..., 1, 1, 2], matrices from `align` as [..., 1, 2, 3], or
  /// the shift[..., ny, nx, 2] of an earlier field. The first two may be on the host.
  std::optional<ConstView> guess{};
  std::optional<Lattice> guess_lattice{};  ///< Of that field, unless it is this call's own.
};

/// `shift`, `gradient` and `sigma` are NaN unless the status is `ok`.
struct Field {
  Array centres;    ///< [ny, nx, 2]: of the windows, in the reference.
  Array shift;      ///< [..., ny, nx, 2]: from the reference to the image.
  Array score;      ///< [..., ny, nx]: for `deform`, the correlation of the deformed window.
  Array status;     ///< [..., ny, nx]
  Array gradient;   ///< [..., ny, nx, 2, 2]: ∂shift[i] / ∂(x, y)[j]
  Array sigma;      ///< [..., ny, nx, 2]: the shift's estimated standard error.
  Lattice lattice;  ///< The centres once more, as `points` takes them.
};

/// Measures how the window around each point of a lattice has moved from reference[..., H, W] to
/// images[..., H, W]. The windows keep `search` + 1 pixels from the edges, or with `deform` at most
/// 9. Pixels that are not finite are left out.
Field track(const ConstView& images, const ConstView& reference, const TrackOptions& options = {},
            const Context& context = {});

/// Spreads a field's shift[..., ny, nx, 2] over an image, as points[..., rows, cols, 2] with which
/// `remap` lays the tracked images on their reference. A NaN vector is filled in from the nearest
/// good ones, and the outermost vectors continue to the edges. With no good vector, all is NaN.
Array points(const ConstView& shift, const Lattice& lattice, Size shape,
             const Context& context = {});

/// The same with the field's status[..., ny, nx]. Points are NaN where the nearest vector is `edge`
/// and no good one lies within two windows of it: that part moved too far to be guessed.
Array points(const ConstView& shift, const std::optional<ConstView>& status, const Lattice& lattice,
             Size shape, const Context& context = {});

struct AlignOptions {
  Model model = Model::translation;
  /// The largest shift of the image's centre, along y (rows) and x (cols). By default it is any
  /// that leaves a fifth of the images overlapping.
  std::optional<Size> search{};
  std::optional<ConstView> mask{};  ///< [..., H, W]: 0 where a pixel of both images is missing.
};

struct Alignment {
  Array matrices;  ///< [..., 2, 3]: NaN where the images agree no better than by chance.
  Array score;     ///< [...]: the correlation of each image with its reference, once it lies on it.
};

/// Gives the matrices with which `warp_affine` lays images[..., H, W] on reference[..., H, W]. It
/// finds turns of up to 10°, and ignores pixels that are not finite, what is fixed to the sensor
/// and parts that move otherwise. Without a reference the last batch axis is a movie, whose frames
/// are laid on the middle one.
Alignment align(const ConstView& images, const std::optional<ConstView>& reference,
                const AlignOptions& options, const Context& context = {});

/// The matrices alone, which Context::out can take.
Array align(const ConstView& images, const std::optional<ConstView>& reference = {},
            Model model = Model::translation, const Context& context = {});

/// The mean of images[..., K, H, W] as `warp_affine` moves them by matrices[..., K, 2, 3], with
/// weights[..., K]. Samples that are NaN or reach outside their image are left out, and a pixel
/// with none is NaN.
Array stack(const ConstView& images, const ConstView& matrices,
            const std::optional<ConstView>& weights = {},
            Interpolation interpolation = Interpolation::cubic, const Context& context = {});

}  // namespace tilewise
