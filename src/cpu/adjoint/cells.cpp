// The steps of portable/adjoint/cells.hpp. A thread takes runs of the result's rows.
#include <algorithm>
#include <array>
#include <cstdint>
#include <variant>

#include "core/adjoint/problems.hpp"
#include "core/parallel.hpp"
#include "cpu/adjoint/pixels.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t run_cells = 512;

template <class T>
using Inputs = std::array<Pixels<T>, portable::cells::max_inputs>;

template <class T>
Inputs<T> inputs_of(const CellProblem& problem, std::int64_t item) {
  static constexpr std::conditional_t<std::is_void_v<T>, double, T> one = 1;
  const Operand ones{
      .data = &one, .dtype = dtype_of<decltype(one)>(), .row_stride = 0, .col_stride = 0};
  Inputs<T> inputs;
  std::ranges::transform(problem.inputs, inputs.begin(), [&](const Operand& input) {
    return input.data == nullptr
               ? Pixels<T>(ones, 0)
               : Pixels<T>(input, problem.batch.offset(input.batch_strides, item));
  });
  return inputs;
}

template <class T>
void compute(const CellProblem& problem, std::int64_t item, const Rect& tile, double* values) {
  const Inputs<T> in = inputs_of<T>(problem, item);
  const auto fill = [&](const auto step) {
    for (auto y = static_cast<int>(tile.top); y < tile.top + tile.rows; ++y) {
      for (auto x = static_cast<int>(tile.left); x < tile.left + tile.cols; ++x) {
        *values++ = step.at(y, x, in[0], in[1], in[2], in[3], in[4], in[5]);
      }
    }
  };
  std::visit(fill, problem.step);
}

}  // namespace

void run(const CellProblem& problem) {
  const bool are_floats = std::ranges::all_of(
      problem.inputs, [](const Operand& input) { return input.dtype == DType::float32; });
  const auto cells = static_cast<std::int64_t>(std::min(1.0, 100 / problem.terms) * run_cells) + 1;
  const auto tiling = Tiling::runs({problem.result.rows, problem.result.cols}, cells);
  const auto compute_tiles = [&](std::int64_t begin, std::int64_t end) {
    std::array<double, run_cells + 1> values;
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      const Rect tile = at.rect();
      (are_floats ? compute<float> : compute<void>)(problem, at.item(), tile, values.data());
      store(problem.result, at.first_pixel(), values.data(), tile.rows * tile.cols);
    }
  };
  parallel_for(problem.batch.count() * tiling.per_item(),
               50 + 2 * problem.terms * static_cast<double>(tiling.tile_pixels()), compute_tiles);
}

}  // namespace tilewise::cpu
