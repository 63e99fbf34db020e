#include "ops/sample/band_matrix.hpp"

#include <array>

#include "ops/call/inputs.hpp"

namespace tilewise::ops {

// The matrix may be on a GPU, where only a kernel can read it. Each new element is a weighted sum
// of a 1 and the three elements of its row: a correlation, with the 1 as the fill.
BandMatrix::BandMatrix(const Operand& whole, Size first, bool invert, const Worker& worker)
    : matrices(whole) {
  if (first == Size(0)) return;
  const auto x = static_cast<double>(first.cols);
  const auto y = static_cast<double>(first.rows);
  using Weights = std::array<double, 4>;
  std::array<std::array<Weights, 3>, 3> weights{};
  for (int row = 0; row < 3; ++row) {
    const double shift = std::array{x, y, 0.0}[row];
    weights[row] = {Weights{0, 1, 0, 0}, Weights{0, 0, 1, 0},
                    invert ? Weights{-shift, 0, 0, 1} : Weights{0, x, y, 1}};
  }
  Operand rows = cropped(whole, 0, {1, 3});
  rows.batch_strides = {whole.row_stride, 0};

  const Worker holder = whole.on_host ? Worker{} : worker;
  memory = holder.scratch(9 * sizeof(double));
  holder.run(CorrelateProblem{.batch = {.rank = 2, .extents = {whole.rows, 3}},
                              .images = rows,
                              .masks = {.data = weights.data(),
                                        .dtype = DType::float64,
                                        .cols = 4,
                                        .plane_stride = 4,
                                        .row_stride = 4,
                                        .batch_strides = {12, 4}},
                              .result = {.data = memory.get(), .dtype = DType::float64},
                              .padding = {.left = 1},
                              .extension = {.fill = 1}});
  matrices = {.data = memory.get(),
              .dtype = DType::float64,
              .on_host = whole.on_host,
              .rows = whole.rows,
              .cols = 3,
              .plane_stride = whole.pixels(),
              .row_stride = 3};
}

}  // namespace tilewise::ops
