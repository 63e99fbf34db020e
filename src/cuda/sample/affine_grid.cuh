// Writes each matrix times (x, y, 1).
//
// A block takes a run of the result's points, wherever rows and items begin, so that every store is
// wide and coalesced. It first puts the matrices of the items that it touches in shared memory.
#pragma once

#include "cuda/sample/coordinates.cuh"

namespace tilewise::device {

constexpr GridShape shape = TILEWISE_CONSTANTS;
constexpr int threads = GridShape::threads;
constexpr int thread_points = larger(shape.store_width / 2, 1);
using Real = TypeOf<shape.real>;

// Small reads among a flood of writes are slow for both. So now and then a block fetches, in one
// go, the matrices of many blocks that are yet to start.
TILEWISE_DEVICE void prefetch_matrices(const Reader<shape.matrices>& reader, int first_item,
                                       int block_items, int items) {
  constexpr int blocks = 64;
  constexpr int lead = 4 * blocks;
  if (shape.matrices.in_parameters != 0 || block_index() % blocks != 0) return;
  const int end = smaller(first_item + (lead + blocks) * block_items, items);
  TILEWISE_UNROLL_BY(1)
  for (int item = first_item + lead * block_items + thread_index(); item < end; item += threads) {
    prefetch(reader.item(item));
  }
}

TILEWISE_DEVICE void write_grid(const GridArguments& arguments, const void* host_bytes) {
  const Long first = Long{block_index()} * arguments.block_points;
  const auto count = static_cast<int>(smaller(arguments.points - first, arguments.block_points));
  const Long first_row = first / arguments.cols.value;
  const auto first_item = static_cast<int>(first_row / arguments.rows.value);
  const auto first_x = static_cast<int>(first - first_row * arguments.cols.value);
  const auto first_y = static_cast<int>(first_row - Long{first_item} * arguments.rows.value);

  struct Place {
    int item;
    int y;
    int x;
  };
  const auto place_of = [&](int point) {
    const Division along = divide(first_x + point, arguments.cols);
    const Division down = divide(first_y + along.quotient, arguments.rows);
    return Place{down.quotient, down.remainder, along.remainder};
  };

  Affine* matrices = shared_at<Affine>(0);
  const Reader<shape.matrices> reader(arguments.matrices, host_bytes);
  const int last_item = place_of(count - 1).item;
  TILEWISE_UNROLL_BY(1)
  for (int i = thread_index(); i <= last_item; i += threads) {
    const auto given = read_matrix<shape.matrix_rows>(reader, first_item + i);
    matrices[i] = given.affine.or_nan(given.is_affine(arguments.band.whole));
  }
  prefetch_matrices(reader, first_item, last_item + 1, arguments.items);
  sync_block();

  const auto write = [&](auto points, int point) {
    Real values[2 * points.value];
    TILEWISE_UNROLL
    for (int k = 0; k < points.value; ++k) {
      const Place place = place_of(point + k);
      const Point<double> moved = matrices[place.item].at(arguments.band.first.x + place.x,
                                                          arguments.band.first.y + place.y);
      values[2 * k] = static_cast<Real>(moved.x);
      values[2 * k + 1] = static_cast<Real>(moved.y);
    }
    store_row<smaller(shape.store_width, 2 * points.value), true>(
        static_cast<Real*>(arguments.result) + 2 * (first + point), values);
  };
  int point = thread_index() * thread_points;
  TILEWISE_UNROLL_BY(2)
  for (; point + thread_points <= count; point += threads * thread_points) {
    write(Constant<thread_points>{}, point);
  }
  if (thread_points > 1 && point < count) write(Constant<1>{}, point);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, 4)
affine_grid(TILEWISE_PARAMETER GridArguments arguments,
            TILEWISE_PARAMETER HostBytes<shape.matrices.in_parameters> host) {
  write_grid(arguments, host.data());
}
