// A matrix product: many sets of weights on one stack, or all pairs of two sets of images.
//
// A block has a tile of the result, and a thread a few packs of its rows and of its columns, in
// registers. A step takes `depth` terms: while the threads multiply one step's panels out of shared
// memory, the next step's are on their way into their registers. From there they are converted and
// stored term by term, so the arithmetic knows no type, stride or edge.
//
// A running sum takes one round of terms, and then joins the total, which waits in shared memory.
//
// In float64 the matrix units do the same multiply-adds at twice the rate. A warp then has 8 by 4
// of the threads, and each reads only its share of the warp's factors.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/sums/parameters.hpp"

namespace tilewise::device {

constexpr MultiplyShape shape = TILEWISE_CONSTANTS;
constexpr int threads = shape.bounds.threads;
using Real = TypeOf<shape.real>;

constexpr bool uses_matrix_units = shape.uses_matrix_units != 0;

// Four lanes take every other one of eight terms, which lie in different banks.
TILEWISE_DEVICE int own_term() { return uses_matrix_units ? thread_index() % 4 * 2 : 0; }

// One factor's share of a step. Its lines are the rows of the left matrix, or the right's columns.
template <FactorShape factor, int first_element>
class Panel {
 public:
  TILEWISE_DEVICE Panel(const Factor& source, const void* host_bytes, int item, int first_line,
                        int first_term, int first_read)
      : source_(source),
        first_line_(first_line),
        stored_at_(byte_of(own())),
        read_at_(byte_of({first_read, own_term()})) {
    next_ = Reader<factor.access>(source.items, host_bytes).item(item);
    if constexpr (factor.folds_lines == 0) next_ += (first_line + own().line) * source.lines.stride;
    if constexpr (factor.folds_terms == 0) next_ += (first_term + own().term) * source.terms.stride;
  }

  // Takes the steps in order. What lies beyond the matrix is 0 in both factors, and spreads no NaN.
  template <bool is_whole>
  TILEWISE_DEVICE void fetch(int first_term, int end_term) {
    const int line = first_line_ + own().line;
    const int term = first_term + own().term;
    TILEWISE_UNROLL
    for (int p = 0; p < packs; ++p) {
      const Place more = place_of(p * threads);
      const Long offset =
          offset_along<factor.folds_lines, !by_terms>(source_.lines, line, more.line) +
          offset_along<factor.folds_terms, by_terms>(source_.terms, term, more.term);
      const bool is_there =
          is_whole || (line + more.line < source_.line_count && term + more.term < end_term);
      fetched_[p] = {};
      if (is_there && takes_part()) fetched_[p] = load_pack<width>(next_ + offset);
    }
  }

  TILEWISE_DEVICE void advance() {
    if constexpr (factor.folds_terms == 0) {
      next_ += offset_along<0, by_terms>(source_.terms, 0, shape.depth);
    }
  }

  // `stage` is the first byte of either half of shared memory.
  TILEWISE_DEVICE void store(int stage) const {
    if (!takes_part()) return;
    TILEWISE_UNROLL
    for (int p = 0; p < packs; ++p) {
      const Place more = place_of(p * threads);
      Real* to = shared_at<Real>(stage + stored_at_) + (more.term * pitch + more.line);
      const Pack<Real, width> values = convert_pack<Real>(fetched_[p]);
      if constexpr (by_terms) {
        TILEWISE_UNROLL
        for (int i = 0; i < width; ++i) to[i * pitch] = values.values[i];
      } else {
        store_pack(to, values);
      }
    }
  }

  // All of a thread's lines, or the first of each run.
  template <int count>
  TILEWISE_DEVICE void read(int stage, int term, Real (&values)[count]) const {
    constexpr int length = count * run / factor.thread_lines;
    const Real* from = shared_at<Real>(stage + read_at_) + term * pitch;
    TILEWISE_UNROLL
    for (int i = 0; i < count / length; ++i) {
      const Pack<Real, length> pack = load_pack<length>(from + line_of(0, i * run));
      TILEWISE_UNROLL
      for (int j = 0; j < length; ++j) values[i * length + j] = pack.values[j];
    }
  }

  // Where in the tile a thread's line lies. Its runs alternate with those of the other threads.
  static constexpr int line_of(int thread, int index) {
    return (index / run * factor.threads + thread) * run + index % run;
  }

 private:
  using Element = TypeOf<factor.access.type>;
  static constexpr int run = shape.run_of(factor);
  static constexpr int pitch = shape.pitch_of(factor);
  static constexpr int width = factor.access.width;
  static constexpr bool by_terms = factor.by_terms != 0;
  static constexpr int all_packs = factor.lines() * shape.depth / width;
  static constexpr int packs = divide_up(all_packs, threads);

  struct Place {
    int line;
    int term;
  };

  // All sizes are powers of two, so the place of a sum of packs' numbers is the sum of theirs.
  static constexpr Place place_of(unsigned pack) {
    constexpr unsigned across = (by_terms ? shape.depth : factor.lines()) / width;
    const auto near = static_cast<int>(pack % across * width);
    const auto far = static_cast<int>(pack / across);
    return by_terms ? Place{far, near} : Place{near, far};
  }

  TILEWISE_DEVICE static Place own() { return place_of(thread_index()); }
  TILEWISE_DEVICE static bool takes_part() {
    return all_packs >= threads || thread_index() < all_packs;
  }

  // The compiler would otherwise compute it anew in every step.
  TILEWISE_DEVICE static int byte_of(Place place) {
    return opaque((first_element + place.term * pitch + place.line) * bytes_of(shape.real));
  }

  // `next_` already holds the thread's own offset along an axis that does not fold.
  template <int folds, bool holds_packs>
  TILEWISE_DEVICE static Long offset_along(const Axis& axis, int own_index, int more) {
    const Long stride = holds_packs && width > 1 ? 1 : axis.stride;
    if constexpr (folds == 0) return more * stride;
    const auto [row, col] = divide(own_index + more, axis.fold_length);
    return row * axis.fold_stride + col * stride;
  }

  const Factor& source_;
  int first_line_;
  int stored_at_;
  int read_at_;
  const Element* next_;
  Pack<Element, width> fetched_[packs];
};

using Left = Panel<shape.left, 0>;
using Right = Panel<shape.right, shape.depth * shape.pitch_of(shape.left)>;

// A thread's place among those of the tile. Neighbouring lanes share a row or a column in turns,
// which lets shared memory serve half a warp at a time where it would serve a quarter.
struct Seat {
  int row;
  int col;
};

TILEWISE_DEVICE Seat own_seat() {
  if constexpr (uses_matrix_units) {
    const auto [warp, lane] = divide<warp_size>(thread_index());
    const auto [down, across] = divide<larger(shape.right.threads / 4, 1)>(warp);
    return {8 * down + lane / 4, 4 * across + lane % 4};
  }
  constexpr int pair = smaller(shape.left.threads, 2);
  const auto [pairs, in_pair] = divide<pair>(thread_index());
  const auto [pair_row, col] = divide<shape.right.threads>(pairs);
  return {pair_row * pair + in_pair, col};
}

// The matrix units take one column from each lane, of the eight that four neighbours sum.
TILEWISE_DEVICE int first_col_read() {
  if constexpr (!uses_matrix_units) return Right::line_of(own_seat().col, 0);
  return Right::line_of(own_seat().col / 4 * 4, 0) + thread_index() % warp_size / 4;
}

class Sums {
 public:
  TILEWISE_DEVICE Sums() {
    with_totals([](Real& /*sum*/, Real& total) { total = 0; });
  }

  TILEWISE_DEVICE void add_step(const Left& left_panel, const Right& right_panel, int stage) {
    TILEWISE_UNROLL
    for (int turn = 0; turn < shape.depth / (uses_matrix_units ? 4 : 1); ++turn) {
      const int term = uses_matrix_units ? turn / 2 * 8 + turn % 2 : turn;
      Real left[rows];
      Real right[cols / side];
      left_panel.read(stage, term, left);
      right_panel.read(stage, term, right);
      TILEWISE_UNROLL
      for (int i = 0; i < rows; i += side) {
        TILEWISE_UNROLL
        for (int j = 0; j < cols; j += side) add_products(i, j, left + i, right[j / side]);
      }
    }
  }

  // Each sum keeps what rounding left out of its total, so that no error grows with the rounds.
  TILEWISE_DEVICE void end_round() {
    with_totals([](Real& sum, Real& total) {
      const Real next = total + sum;
      const Real left_out = sum - (next - total);
      sum = left_out * 0 == 0 ? left_out : 0;  // It is NaN beside an infinite total.
      total = next;
    });
  }

  TILEWISE_DEVICE void store(Real* tile, Long row_stride, int tile_rows, int tile_cols) {
    with_totals([](Real& sum, const Real& total) { sum += total; });
    constexpr int width = shape.store_width;
    TILEWISE_UNROLL
    for (int i = 0; i < rows; ++i) {
      const int row = Left::line_of(own_seat().row, i);
      TILEWISE_UNROLL
      for (int j = 0; j < cols; j += width) {
        const int col = Right::line_of(own_seat().col, j);
        if (row >= tile_rows || col >= tile_cols) continue;
        Pack<Real, width> pack;
        TILEWISE_UNROLL
        for (int k = 0; k < width; ++k) pack.values[k] = sums_[i][j + k];
        store_result(tile + row * row_stride + col, pack);
      }
    }
  }

 private:
  static constexpr int rows = shape.left.thread_lines;
  static constexpr int cols = shape.right.thread_lines;

  static constexpr int side = uses_matrix_units ? 2 : 1;  // Of the sums that one instruction has.

  template <class T>
  TILEWISE_DEVICE void add_products(int i, int j, const T* left, T right) {
    if constexpr (uses_matrix_units && sizeof(T) == 8) {
      add_matrix_product(sums_[i] + j, sums_[i + 1] + j, left, right);
    } else {
      sums_[i][j] += *left * right;
    }
  }

  template <class Update>
  TILEWISE_DEVICE void with_totals(const Update& update) {
    if constexpr (shape.round_terms != 0) {
      constexpr int run = shape.run_of(shape.right);
      auto* totals = shared_at<Pack<Real, run>>(2 * shape.stage_bytes()) + thread_index();
      TILEWISE_UNROLL
      for (int first = 0; first < rows * cols; first += run, totals += threads) {
        Pack<Real, run> pack = *totals;
        TILEWISE_UNROLL
        for (int i = 0; i < run; ++i) update(sums_[first / cols][first % cols + i], pack.values[i]);
        *totals = pack;
      }
    }
  }

  Real sums_[rows][cols] = {};
};

// From the start of the result, or of a part's copy of it.
TILEWISE_DEVICE Long offset_of_result(const Source& items, int item) {
  constexpr Access access{.type = shape.real, .batch_rank = shape.result_rank};
  return Reader<access>(items).item(item) - static_cast<const Real*>(items.data);
}

TILEWISE_DEVICE void multiply_tile(const MultiplyArguments& arguments, const void* host_bytes) {
  const auto [outer, near] = divide(block_index(), arguments.near_tiles);
  const auto [copy, far] = divide(outer, arguments.far_tiles);
  const auto [item, part] = divide(copy, arguments.parts);
  const int top = (arguments.rows_are_near != 0 ? near : far) * shape.left.lines();
  const int first_col = (arguments.rows_are_near != 0 ? far : near) * shape.right.lines();
  const int begin = part * arguments.part_terms;
  const int end = smaller(begin + arguments.part_terms, arguments.terms);

  const int tile_rows = arguments.left.line_count - top;
  const int tile_cols = arguments.right.line_count - first_col;
  const bool is_whole = tile_rows >= shape.left.lines() && tile_cols >= shape.right.lines();
  const int last_whole_step = opaque(is_whole ? end - shape.depth : -1);

  Left left(arguments.left, host_bytes, item, top, begin, Left::line_of(own_seat().row, 0));
  Right right(arguments.right, nullptr, item, first_col, begin, first_col_read());
  // One branch serves both factors. With one each, tiles of 128 x 128 are a sixth slower.
  const auto fetch = [&](int term) {
    if (term <= last_whole_step) {
      left.fetch<true>(term, end);
      right.fetch<true>(term, end);
    } else {
      left.fetch<false>(term, end);
      right.fetch<false>(term, end);
    }
    left.advance();
    right.advance();
  };
  const auto store = [&](int stage) {
    left.store(stage);
    right.store(stage);
    sync_block();
  };

  let_next_kernel_start();
  fetch(begin);
  store(0);
  Sums sums;
  int stage = 0;
  TILEWISE_UNROLL_BY(1)
  for (int term = begin + shape.depth;; term += shape.depth) {
    fetch(term);
    sums.add_step(left, right, stage);
    if (term >= end) break;
    stage = shape.stage_bytes() - stage;
    store(stage);
    if (shape.round_terms != 0 && divide<larger(shape.round_terms, 1)>(term - begin).remainder == 0)
      sums.end_round();
  }
  sums.store(static_cast<Real*>(arguments.result) + part * arguments.part_stride +
                 offset_of_result(arguments.result_items, item) +
                 top * arguments.result_row_stride + first_col,
             arguments.result_row_stride, tile_rows, tile_cols);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
multiply(TILEWISE_PARAMETER MultiplyArguments arguments,
         TILEWISE_PARAMETER HostBytes<shape.left.access.in_parameters> host) {
  multiply_tile(arguments, host.data());
}
