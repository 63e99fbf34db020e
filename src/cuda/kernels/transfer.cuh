// Moving images between global and shared memory, with all of a block's threads.
#pragma once

#include "indexing.cuh"

namespace tilewise::device {

template <class T, class Element>
struct Move {
  bool wanted;
  const Element* from;
  T* to;
};

// Copies the packs `move(0)` to `move(count - 1)` to shared memory with all their loads in flight
// at once: asynchronously where the bits stay as they are, else through registers.
template <int count, int width, class T, Access access, class MakeMove>
TILEWISE_DEVICE void load_packs(const MakeMove& move) {
  using Element = TypeOf<access.type>;
  if constexpr (same_bits<T, Element> && access.in_parameters == 0) {
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      if (wanted) load_async<sizeof(T) * width>(to, from);
    }
  } else {
    Pack<Element, width> loaded[count];
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      loaded[k] = wanted ? load_pack<width>(from) : Pack<Element, width>{};
    }
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      if (wanted) store_pack(to, convert_pack<T>(loaded[k]));
    }
  }
}

// How many of `count` loads a thread has in flight, so that the last batch is not mostly empty.
constexpr int loads_at_once(int count, int width) {
  return divide_up(count, divide_up(count, width == 1 ? 16 : 8));
}

// Makes everything that this block has started to load visible to all its threads.
TILEWISE_DEVICE void finish_loads() {
  commit_loads();
  wait_for_loads();
  sync_block();
}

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
  constexpr int rows_at_once =
      divide_up(loads_at_once(divide_up(max_rows, down) * col_rounds, access.width), col_rounds);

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

  TILEWISE_UNROLL_BY(1)
  for (int row = 0; row < max_rows; row += rows_at_once * down) {
    load_packs<rows_at_once * col_rounds, access.width, T, access>([&](int k) {
      const int y = k / col_rounds * down;
      const int x = k % col_rounds * col_step;
      const bool has_col = x + col_step <= stack.cols || col + x < stack.cols;
      return Move<T, TypeOf<access.type>>{y < rows_left && has_col, from + offset(y, x),
                                          to + (y * stack.pitch + x)};
    });
    from += offset(rows_at_once * down, 0);
    to += rows_at_once * down * stack.pitch;
    rows_left -= rows_at_once * down;
  }
}

struct Rectangle {
  int top;
  int left;
  int rows;
  int cols;
};

template <class T, class Element>
struct ExtendedImage {
  const Element* first;
  int rows;
  int cols;
  T fill;
};

// The indices of [start, start + count) that lie inside an axis, counted from `start`.
struct Inside {
  int begin;
  int end;

  TILEWISE_DEVICE Inside(int start, int count, int size)
      : begin(smaller(larger(-start, 0), count)),
        end(larger(static_cast<int>(smaller(Long{size} - start, count)), begin)) {}

  TILEWISE_DEVICE int size() const { return end - begin; }

  // The i-th index that does not.
  TILEWISE_DEVICE int outside(int i) const { return i < begin ? i : i + size(); }
};

// Starts to load a part of an extended image, of about `usual_rows` by `usual_cols` pixels.
// `part.left` and `pitch` are multiples of the access's width, and a row of shared memory has room
// for `part.cols` rounded up to one.
template <int boundary, int threads, int usual_rows, int usual_cols, class T, Access access>
TILEWISE_DEVICE void load_extended(T* shared, int pitch, const Reader<access>& reader,
                                   const ExtendedImage<T, TypeOf<access.type>>& image,
                                   const Rectangle& part) {
  using PackMove = Move<T, TypeOf<access.type>>;
  constexpr int width = access.width;
  const Inside rows(part.top, part.rows, image.rows);
  const Inside cols(part.left, part.cols, image.cols);

  // The columns inside the image go in packs. A thread keeps to one column of them.
  constexpr int across = smaller(divide_up(usual_cols, width), threads);
  constexpr int down = threads / across;
  constexpr int at_once = loads_at_once(divide_up(usual_rows, down), width);
  const Division place = divide<across>(thread_index());
  TILEWISE_UNROLL_BY(1)
  for (int col = cols.begin + place.remainder * width; col < cols.end && place.quotient < down;
       col += across * width) {
    const auto* column = image.first + reader.offset(0, part.left + col);
    TILEWISE_UNROLL_BY(1)
    for (int row = rows.begin + place.quotient; row < rows.end; row += at_once * down) {
      const auto* from = column + reader.offset(part.top + row, 0);
      T* to = shared + (row * pitch + col);
      load_packs<at_once, width, T, access>([&](int k) {
        return PackMove{k * down < rows.end - row, from + reader.offset(k * down, 0),
                        to + k * down * pitch};
      });
    }
    constexpr int edge_at_once = has_fill(boundary) ? 1 : 4;
    TILEWISE_UNROLL_BY(1)
    for (int i = place.quotient; i < part.rows - rows.size(); i += edge_at_once * down) {
      if constexpr (has_fill(boundary)) {
        store_pack(shared + (rows.outside(i) * pitch + col), repeated<width>(image.fill));
      } else {
        load_packs<edge_at_once, width, T, access>([&](int k) {
          const int row = rows.outside(i + k * down);
          const int source = extended_index<boundary>(part.top + row, image.rows);
          return PackMove{row < part.rows, column + reader.offset(source, 0),
                          shared + (row * pitch + col)};
        });
      }
    }
  }

  // The columns on either side are usually few, and go one pixel at a time.
  constexpr int side_across = 8;
  constexpr int side_down = threads / side_across;
  constexpr int side_at_once =
      has_fill(boundary) ? 1 : smaller(divide_up(usual_rows, side_down), 4);
  const Division side = divide<side_across>(thread_index());
  TILEWISE_UNROLL_BY(1)
  for (int i = side.remainder; i < part.cols - cols.size(); i += side_across) {
    const int col = cols.outside(i);
    const int source_col = extended_index<boundary>(part.left + col, image.cols);
    TILEWISE_UNROLL_BY(1)
    for (int first = side.quotient; first < part.rows; first += side_at_once * side_down) {
      if constexpr (has_fill(boundary)) {
        shared[first * pitch + col] = image.fill;
      } else {
        load_packs<side_at_once, 1, T, access>([&](int k) {
          const int row = first + k * side_down;
          const int source_row = extended_index<boundary>(part.top + row, image.rows);
          return PackMove{row < part.rows, image.first + reader.offset(source_row, source_col),
                          shared + (row * pitch + col)};
        });
      }
    }
  }
}

// Once all threads have written them, stores `rows` rows of shared memory as one dense run. `to` is
// aligned to `width` elements, and `width` divides `cols` unless the rows are dense already. This
// is a block's last act.
template <int max_rows, int cols, int pitch, int width, int threads, bool prefers_bulk = false,
          class T>
TILEWISE_DEVICE void store_run(T* to, const T* shared, int rows) {
  constexpr bool in_bulk =
      prefers_bulk && has_bulk_stores && pitch == cols && width * sizeof(T) == widest_access;
  if constexpr (in_bulk) publish_to_bulk_stores();
  sync_block();

  const auto in_shared = [shared](int index) {
    return shared + (index + divide<cols>(index).quotient * (pitch - cols));
  };
  // Single elements start at a line of global memory, so that a warp writes whole sectors.
  constexpr int line = 128 / sizeof(T);
  const int lead = width > 1 ? 0 : static_cast<int>(reinterpret_cast<Long>(to) / sizeof(T) % line);
  constexpr int rounds = divide_up(max_rows * cols + (width > 1 ? 0 : line), threads * width);
  const int count = rows * cols;
  const int in_packs = count / width * width;
  if constexpr (in_bulk) {
    if (thread_index() == 0 && in_packs > 0) {
      store_bulk(to, shared, in_packs * static_cast<int>(sizeof(T)));
      wait_for_bulk_stores();
    }
  } else {
    TILEWISE_UNROLL_BY(smaller(rounds, 12))
    for (int round = 0; round < rounds; ++round) {
      const int index = (round * threads + thread_index()) * width - lead;
      if (is_inside(index, in_packs)) store_result(to + index, load_pack<width>(in_shared(index)));
    }
  }
  if (cols % width != 0 && thread_index() < count % width) {
    const int index = count - 1 - thread_index();
    to[index] = *in_shared(index);
  }
}

}  // namespace tilewise::device
