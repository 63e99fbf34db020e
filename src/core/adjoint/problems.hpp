// The problems that derivatives have besides those of the operations. They compute in their
// result's type unless they say otherwise.
#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "core/portable/adjoint/cells.hpp"
#include "core/problem.hpp"

namespace tilewise {

// A batch whose last axis may be summed over, and is then not one of the result's.
struct SummedBatch : Batch {
  bool sums_last_axis = false;

  [[nodiscard]] Batch items() const { return {sums_last_axis ? rank - 1 : rank, extents}; }
  [[nodiscard]] std::int64_t terms() const { return sums_last_axis ? extents[rank - 1] : 1; }
  [[nodiscard]] std::int64_t term_stride(const Operand& operand) const {
    return sums_last_axis ? operand.batch_strides[rank - 1] : 0;
  }
};

// One of the steps of portable/adjoint/cells.hpp. Absent inputs have no data, and only the first
// may be on the host while the work runs on a GPU.
struct CellProblem {
  using Step = std::variant<portable::cells::Combine, portable::cells::Fold,
                            portable::cells::CorrelationFactor, portable::cells::Signs,
                            portable::cells::GridRows, portable::cells::ResizeTotals,
                            portable::cells::ResizeTable, portable::cells::ResizeBack,
                            portable::cells::Map, portable::cells::Chain>;

  Step step;
  Batch batch;
  std::array<Operand, portable::cells::max_inputs> inputs;
  Result result;
  double terms = 1;  // Of an element, roughly.
};

// result[i, j] = Σ gradient[y, x] images[y - top + i, x - left + j], summed directly. With `flips`
// the result is turned by half a circle.
struct MaskAdjointProblem {
  SummedBatch batch;
  Operand gradient;
  Operand images;
  Result result;
  Padding padding;
  Extension extension;
  bool flips = false;
};

// A derivative of sampling images at stored points, or where a matrix leads.
struct SampleAdjointProblem {
  enum class Wanted : std::uint8_t {
    images,     // The gradient by them. They have a size but no data.
    positions,  // The gradient by points, or by the 3 x 3 matrix of a mapping, in float64.
    tangent,    // The change of the samples. Neither of these two is for `nearest`.
  };
  enum class Positions : std::uint8_t { points, affine, perspective };

  Wanted wanted = Wanted::images;
  Positions positions = Positions::points;
  SummedBatch batch;
  Operand given;  // The samples' gradient, or the change of the points or of a dense 3 x 3 matrix.
  Operand images;
  Operand coordinates;  // Points, or each a portable::Mapping as float64.
  Result result;
  Size samples;
  DType real = DType::float32;
  Interpolation interpolation = Interpolation::linear;  // For `spline`, images are coefficients.
  Extension extension;
  int origin = 0;

  [[nodiscard]] portable::Sampled sampled() const {
    return {xy_of({images.rows, images.cols}), origin};
  }
};

// The items of a batch as fields of positions, each of which serves some channels.
struct Channels {
  Batch fields;
  std::int64_t count = 1;
  std::int64_t gradient_stride = 0;

  explicit Channels(const SampleAdjointProblem& problem) : fields(problem.batch.items()) {
    const int last = fields.rank - 1;
    if (last < 0 || problem.coordinates.batch_strides[last] != 0) return;
    count = fields.extents[last];
    gradient_stride = problem.given.batch_strides[last];
    fields.rank = last;
  }
};

}  // namespace tilewise
