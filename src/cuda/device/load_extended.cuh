// Loading a rectangle of an extended image, with all of a block's threads.
#pragma once

#include "cuda/device/load_packs.cuh"

namespace tilewise::device {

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
template <int boundary, int threads, int usual_rows, int usual_cols, class T, Access access,
          int channels>
TILEWISE_DEVICE void load_extended(T* shared, int pitch, const Reader<access, channels>& reader,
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
    const int source_col = extended_element<boundary, channels>(part.left + col, image.cols);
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

}  // namespace tilewise::device
