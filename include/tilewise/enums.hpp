// The enumerations. The GPU's kernels include this file too, so it includes nothing.
#pragma once

namespace tilewise {

/// The type of an array's elements, in the machine's byte order. Operations read all of them in
/// place; uint8, uint16, int16, int32, float32 and float64 are the tuned ones.
enum class DType : unsigned char {
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

/// The size of one element in bytes.
constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::int8:
    case DType::uint8:
      return 1;
    case DType::int16:
    case DType::uint16:
    case DType::float16:
    case DType::bfloat16:
      return 2;
    case DType::int32:
    case DType::uint32:
    case DType::float32:
      return 4;
    case DType::int64:
    case DType::uint64:
    case DType::float64:
      break;
  }
  return 8;
}

/// True for the integer types and for `boolean`.
constexpr bool is_integer(DType dtype) { return dtype < DType::float16; }

/// Which outputs of a sliding window of k pixels to keep, along an axis of n.
enum class Mode : unsigned char {
  full,   ///< All n + k - 1 that touch the image.
  same,   ///< n of those, from index (k - 1) / 2 on.
  valid,  ///< The n - k + 1 that lie inside the image.

  // As MATLAB's conv2 and filter2 have them.
  conv2_same,   ///< As `same`, but from index k / 2 on.
  conv2_valid,  ///< As `valid`, but none, not an error, if the window does not fit.
};

/// How an image `a b c d` continues beyond its edge.
enum class Boundary : unsigned char {
  constant,  ///< fill fill | a b c d | fill fill
  nearest,   ///< a a | a b c d | d d
  reflect,   ///< b a | a b c d | d c
  mirror,    ///< c b | a b c d | c b
  wrap,      ///< c d | a b c d | a b
};

/// How `match` scores a window r of the region against the template t. A prime marks a side less
/// its own mean.
enum class Metric : unsigned char {
  product,  ///< Σ r t
  ssd,      ///< Σ (r - t)²
  zssd,     ///< Σ (r' - t')²
  sad,      ///< Σ |r - t|
  zncc,     ///< Σ r' t' / √(Σ r'² Σ t'²), in [-1, 1]; 0 for a flat window, NaN for a flat template.
};

enum class Interpolation : unsigned char {
  nearest,  ///< The pixel at floor(x + 0.5).
  linear,
  cubic,   ///< Keys' kernel with a = -0.5.
  spline,  ///< The interpolating cubic B-spline of the extended image. Not for `resize`.
  area,    ///< The mean over each output pixel. Only for `resize`.
};

/// How a best whole-pixel position becomes a fractional one.
enum class Refine : unsigned char {
  none,
  quadratic,  ///< The peak of a 2-D quadratic fitted to the 3 x 3 scores around it.
  /// Gauss-Newton steps from there, with the template's gradients and cubic B-spline interpolation
  /// of the region, blind to gain and offset. If they stray by a pixel, `quadratic` stands.
  gradient,
  deform,  ///< `track` only: coarse to fine, with windows that follow the field.
};

/// What became of one measurement. Arrays of it are uint8.
enum class Status : unsigned char {
  ok,
  edge,       ///< The best position lies on the rim of the search.
  undefined,  ///< There is nothing to match.
  outlier,    ///< `track` only: the vector disagrees with its neighbours.
  weak,       ///< Chance could explain the peak.
};

/// The motions that `align` fits.
enum class Model : unsigned char {
  translation,
  rigid,  ///< A turn and a translation.
  affine,
};

}  // namespace tilewise
