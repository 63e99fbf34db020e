// What the operations hand to a back end: checked, broadcast, and never empty.
#pragma once

#include <array>
#include <cstdint>

#include "core/portable/affine.hpp"
#include "tilewise/options.hpp"
#include "tilewise/view.hpp"

namespace tilewise {

using BatchStrides = std::array<std::int64_t, max_batch_axes>;

inline portable::Xy<int> xy_of(Size size) {
  return {static_cast<int>(size.cols), static_cast<int>(size.rows)};
}

// The batch axes that all operands share, outermost first. Axes of extent 1 are gone, and
// neighbours are merged wherever every operand allows it, so a single image has rank 0.
struct Batch {
  int rank = 0;
  std::array<std::int64_t, max_batch_axes> extents{};

  [[nodiscard]] std::int64_t count() const {
    std::int64_t items = 1;
    for (int axis = 0; axis < rank; ++axis) items *= extents[axis];
    return items;
  }

  // The offset in elements of an operand's `item`, counted in row-major order.
  [[nodiscard]] std::int64_t offset(const BatchStrides& strides, std::int64_t item) const {
    std::int64_t elements = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      elements += item % extents[axis] * strides[axis];
      item /= extents[axis];
    }
    return rank == 0 ? 0 : elements + item * strides[0];
  }
};

// An input: for each item of the batch, planes x rows x cols elements of any DType. Strides count
// elements and may be negative. A zero batch stride is how a back end sees that items share an
// operand: a bank of masks, one template. Rows and columns are fewer than 2^30, except that
// weights have K columns. An axis of extent 1 has the stride that a dense item would have.
struct Operand {
  const void* data = nullptr;
  DType dtype = DType::float32;
  bool on_host = true;  // Masks, weights and matrices may be, although the work runs on a GPU.
  std::int64_t planes = 1;
  std::int64_t rows = 1;
  std::int64_t cols = 1;
  std::int64_t plane_stride = 1;
  std::int64_t row_stride = 1;
  std::int64_t col_stride = 1;
  BatchStrides batch_strides{};

  [[nodiscard]] std::int64_t pixels() const { return rows * cols; }

  // Whether each plane is one run of memory in row-major order.
  [[nodiscard]] bool has_dense_planes() const { return col_stride == 1 && row_stride == cols; }
};

// The output: dense and row-major, [batch..., rows, cols, channels], aligned to its element size
// only. Its type is also the type to compute in: float32 or float64 unless a problem says more.
//
// A problem that has a type `real` is one of pictures. It computes in that type, and rounds to the
// result's, which may be any. The result's channels are colours, and the planes of its images.
struct Result {
  void* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t rows = 1;
  std::int64_t cols = 1;
  std::int64_t channels = 1;

  [[nodiscard]] std::int64_t item_size() const { return rows * cols * channels; }
};

// How images continue beyond their edges, to any distance.
struct Extension {
  Boundary boundary = Boundary::constant;
  double fill = 0;
};

// The window of result[y, x] starts at (y - top, x - left) of the extended image. Both may be
// negative, and the result may end anywhere, as a band of a large one does.
struct Padding {
  std::int64_t top = 0;
  std::int64_t left = 0;
};

// result[y, x] = Σ masks[i, j] images[y - top + i, x - left + j]. A convolution arrives with the
// masks' strides negated.
struct CorrelateProblem {
  Batch batch;
  Operand images;
  Operand masks;
  Result result;
  Padding padding;
  Extension extension;
};

// result[y, x] = Σ weights[k] stack[k, y, x]. The stack has K planes and the weights K columns,
// whose stride may be 0.
struct WeightedSumProblem {
  Batch batch;
  Operand stack;
  Operand weights;
  Result result;
};

// The result has one element an item.
struct DotProblem {
  Batch batch;
  Operand a;
  Operand b;
  Result result;
};

// The result's type holds every value of both operands exactly (64-bit integers aside).
struct MatchProblem {
  Batch batch;
  Operand regions;
  Operand templates;
  Result result;
  Metric metric = Metric::zncc;
  bool skips_flat = false;  // Whether `zncc` of a flat window is NaN, and not 0.
};

// The result may also be int64 (exact) or int32 (modulo 2^32); the images are then integers of at
// most 32 bits, `fill` is whole, and `mean` is false.
struct BoxProblem {
  Batch batch;
  Operand images;
  Result result;
  Size window;
  Padding padding;
  Extension extension;
  bool mean = false;
};

// Matrices have 2 or 3 rows of 3, and the result has two channels, x and y. A matrix that is not
// finite or not affine gives NaN.
struct GridProblem {
  Batch batch;
  Operand matrices;
  Result result;
  portable::Band band{{}, xy_of({result.rows, result.cols})};
};

// What `spline` blends: the coefficients of the extended images, in the type `real`, with `margin`
// more of them on every side. They continue beyond that by the images' own boundary.
struct Spline {
  Operand coefficients;
  int margin = 0;
};

// The points have two planes, x and y, and the result's rows and columns. A NaN point gives NaN.
// An infinite one gives `fill` or the edge for `constant` and `nearest`, and NaN for the
// boundaries that repeat.
struct RemapProblem {
  Batch batch;
  Operand images;
  Operand points;
  Result result;
  Interpolation interpolation = Interpolation::linear;
  Extension extension;
  int origin = 0;             // Both coordinates of the first pixel.
  DType real = result.dtype;  // For 64-bit integers that `nearest` keeps, it is their own type.
  Spline spline{};
};

// Matrices are as in GridProblem. With `invert` they lead from the image to the result, and a
// singular one gives NaN.
struct WarpProblem {
  Batch batch;
  Operand images;
  Operand matrices;
  Result result;
  bool invert = true;
  Interpolation interpolation = Interpolation::linear;
  Extension extension;
  portable::Band band{{}, xy_of({result.rows, result.cols})};
  DType real = result.dtype;  // As in RemapProblem.
  Spline spline{};
  bool is_perspective = false;  // Then the third row divides, and infinity gives `fill`.
};

// These are in picture/.
struct PictureFilterProblem;
struct ResizeProblem;

// These are in motion.hpp, which few files need.
struct LocateProblem;
struct FieldProblem;
struct TeamProblem;
struct MeanProblem;
struct DeformProblem;

// These are in adjoint.hpp.
struct MaskAdjointProblem;
struct SampleAdjointProblem;
struct CellProblem;

// Any problem's arrays without their meaning, for code that moves or splits them.
struct Arrays {
  static constexpr int max_inputs = 4;
  static constexpr int max_results = 6;

  Batch batch;
  std::array<Operand, max_inputs> inputs;
  int input_count = 0;
  std::array<Result, max_results> results;
  int result_count = 1;
  Size first = 0;  // Where a result is a band of a larger one: its first row and column there.
};

}  // namespace tilewise
