// The steps of deformation, a tile of cells at a time.
#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <variant>

#include "core/dispatch.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/deform/cell_sums.hpp"
#include "cpu/deform/rows.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {
namespace {

using deform::Window;

// Calls `body(item, corner, size)` for each tile.
template <class Body>
void for_each_tile(const portable::Cells& cells, Size tile, double cell_nanoseconds,
                   const Body& body) {
  const Tiling tiling{{cells.rows, cells.cols},
                      {part_length(cells.rows, tile.rows), part_length(cells.cols, tile.cols)}};
  parallel_for(cells.items * tiling.per_item(),
               static_cast<double>(tiling.tile_pixels()) * cell_nanoseconds,
               [&](std::int64_t begin, std::int64_t end) {
                 for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
                   const Rect rect = at.rect();
                   body(at.item(), xy_of({rect.top, rect.left}), xy_of({rect.rows, rect.cols}));
                 }
               });
}

using Extent = const portable::Xy<int>&;

template <class Step>
void solve(const Step& step, DType real) {
  with_real_type(real, [&]<class Real>(std::type_identity<Real>) {
    for_each_tile(step.cells, {4, 256}, 30, [&](std::int64_t item, Extent corner, Extent size) {
      const Step own = step;  // Which no store can alias.
      for (int y = corner.y; y < corner.y + size.y; ++y) {
        for (int x = corner.x; x < corner.x + size.x; ++x) apply<Real>(own, item, y, x);
      }
    });
  });
}

template <deform::OverWindows Step>
void solve(const Step& step, DType /*real*/) {
  using Sums = typename Step::Sums;
  constexpr int reach = Window::reach;
  constexpr int most_rows = 32;
  constexpr int most_cols = 128;
  constexpr int pitch = most_cols + 2 * reach;
  constexpr int plane = (most_rows + 2 * reach) * pitch;
  const auto solve_tile = [&](std::int64_t item, Extent corner, Extent size) {
    const Step own = step;
    const Scratch<float> terms(Sums::terms * plane);
    const int left = corner.x - reach;
    const int width = size.x + 2 * reach;
    const auto gather_row = [&](int row) {
      float* const to = &terms[row * pitch];
      const int y = corner.y + row - reach;
      const int begin = std::max(-left, 0);
      const int end = own.cells.has(y, 0) ? std::min(own.cells.cols - left, width) : begin;
      for (int k = 0; k < Sums::terms; ++k) {
        std::fill_n(to + k * plane, begin, 0.0F);
        std::fill(to + k * plane + end, to + k * plane + width, 0.0F);
      }
      for (int x = begin; x < end; ++x) {
        float cell[Sums::terms];
        deform::gather(own, item, y, left + x, cell);
        for (int k = 0; k < Sums::terms; ++k) to[k * plane + x] = cell[k];
      }
    };
    for (int row = 0; row < 2 * reach; ++row) gather_row(row);
    for (int y = 0; y < size.y; ++y) {
      gather_row(y + 2 * reach);
      float lines[Sums::lines][pitch];
      for (int k = 0; k < Sums::lines; ++k) {
        const auto [term, power] = Sums::of_line(k);
        sum_windows(&terms[term * plane + (y + reach) * pitch], pitch, own.window.down, power,
                    lines[k], width);
      }
      float sums[Sums::count][most_cols];
      for (int k = 0; k < Sums::count; ++k) {
        const auto [line, power] = Sums::of_sum(k);
        sum_windows(lines[line] + reach, 1, own.window.across, power, sums[k], size.x);
      }
      for (int x = 0; x < size.x; ++x) {
        Sums cell;
        for (int k = 0; k < Sums::count; ++k) cell.values[k] = sums[k][x];
        deform::finish(own, item, corner.y + y, corner.x + x, cell);
      }
    }
  };
  for_each_tile(step.cells, {most_rows, most_cols}, 2.0 * Sums::count, solve_tile);
}

void solve(const deform::TakeGauge& step, DType real) {
  with_real_type(real, [&]<class Real>(std::type_identity<Real>) {
    for (std::int64_t index = 0; index < step.cells.items; ++index)
      apply<Real>(step, portable::Solo{}, index);
  });
}

void solve(const deform::Reveal& step, DType real) {
  for_each_tile(
      step.cells, {1, step.cells.cols}, 1,
      [&](std::int64_t index, Extent corner, Extent) { reveal_row(step, real, index, corner.y); });
}

void solve(const deform::Halve& step, DType /*real*/) {
  for_each_tile(
      step.cells, {1, step.cells.cols}, 2,
      [&](std::int64_t index, Extent corner, Extent) { halve_row(step, index, corner.y); });
}

void solve(const deform::CutBands& step, DType /*real*/) {
  for_each_tile(
      step.cells, {1, step.cells.cols}, step.base.shifts != nullptr ? 20 : 0.5,
      [&](std::int64_t index, Extent corner, Extent) { band_row(step, index, corner.y); });
}

void solve(const deform::SumCells& step, DType /*real*/) {
  const Size tile(sum_tile_rows, std::max(sum_tile_pixels / step.cell.x, 1));
  for_each_tile(step.cells, tile, 4.0 * step.cell.x * step.cell.y,
                [&](std::int64_t item, Extent corner, Extent size) {
                  sum_cells(step, item, {corner.y, corner.x, size.y, size.x});
                });
}

}  // namespace

void run(const DeformProblem& problem) {
  std::visit([&](const auto& step) { solve(step, problem.real); }, problem.step);
}

}  // namespace tilewise::cpu
