// One of the steps of core/portable/adjoint/cells.hpp. A thread has a few cells of one row.
#pragma once

#include "cuda/adjoint/parameters.hpp"
#include "cuda/device/indexing.cuh"

namespace tilewise::device {

constexpr CellShape shape = TILEWISE_CONSTANTS;
using Real = TypeOf<shape.real>;

namespace cells = portable::cells;

// In the order of CellProblem's variant.
using Step = Pick<shape.step, cells::Combine, cells::Fold, cells::CorrelationFactor, cells::Signs,
                  cells::GridRows, cells::ResizeTotals, cells::ResizeTable, cells::ResizeBack,
                  cells::Map, cells::Chain>::Type;

template <int index>
TILEWISE_DEVICE auto input(const CellArguments& arguments, int item, const void* host_bytes) {
  constexpr Access access = shape.inputs[index];
  if constexpr (access.type == CellShape::absent) {
    return [](int, int) { return 1.0; };
  } else {
    const Reader<access> reader(arguments.inputs[index], host_bytes);
    return [reader, first = reader.item(item)](int y, int x) {
      return convert<double>(first[reader.offset(y, x)]);
    };
  }
}

TILEWISE_DEVICE void compute_cells(const CellArguments& arguments, const void* host_bytes) {
  const auto [down, across] = divide(block_index(), arguments.blocks_across);
  const int lanes = 1 << arguments.lane_bits;
  const Long row = (Long{down} * CellShape::threads + thread_index()) >> arguments.lane_bits;
  if (row >= arguments.rows) return;
  // Dividing 64 bits takes longer than most steps do.
  const auto item =
      static_cast<int>(row >> 32 == 0 ? static_cast<unsigned>(row) / arguments.item_rows
                                      : row / arguments.item_rows);
  const auto y = static_cast<int>(row - Long{item} * arguments.item_rows);
  const int first = across * lanes * shape.cells_each + (thread_index() & (lanes - 1));
  if (first >= arguments.cols) return;

  Step step;
  memcpy(&step, arguments.step, sizeof(step));
  const auto a = input<0>(arguments, item, host_bytes);
  const auto b = input<1>(arguments, item, host_bytes);
  const auto c = input<2>(arguments, item, host_bytes);
  const auto d = input<3>(arguments, item, host_bytes);
  const auto e = input<4>(arguments, item, host_bytes);
  const auto f = input<5>(arguments, item, host_bytes);
  Real values[shape.cells_each];
  TILEWISE_UNROLL
  for (int i = 0; i < shape.cells_each; ++i) {
    // Beyond the row a thread repeats its first cell, since a branch would keep the loads apart.
    const int x = first + i * lanes < arguments.cols ? first + i * lanes : first;
    values[i] = static_cast<Real>(step.at(y, x, a, b, c, d, e, f));
  }
  Real* result = static_cast<Real*>(arguments.result) + row * arguments.cols;
  TILEWISE_UNROLL
  for (int i = 0; i < shape.cells_each; ++i) {
    if (first + i * lanes < arguments.cols) result[first + i * lanes] = values[i];
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(CellShape::threads, shape.resident_blocks)
cell_step(TILEWISE_PARAMETER CellArguments arguments,
          TILEWISE_PARAMETER HostBytes<shape.inputs[0].in_parameters> host) {
  compute_cells(arguments, host.data());
}
