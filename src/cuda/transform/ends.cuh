// The two ends of a transform: pixels or weights into a thread's points, and its points into
// outputs. Both note what the verdict needs, in shared memory.
#pragma once

#include "cuda/device/sums.cuh"
#include "cuda/transform/block_transform.cuh"
#include "cuda/transform/unit.cuh"

namespace tilewise::device {

template <TransformShape shape>
class Ends {
 public:
  using Transform = BlockTransform<shape>;
  using Real = TypeOf<shape.real>;
  using Result = TypeOf<shape.result>;
  using Points = typename Transform::Points;
  using Measures = portable::TileMeasures<Real>;

  TILEWISE_DEVICE Ends(const Unit<shape>& unit, const Transform& transform)
      : unit_(unit),
        y_(transform.first(0) >> shape.col_bits),
        x_(low_bits(transform.first(0), shape.col_bits)) {}

  // Finding a tile takes as long as a tenth of a transform, so one thread does it for the block,
  // and another finds the tile that it prefetches for. A barrier must follow.
  TILEWISE_DEVICE void find_tiles() const {
    if (thread_index() >= (prefetches_pixels ? 2 : 1)) return;
    const TransformArguments& arguments = unit_.arguments;
    const int ahead = unit_.place + thread_index() * arguments.units_ahead;
    const Tile tile = Unit<shape>(arguments, nullptr, smaller(ahead, arguments.units - 1)).tile();
    Place& own = place(thread_index());
    if constexpr (shape.writes_result()) {
      own.outputs = unit_.outputs_of(tile);
      own.windows = is_match ? unit_.windows_of(tile) : nullptr;
      own.output_rows = tile.rows;
      own.output_cols = tile.cols;
    }
    if constexpr (shape.reads_operand()) {
      own.image = Reader<shape.images>(arguments.images).item(tile.item);
      own.rows = unit_.rows_of(tile);
      own.cols = unit_.cols_of(tile);
    }
  }

  // Brings into the L2 cache what this block will read last, and what the next one here will read
  // first.
  TILEWISE_DEVICE void prefetch_tiles() const {
    const Place& own = place();
    if constexpr (is_match && shape.writes_result() && shape.tile_blocks() == 1) {
      prefetch_rows(own.windows, own.output_rows, own.output_cols, unit_.arguments.out_cols);
    }
    if constexpr (prefetches_pixels) {
      const Place& next = place(1);
      prefetch_rows(next.image + unit_.offset_of(next.rows.start + next.rows.inside.begin,
                                                 next.cols.start + next.cols.inside.begin),
                    next.rows.inside.size(), next.cols.inside.size(), unit_.offset_of(1, 0));
    }
  }

  // The weights also take the scale that the two transforms leave out.
  TILEWISE_DEVICE void load_weights(Points& points) const {
    const portable::MaskMeasures measures = unit_.mask_state().measures;
    const portable::Split split = unit_.split();
    const auto weight = unit_.weights();
    gather(points, {0, unit_.arguments.mask_rows}, {0, unit_.arguments.mask_cols},
           [&](int y, int x) {
             Real value = weight(y, x);
             if constexpr (is_match) value = static_cast<Real>(measures.weight_of(value));
             if constexpr (shape.is_split()) value = split.weight(value);
             return value * (Real{1} / (1 << shape.tile_bits()));
           });
  }

  TILEWISE_DEVICE void load_pixels(Points& points) const {
    const int pixels = load_tile(points);
    if constexpr (!is_match) find_level();
    Real squares = squares_of(points);
    if (!(squares < Measures::none)) {
      for_each_value(points,
                     [](Real& value) { value = fabs(value) <= Measures::none ? value : 0; });
      squares = squares_of(points);
      raise_flag(unit_.arguments.marks->has_dropped_pixels);
    }
    sync_warp();
    Measures measures{.squares = sum_over_lanes<warp_size>(squares), .least_pixel = 0};
    if constexpr (!is_match) measures.level = note_dimness(points, pixels, measures.squares);
    if constexpr (!is_match && shape.is_retry != 0) {
      Real least = Measures::none;
      for_each_value(points,
                     [&](Real value) { least = value == 0 ? least : fmin(least, fabs(value)); });
      measures.least_pixel = least_size_in_warp(least);
    }
    if constexpr (shape.is_split()) {
      const portable::Split split = unit_.split();
      for_each_value(points, [&](Real& value) { value = split.pixel(value); });
      measures.squares = sum_over_lanes<warp_size>(squares_of(points));
    }
    if (thread_index() % warp_size == 0) own_measures() = measures;
  }

  TILEWISE_DEVICE void store_outputs(Points& points) const {
    Real largest = 0;
    for_each_value(points, [&](Real value) { largest = fmax(largest, fabs(value)); });
    const Real largest_sum = greatest_size_in_warp(largest);
    Real least = Measures::none;
    if constexpr (is_match || shape.is_split()) {
      TILEWISE_UNROLL
      for (int k = 0; k < count; ++k) Transform::own_slot(k) = points[k];
      least = finish_tile();
    } else {
      least = fmin(store_half<0>(points), store_half<1>(points));
    }
    sync_warp();
    const Real least_support = least_size_in_warp(fmax(least, Real{0}));
    if (thread_index() % warp_size != 0) return;
    if constexpr (!shape.reads_operand()) own_measures() = {};
    own_measures().largest_sum = largest_sum;
    own_measures().least_support = least_support;
  }

  // What the whole block has noted, for one warp to call after a barrier.
  TILEWISE_DEVICE Measures block_measures() const {
    const int lane = thread_index() % warp_size;
    Measures measures = joined_in_warp(lane < warps ? warp_measures()[lane] : Measures{});
    if constexpr (!is_match && shape.reads_operand()) measures.dimness = window_dimness(lane);
    return measures;
  }

 private:
  static constexpr int count = Transform::count;
  static constexpr int warps = shape.bounds.threads / warp_size;
  static constexpr bool is_match = shape.metric != metrics::product;
  // With few blocks on a multiprocessor, none computes while another waits for its pixels.
  static constexpr bool prefetches_pixels =
      shape.reads_operand() && shape.tile_blocks() == 1 && shape.bounds.resident_blocks <= 2 &&
      shape.is_retry == 0 && shape.images.layout != layouts::strided;
  static constexpr double split_gain = 0x1p-12;  // The least that a split takes off an error.

  // A thread's points are a grid in the tile, with these sides and spacings.
  static constexpr int grid_rows = 1 << smaller(shape.row_bits, shape.thread_bits);
  static constexpr int grid_cols = count / grid_rows;
  static constexpr int row_step = (1 << shape.row_bits) / grid_rows;
  static constexpr int col_step = (1 << shape.col_bits) / grid_cols;

  // From a point's real part to its imaginary one.
  static constexpr int half_rows = shape.folds_cols != 0 ? 0 : 1 << shape.row_bits;
  static constexpr int half_cols = shape.folds_cols != 0 ? 1 << shape.col_bits : 0;

  // Where each thread has pixels of one column, dimness is kept by strips, of which a window meets
  // only a few.
  static constexpr bool has_strips =
      shape.tile_blocks() == 1 && grid_cols == 1 && shape.col_bits >= 3 && shape.col_bits <= 7;
  static constexpr int strip_threads = has_strips ? shape.strip_cols : warp_size;
  static constexpr int strips = has_strips ? (1 << shape.col_bits) / shape.strip_cols : 1;
  static constexpr int dimness_slots = shape.bounds.threads / strip_threads;

  struct alignas(16) Place {
    const TypeOf<shape.images.type>* image;
    Result* outputs;
    Axis rows;
    Axis cols;
    const Result* windows;
    int output_rows;
    int output_cols;
    float relative_level;
  };
  static_assert(2 * sizeof(Place) <= shape.measures_start);

  TILEWISE_DEVICE static Place& place(int ahead = 0) { return shared_at<Place>(0)[ahead]; }
  TILEWISE_DEVICE static Measures* warp_measures() {
    return shared_at<Measures>(shape.measures_start);
  }
  TILEWISE_DEVICE static Measures& own_measures() {
    return warp_measures()[thread_index() / warp_size];
  }
  TILEWISE_DEVICE static Real* dimness() { return shared_at<Real>(shape.dimness_start()); }

  static constexpr int dy(unsigned k) { return static_cast<int>(k / grid_cols) * row_step; }
  static constexpr int dx(unsigned k) { return static_cast<int>(k % grid_cols) * col_step; }
  static constexpr bool has(unsigned bits, int k) { return (bits >> k & 1) != 0; }

  // A bit for each of this thread's points of which that half lies in a rectangle of the tile.
  TILEWISE_DEVICE unsigned points_in(int half, const Range& rows, const Range& cols) const {
    const auto bits_before = [](int distance, unsigned step, int bits_each, int most) {
      const unsigned steps =
          smaller(divide_up(static_cast<unsigned>(larger(distance, 0)), step), unsigned(most));
      return static_cast<unsigned>((Long{1} << steps * bits_each) - 1);
    };
    const auto in_rows = [&](int end) {
      return bits_before(end - y_ - half * half_rows, row_step, grid_cols, grid_rows);
    };
    const auto in_cols = [&](int end) {
      return bits_before(end - x_ - half * half_cols, col_step, 1, grid_cols);
    };
    constexpr auto each_row =
        static_cast<unsigned>(((Long{1} << count) - 1) / ((Long{1} << grid_cols) - 1));
    return (in_rows(rows.end) ^ in_rows(rows.begin)) &
           (in_cols(cols.end) ^ in_cols(cols.begin)) * each_row;
  }

  template <class Value>
  TILEWISE_DEVICE static Real& part(int half, Value& value) {
    return half == 0 ? value.re : value.im;
  }

  template <class Body>
  TILEWISE_DEVICE static void for_each_value(Points& points, const Body& body) {
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      body(points[k].re);
      body(points[k].im);
    }
  }

  TILEWISE_DEVICE static Real squares_of(Points& points) {
    Real sums[2] = {};
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      sums[0] += points[k].re * points[k].re;
      sums[1] += points[k].im * points[k].im;
    }
    const Real squares = sums[0] + sums[1];
    if (sizeof(Result) == 4 || squares != 0) return squares;
    // Pixels whose squares underflow are not black. The largest sum should show that too, but from
    // NVRTC 12.1 it does not.
    bool is_black = true;
    for_each_value(points, [&](Real value) { is_black &= value == 0; });
    return is_black ? 0 : static_cast<Real>(0x1p-1000);
  }

  // Calls `body(k, address)` for some of this thread's points in an array, from the one at `row`
  // on.
  template <int points, class T, class Body>
  TILEWISE_DEVICE static void walk(T* row, Long row_stride, Long col_stride, const Body& body) {
    row = stepped(row, 0);
    TILEWISE_UNROLL
    for (int k = 0; k < points; ++k) {
      if (k > 0 && dx(k) == 0) row = stepped(row, static_cast<int>(row_stride) * row_step);
      body(k, row + dx(k) * col_stride);
    }
  }

  // Sets the points in a rectangle to `value_at(y, x)`, and the others to 0. That is too much code
  // to unroll, and a loop cannot index registers, so the values pass through shared memory. This
  // and the next give how many values were not padding.
  template <class ValueAt>
  TILEWISE_DEVICE int gather(Points& points, const Range& rows, const Range& cols,
                             const ValueAt& value_at) const {
    constexpr int at_once = shape.is_for_masks != 0 && shape.is_retry == 0 ? 16 : 4;
    int found = 0;
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) Transform::own_slot(k) = {};
    TILEWISE_UNROLL_BY(1)
    for (int half = 0; half < 2; ++half) {
      unsigned wanted = points_in(half, rows, cols);
      found += count_bits(wanted);
      TILEWISE_UNROLL_BY(1)
      for (int done = 0; wanted != 0; done += at_once, wanted >>= at_once) {
        Real values[at_once];
        TILEWISE_UNROLL
        for (int k = 0; k < at_once; ++k) {
          // With no branch, the loads overlap.
          const int y = has(wanted, k) ? y_ + half * half_rows + dy(done + k) : 0;
          const int x = has(wanted, k) ? x_ + half * half_cols + dx(done + k) : 0;
          values[k] = value_at(y, x);
        }
        TILEWISE_UNROLL
        for (int k = 0; k < at_once; ++k)
          part(half, Transform::own_slot(done + k)) = has(wanted, k) ? values[k] : 0;
      }
    }
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) points[k] = Transform::own_slot(k);
    return found;
  }

  TILEWISE_DEVICE int load_tile(Points& points) const {
    const Place& tile = place();
    const Axis rows = tile.rows;
    const Axis cols = tile.cols;
    if (shape.boundary != boundaries::zero && (rows.is_cut() || cols.is_cut())) {
      return gather(points, {0, rows.needed}, {0, cols.needed}, [&](int y, int x) {
        return unit_.pixel(tile.image, rows.start + y, cols.start + x);
      });
    }

    // The mean of a few pixels, which every warp of the tile takes alike.
    Real pivot = 0;
    if constexpr (is_match) {
      const unsigned lane = thread_index() % warp_size;
      const auto sample = convert<Result>(
          tile.image[unit_.offset_of(rows.start + multiply_high(lane << 27, rows.needed),
                                     cols.start + multiply_high(13 * lane << 27, cols.needed))]);
      pivot = sum_over_lanes<warp_size>(sample * 0 == 0 ? Real{sample} / warp_size : 0);
    }
    int found = 0;
    TILEWISE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const unsigned inside = points_in(half, rows.inside, cols.inside);
      found += count_bits(inside);
      const auto* first = tile.image + unit_.offset_of(rows.start + y_ + half * half_rows,
                                                       cols.start + x_ + half * half_cols);
      walk<count>(first, unit_.arguments.images.row_stride, unit_.offset_of(0, 1),
                  [&](int k, const auto* pixel) {
                    part(half, points[k]) = has(inside, k) ? convert<Result>(*pixel) : pivot;
                  });
    }
    if constexpr (is_match) for_each_value(points, [&](Real& value) { value -= pivot; });
    return found;
  }

  // While the pixels are on their way.
  TILEWISE_DEVICE void find_level() const {
    if (thread_index() == 0) {
      Place& own = place();
      const MaskState& mask = unit_.mask_state();
      own.relative_level =
          static_cast<float>(unit_.arguments.promise.template level_for<Real>(
                                 mask.measures, mask.gains[0], unit_.capped(own.rows, own.cols)) *
                             (shape.is_split() ? split_gain : 1));
    }
    sync_block();
  }

  template <class T>
  TILEWISE_DEVICE static void prefetch_rows(const T* first, int rows, int cols, Long stride) {
    constexpr int line = 128 / sizeof(T);
    constexpr int lines = divide_up(1 << shape.col_bits, line) + 1;
    TILEWISE_UNROLL_BY(1)
    for (int i = thread_index(); i < rows * lines; i += shape.bounds.threads) {
      const auto [y, x] = divide<lines>(i);
      if (x * line < cols + line - 1) prefetch(first + y * stride + smaller(x * line, cols - 1));
    }
  }

  // Each warp has a level of its own, which this gives. The least of them holds for all.
  TILEWISE_DEVICE Real note_dimness(const Points& points, int pixels, Real warp_squares) const {
    const int warp_pixels = sum_in_warp(pixels);
    const Real per_level =
        rsqrt(warp_squares * rough_quotient(1.0F, static_cast<float>(warp_pixels))) *
        rough_quotient(1.0F, place().relative_level);
    Real dim[2] = {static_cast<Real>(pixels), 0};
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) {
      dim[0] -= saturated(fabs(points[k].re) * per_level);
      dim[1] -= saturated(fabs(points[k].im) * per_level);
    }
    const Real sum = sum_over_lanes<strip_threads>(dim[0] + dim[1]);
    if (thread_index() % strip_threads == 0) dimness()[thread_index() / strip_threads] = sum;
    if (warp_pixels == 0) return Measures::none;
    return per_level > 0 ? rough_quotient(Real{1}, per_level) : 0;
  }

  // The most that one window can have.
  TILEWISE_DEVICE Real window_dimness(int lane) const {
    Real own = 0;
    TILEWISE_UNROLL
    for (int slot = 0; slot < dimness_slots; slot += warp_size) {
      if (slot + lane < dimness_slots) own += dimness()[slot + lane];
    }
    TILEWISE_UNROLL
    for (int distance = warp_size / 2; distance >= strips; distance /= 2)
      own += shuffle_xor(own, distance);
    const int reach =
        smaller(divide_up(unit_.arguments.mask_cols - 1, shape.strip_cols) + 1, int{strips});
    Real window = own;
    TILEWISE_UNROLL_BY(1)
    for (int i = 1; i < reach; ++i) window += shuffle(own, (lane + i) % strips);
    return greatest_size_in_warp(fmax(window, Real{0}));
  }

  TILEWISE_DEVICE static Result rounded(Real value, Real snap) {
    if (shape.is_retry != 0 && !is_match && fabs(value) <= snap) return 0;
    return static_cast<Result>(shape.is_whole != 0 ? rint(value) + 0 : value);
  }

  TILEWISE_DEVICE Long output_offset(int half, int k) const {
    return Long{y_ + half * half_rows + dy(k)} * unit_.arguments.out_cols +
           (x_ + half * half_cols + dx(k));
  }

  TILEWISE_DEVICE unsigned outputs_in(int half) const {
    return points_in(half, {0, place().output_rows}, {0, place().output_cols});
  }

  // This and the next give the least support.
  template <int half>
  TILEWISE_DEVICE Real store_half(Points& points) const {
    Result* first = place().outputs + output_offset(half, 0);
    const auto snap = static_cast<Real>(unit_.snap());
    const unsigned outputs = outputs_in(half);
    Real least = Measures::none;
    walk<count>(first, unit_.arguments.out_cols, 1, [&](int k, Result* output) {
      least = has(outputs, k) ? fmin(least, fabs(part(half, points[k]))) : least;
      if (has(outputs, k)) *output = rounded(part(half, points[k]), snap);
    });
    return least;
  }

  // For outputs that need another number from memory: a window's root, or an earlier sum.
  TILEWISE_DEVICE Real finish_tile() const {
    constexpr int at_once = sizeof(Real) == 4 ? 8 : 4;
    const int pitch = unit_.arguments.out_cols;
    const portable::Split split = unit_.split();
    const bool is_partial = shape.is_split() && split.split != portable::splits::fine_weights;
    const auto snap = static_cast<Real>(unit_.snap());
    const auto score_of = unit_.scorer();
    unsigned outputs[2] = {outputs_in(0), outputs_in(1)};
    Real least = Measures::none;
    TILEWISE_UNROLL_BY(1)
    for (int done = 0; (outputs[0] | outputs[1]) != 0; done += at_once) {
      Result others[2][at_once];
      TILEWISE_UNROLL
      for (int half = 0; half < 2; ++half) {
        const Result* first = is_match ? place().windows : place().outputs;
        walk<at_once>(first + output_offset(half, done), pitch, 1, [&](int k, const Result* from) {
          others[half][k] = has(outputs[half], k) ? *from : 1;
        });
      }
      TILEWISE_UNROLL
      for (int half = 0; half < 2; ++half) {
        walk<at_once>(
            place().outputs + output_offset(half, done), pitch, 1, [&](int k, Result* to) {
              const Real sum = part(half, Transform::own_slot(done + k));
              portable::Supported<Real> output;
              if constexpr (is_match) {
                output = score_of(sum, others[half][k]);
              } else {
                output.value = split.total(sum, [&] { return others[half][k]; });
                output.support = fabs(output.value);
              }
              const Result value =
                  is_partial ? static_cast<Result>(output.value) : rounded(output.value, snap);
              least = has(outputs[half], k) ? fmin(least, output.support) : least;
              if (has(outputs[half], k)) *to = value;
            });
        outputs[half] >>= at_once;
      }
    }
    return least;
  }

  const Unit<shape>& unit_;
  int y_;  // Of this thread's first point.
  int x_;
};

}  // namespace tilewise::device
