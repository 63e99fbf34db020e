// Loading whole images of a constant size, with all of a block's threads.
#pragma once

#include "cuda/device/load_packs.cuh"

namespace tilewise::device {

// Images of a constant size, one after the other in shared memory.
struct Stack {
  int items;
  int rows;
  int cols;
  int pitch;
  int item_pitch;
};

// How many of a team's threads to put side by side on a row, to finish in the fewest rounds. They
// cover at least a sector of memory.
constexpr int threads_across(int team, int rows, int row_packs) {
  const auto rounds = [&](int across) {
    return divide_up(row_packs, across) * divide_up(rows, team / across);
  };
  int best = smaller(row_packs, team);
  for (int across = best - 1; across >= 8; --across) {
    if (rounds(across) < rounds(best)) best = across;
  }
  return best;
}

// Starts to load `count` images, of which `origin(i)` gives the first element. The block has at
// least `stack.items` threads. A thread keeps to its columns, so a load needs little arithmetic.
template <Stack stack, int threads, class T, Access access, class Origin>
TILEWISE_DEVICE void load_stack(T* shared, const Reader<access>& reader, int count,
                                const Origin& origin) {
  // A packed batch is one tall image for the whole block. Otherwise each image has a team of
  // threads, so that a thread looks up one origin only.
  constexpr bool is_one_image = stack.items == 1 || (access.layout == layouts::packed &&
                                                     stack.item_pitch == stack.rows * stack.pitch);
  constexpr int team = is_one_image ? threads : threads / stack.items;
  constexpr int max_rows = is_one_image ? stack.items * stack.rows : stack.rows;
  constexpr int across = threads_across(team, max_rows, stack.cols / access.width);
  constexpr int down = team / across;
  constexpr int col_step = across * access.width;
  constexpr int col_rounds = divide_up(stack.cols, col_step);
  constexpr int row_rounds = divide_up(max_rows, down);
  constexpr int rows_at_once = smaller(
      divide_up(loads_at_once(row_rounds * col_rounds, access.width), col_rounds), row_rounds);

  const Division member = is_one_image ? Division{0, thread_index()} : divide<team>(thread_index());
  const Division place = divide<across>(member.remainder);
  if (member.quotient >= count || place.quotient >= down) return;
  const auto offset = [&](int row, int col) {
    return access.layout >= layouts::dense ? row * stack.cols + col : reader.offset(row, col);
  };
  const int col = place.remainder * access.width;
  const auto* from = origin(member.quotient) + offset(place.quotient, col);
  T* to = shared + (member.quotient * stack.item_pitch + place.quotient * stack.pitch + col);
  int rows_left =
      (is_one_image && stack.items > 1 ? count * stack.rows : stack.rows) - place.quotient;

  // Only the last rounds of a known number of rows need a test.
  constexpr int sure_rounds = is_one_image && stack.items > 1 ? 0 : max_rows / down;
  const auto load_rounds = [&](auto rounds, auto sure) {
    load_packs<rounds.value * col_rounds, access.width, T, access>([&](int k) {
      const int y = k / col_rounds * down;
      const int x = k % col_rounds * col_step;
      const bool has_row = k / col_rounds < sure.value || y < rows_left;
      const bool has_col = x + col_step <= stack.cols || col + x < stack.cols;
      return Move<T, TypeOf<access.type>>{has_row && has_col, from + offset(y, x),
                                          to + (y * stack.pitch + x)};
    });
  };
  constexpr int batches = (row_rounds - 1) / rows_at_once;  // Before the last.
  TILEWISE_UNROLL_BY(1)
  for (int batch = 0; batch < (sure_rounds > 0 ? batches : batches + 1); ++batch) {
    load_rounds(Constant<rows_at_once>{}, Constant<sure_rounds>{});
    from += offset(rows_at_once * down, 0);
    to += rows_at_once * down * stack.pitch;
    rows_left -= rows_at_once * down;
  }
  if constexpr (sure_rounds > 0) {
    constexpr int done = batches * rows_at_once;
    load_rounds(Constant<row_rounds - done>{}, Constant<sure_rounds - done>{});
  }
}

}  // namespace tilewise::device
