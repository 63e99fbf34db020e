// Checks and inverts the matrices for `stack`, a thread a frame.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/motion/parameters.hpp"

using namespace tilewise;
using namespace tilewise::device;
namespace portable = tilewise::portable;

constexpr StackWarpsShape shape = TILEWISE_CONSTANTS;

TILEWISE_KERNEL(shape.bounds.threads, 1)
stack_warps(TILEWISE_PARAMETER StackArguments arguments,
            TILEWISE_PARAMETER HostBytes<shape.matrices.in_parameters> host) {
  const int index = block_index() * shape.bounds.threads + thread_index();
  if (index >= arguments.items * arguments.frames) return;
  const Reader<shape.matrices> reader(arguments.small, host.data());
  const auto* first =
      reader.item(index / arguments.frames) + index % arguments.frames * reader.plane_stride();
  const auto matrix = portable::Projective::read(shape.matrix_rows, [&](int row, int col) {
    return convert<double>(first[reader.offset(row, col)]);
  });
  const portable::Xy<int> size{arguments.cols, arguments.rows};
  arguments.warps[index] = portable::Warp::of(matrix, true, size, size);
}
