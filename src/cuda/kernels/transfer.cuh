// Moving images between global and shared memory, with all of a block's threads.
#pragma once

#include "indexing.cuh"

namespace tilewise::device {

template <class T, class Element>
struct Move {
  bool wanted;
  const Element* from;  // Null for the fill.
  T* to;
};

// Copies the packs `move(0)` to `move(count - 1)` to shared memory with all their loads in flight
// at once: asynchronously where the bits stay as they are, else through registers.
template <int count, int width, bool asynchronous, bool may_fill, class T, class MakeMove>
TILEWISE_DEVICE void load_packs(T fill, const MakeMove& move) {
  Pack<T, width> filled;
  TILEWISE_UNROLL
  for (int i = 0; i < width; ++i) filled.values[i] = fill;

  if constexpr (asynchronous) {
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      if (!wanted) continue;
      if (may_fill && from == nullptr) {
        store_pack(to, filled);
      } else {
        load_async<sizeof(T) * width>(to, from);
      }
    }
  } else {
    decltype(load_pack<width>(move(0).from)) loaded[count] = {};
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      if (wanted && (!may_fill || from != nullptr)) loaded[k] = load_pack<width>(from);
    }
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      const auto [wanted, from, to] = move(k);
      if (wanted) store_pack(to, may_fill && from == nullptr ? filled : convert_pack<T>(loaded[k]));
    }
  }
}

template <class T, Access access>
inline constexpr bool loads_asynchronously =
    same_bits<T, TypeOf<access.type>> && access.in_parameters == 0;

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

// Starts to load `count` images, of which `origin(i)` gives the first element. The block has at
// least `stack.items` threads.
template <Stack stack, int threads, class T, Access access, class Origin>
TILEWISE_DEVICE void load_stack(T* shared, const Reader<access>& reader, int count,
                                const Origin& origin) {
  using Element = TypeOf<access.type>;
  constexpr int row_packs = stack.cols / access.width;
  constexpr int item_packs = stack.rows * row_packs;

  // A packed batch is one run for the whole block. Otherwise each image has a team of threads, so
  // that a thread looks up one origin only.
  constexpr bool one_run = access.layout == layouts::packed || stack.items == 1;
  constexpr int team = one_run ? threads : threads / stack.items;
  constexpr int rounds = divide_up(one_run ? stack.items * item_packs : item_packs, team);
  const Division member = one_run ? Division{0, thread_index()} : divide<team>(thread_index());
  if (member.quotient >= count) return;
  const Element* first = origin(member.quotient);
  const int packs = one_run ? count * item_packs : item_packs;

  constexpr int at_once = divide_up(rounds, divide_up(rounds, access.width == 1 ? 16 : 8));
  TILEWISE_UNROLL_BY(1)
  for (int round = 0; round < rounds; round += at_once) {
    load_packs<at_once, access.width, loads_asynchronously<T, access>, false>(T{}, [&](int k) {
      const int pack = member.remainder + (round + k) * team;
      const auto [row, row_pack] = divide<row_packs>(pack);
      const int col = row_pack * access.width;
      const int item =
          one_run && stack.items > 1 ? divide<stack.rows>(row).quotient : member.quotient;
      const int gaps = one_run ? stack.item_pitch - stack.rows * stack.pitch : stack.item_pitch;
      const Long offset =
          access.layout >= layouts::dense ? pack * access.width : reader.offset(row, col);
      return Move<T, Element>{pack < packs, first + offset,
                              shared + (item * gaps + row * stack.pitch + col)};
    });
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

// Starts to load a part of an extended image, a warp a row. `part.left` and `pitch` are multiples
// of the access's width, and a row of shared memory has room for `part.cols` rounded up to one.
template <int boundary, int threads, int at_once, class T, Access access>
TILEWISE_DEVICE void load_extended(T* shared, int pitch, const Reader<access>& reader,
                                   const ExtendedImage<T, TypeOf<access.type>>& image,
                                   const Rectangle& part) {
  using Element = TypeOf<access.type>;
  constexpr int warps = threads / warp_size;
  const Division thread = divide<warp_size>(thread_index());
  const bool rows_inside = part.top >= 0 && part.top + part.rows <= image.rows;

  // Loads a column of packs from `source_col` of the image, or of fill if that is negative.
  const auto load_column = [&](auto width, int col, int source_col) {
    constexpr bool asynchronous = loads_asynchronously<T, access>;
    const Element* column = image.first + reader.offset(0, source_col);
    TILEWISE_UNROLL_BY(1)
    for (int row = thread.quotient; row < part.rows; row += warps * at_once) {
      T* to = shared + (row * pitch + col);
      if (rows_inside && source_col >= 0) {
        const Element* from = column + reader.offset(part.top + row, 0);
        load_packs<at_once, width.value, asynchronous, false>(image.fill, [&](int k) {
          return Move<T, Element>{row + k * warps < part.rows, from + reader.offset(k * warps, 0),
                                  to + k * warps * pitch};
        });
      } else {
        load_packs<at_once, width.value, asynchronous, has_fill(boundary)>(image.fill, [&](int k) {
          const int source_row = extended_index<boundary>(part.top + row + k * warps, image.rows);
          const bool is_fill = has_fill(boundary) && (source_row < 0 || source_col < 0);
          return Move<T, Element>{row + k * warps < part.rows,
                                  is_fill ? nullptr : column + reader.offset(source_row, 0),
                                  to + k * warps * pitch};
        });
      }
    }
  };

  // Columns inside the image go in packs; those on either side of them one by one.
  int begin = 0;
  int end = 0;
  if constexpr (access.width > 1) {
    begin = smaller(larger(-part.left, 0), part.cols);
    end = larger(static_cast<int>(smaller(Long{image.cols} - part.left, part.cols)), begin);
    TILEWISE_UNROLL_BY(1)
    for (int col = begin + thread.remainder * access.width; col < end;
         col += warp_size * access.width) {
      load_column(Constant<access.width>{}, col, part.left + col);
    }
  }
  TILEWISE_UNROLL_BY(1)
  for (int i = thread.remainder; i < part.cols - (end - begin); i += warp_size) {
    const int col = i < begin ? i : i + (end - begin);
    load_column(Constant<1>{}, col, extended_index<boundary>(part.left + col, image.cols));
  }
}

// Stores `rows` rows of shared memory as one dense run. `to` is aligned to `width` elements, and
// `width` divides `cols` unless the rows are dense already.
template <int max_rows, int cols, int pitch, int width, int threads, class T>
TILEWISE_DEVICE void store_run(T* to, const T* shared, int rows) {
  const auto in_shared = [shared](int index) {
    return shared + (index + divide<cols>(index).quotient * (pitch - cols));
  };
  // Single elements start at a line of global memory, so that a warp writes whole sectors.
  constexpr int line = 128 / sizeof(T);
  const int lead = width > 1 ? 0 : static_cast<int>(reinterpret_cast<Long>(to) / sizeof(T) % line);
  constexpr int rounds = divide_up(max_rows * cols + (width > 1 ? 0 : line), threads * width);
  const int count = rows * cols;
  TILEWISE_UNROLL_BY(smaller(rounds, 12))
  for (int round = 0; round < rounds; ++round) {
    const int index = (round * threads + thread_index()) * width - lead;
    if (is_inside(index, count / width * width)) {
      store_result(to + index, load_pack<width>(in_shared(index)));
    }
  }
  if (cols % width != 0 && thread_index() < count % width) {
    const int index = count - 1 - thread_index();
    to[index] = *in_shared(index);
  }
}

}  // namespace tilewise::device
