// What the kernels of deformation share: their step, and which cells are a block's.
#pragma once

#include "cuda/deform/parameters.hpp"
#include "cuda/device/elements.cuh"

using namespace tilewise;
using namespace tilewise::device;
namespace portable = tilewise::portable;

constexpr DeformShape shape = TILEWISE_CONSTANTS;

template <class... Steps>
struct Chosen : Pick<shape.step, Steps...> {};
using Step = deform::Steps<Chosen>::Type;

struct Corner {
  Long item;
  int y;
  int x;
};

TILEWISE_DEVICE Corner corner_of_block(const portable::Cells& cells, int rows, int cols) {
  const auto across = static_cast<unsigned>(divide_up(cells.cols, cols));
  const auto down = static_cast<unsigned>(divide_up(cells.rows, rows));
  const auto block = static_cast<unsigned>(block_index());
  return {block / across / down, static_cast<int>(block / across % down) * rows,
          static_cast<int>(block % across) * cols};
}

// Most steps take less time than a launch, so each lets the next one get ready at once.
TILEWISE_DEVICE void take_turn() {
  wait_for_previous_kernel();
  let_next_kernel_start();
}
