// One pass's butterflies, on the points of one block.
//
// A thread holds the 16 or 32 points whose indices differ in one field of bits, and transforms
// along those bits: of the rows, of the columns, or some of each. The block then trades points
// through shared memory, and the field moves on. Going forwards it moves down, and leaves the
// frequencies in an order of its own. That needs no undoing, since masks get the same, and the way
// back starts from it.
#pragma once

#include "core/portable/fft.hpp"
#include "cuda/device/indexing.cuh"
#include "cuda/transform/parameters.hpp"

namespace tilewise::device {

constexpr int low_bits(int value, int count) { return value & ((1 << count) - 1); }

template <TransformShape shape>
class BlockTransform {
 public:
  using Real = TypeOf<shape.real>;
  using Value = portable::Complex<Real>;
  static constexpr int count = 1 << shape.thread_bits;
  using Points = Value[count];

  // An outer pass also has neighbours along the rows, so that its accesses coalesce. They fill the
  // lowest bits of a point's place in the block.
  static constexpr int spare_bits =
      shape.low_bit == 0 ? 0 : shape.block_bits - (shape.high_bit - shape.low_bit);
  static constexpr int top_bit = spare_bits + shape.high_bit - shape.low_bit;
  static constexpr int last_step = (top_bit - spare_bits - 1) / shape.thread_bits;

  // `block` counts within a tile.
  TILEWISE_DEVICE explicit BlockTransform(int block) {
    constexpr int below = shape.low_bit - spare_bits;
    first_ = shape.low_bit == 0
                 ? block << shape.block_bits
                 : (block >> below << shape.high_bit) | (low_bits(block, below) << spare_bits);
  }

  // In a step, point k of this thread has the index `first(step) + offset(step, k)` in its tile.
  TILEWISE_DEVICE int first(int step) const { return first_ + index_of(thread_place(step)); }
  static constexpr int offset(int step, int k) { return index_of(k << field_of(step)); }

  // Shared memory that only this thread uses before the first trade.
  TILEWISE_DEVICE static Value& own_slot(int k) { return slot(0, 0)[k * padded(1 << field_of(0))]; }

  // The block needs a barrier between this and its butterflies.
  TILEWISE_DEVICE static void fill_table() {
    TILEWISE_UNROLL_BY(1)
    for (int i = thread_index(); i < 1 << shape.table_bits(); i += shape.bounds.threads) {
      table()[i] = computed_root<shape.table_bits()>(i);
    }
    if constexpr (shape.first_roots() > 0) {
      TILEWISE_UNROLL_BY(1)
      for (int i = shape.bounds.threads - 1 - thread_index(); i < shape.first_roots();
           i += shape.bounds.threads) {
        const auto [k, j] = divide<shape.first_roots() / count>(i);
        first_roots()[i] = computed_root<shape.folded_bits() + 2>(j * (4 * k - 1));
      }
    }
  }

  template <int step = 0>
  TILEWISE_DEVICE void go_forwards(Points& points) const {
    constexpr Bits bits = bits_of(step);
    along_axis<portable::forwards, step, bits.split, bits.end>(points);
    along_axis<portable::forwards, step, bits.begin, bits.split>(points);
    if constexpr (step < last_step) {
      trade<step, step + 1>(points);
      go_forwards<step + 1>(points);
    }
  }

  template <int step = last_step>
  TILEWISE_DEVICE void go_back(Points& points) const {
    constexpr Bits bits = bits_of(step);
    along_axis<portable::backwards, step, bits.begin, bits.split>(points);
    along_axis<portable::backwards, step, bits.split, bits.end>(points);
    if constexpr (step > 0) {
      trade<step, step - 1>(points);
      go_back<step - 1>(points);
    }
  }

 private:
  // A step's bits of the place: those of the columns, and from `split` on those of the rows.
  struct Bits {
    int begin;
    int split;
    int end;
  };

  static constexpr Bits bits_of(int step) {
    const int end = top_bit - step * shape.thread_bits;
    const int begin = larger(end - shape.thread_bits, spare_bits);
    return {begin, smaller(larger(shape.col_bits - shape.low_bit + spare_bits, begin), end), end};
  }

  static constexpr int field_of(int step) {
    return smaller(bits_of(step).begin, shape.block_bits - shape.thread_bits);
  }

  static constexpr int index_of(int place) {
    return (place >> spare_bits << shape.low_bit) + low_bits(place, spare_bits);
  }

  TILEWISE_DEVICE static int thread_place(int step) {
    const int field = field_of(step);
    if (field == shape.block_bits - shape.thread_bits) return thread_index();
    return (thread_index() >> field << (field + shape.thread_bits)) +
           low_bits(thread_index(), field);
  }

  // With one spare slot for each thread's worth of points, no field has bank conflicts.
  static constexpr int padded(int place) { return place + (place >> shape.thread_bits); }

  TILEWISE_DEVICE static Value* slot(int step, int k) {
    return shared_at<Value>(shape.points_start()) + padded(thread_place(step)) +
           padded(k << field_of(step));
  }

  // A thread writes where it last read, so one barrier is enough.
  template <int from, int to>
  TILEWISE_DEVICE static void trade(Points& points) {
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) *slot(from, k) = points[k];
    sync_block();
    TILEWISE_UNROLL
    for (int k = 0; k < count; ++k) points[k] = *slot(to, k);
  }

  TILEWISE_DEVICE static Value* table() { return shared_at<Value>(shape.table_start()); }
  TILEWISE_DEVICE static Value* first_roots() { return table() + (1 << shape.table_bits()); }

  // exp(-2πi exponent / 2^bits)
  template <int bits>
  TILEWISE_DEVICE static Value computed_root(int exponent) {
    using Angle = Either<(bits > 24), double, Real>;
    Angle sine = 0;
    Angle cosine = 0;
    sine_and_cosine_of_pi_times(static_cast<Angle>(exponent) * (Angle{-2} / (1 << bits)), sine,
                                cosine);
    return {static_cast<Real>(cosine), static_cast<Real>(sine)};
  }

  // Multiplies value k by the root with the exponent j k, or j (k - 1/4) after a twist. Beyond the
  // tables, a few roots give the rest.
  template <int sign, int bits, int values, int stride, bool is_twisted>
  TILEWISE_DEVICE static void twiddle(Value* first, int j) {
    Value fine[4];
    Value coarse{};
    TILEWISE_UNROLL
    for (int k = is_twisted ? 0 : 1; k < values; ++k) {
      Value root;
      if constexpr (is_twisted && shape.first_roots() > 0) {
        root = first_roots()[k * (shape.first_roots() / count) + j];
      } else if constexpr (!is_twisted && bits <= shape.table_bits()) {
        root = table()[(j << (shape.table_bits() - bits)) * k];
      } else if (k < 4) {
        root = fine[k] =
            is_twisted ? computed_root<bits + 2>(j * (4 * k - 1)) : computed_root<bits>(j * k);
      } else {
        if (k % 4 == 0) coarse = computed_root<bits>(j * k);
        root = k % 4 == 0 && !is_twisted ? coarse : coarse.times(fine[k % 4]);
      }
      first[k * stride] = first[k * stride].template times<-sign>(root);
    }
  }

  template <int sign, int step, int begin, int end>
  TILEWISE_DEVICE void along_axis(Points& points) const {
    if constexpr (begin < end) {
      constexpr int values = 1 << (end - begin);
      constexpr int stride = 1 << (begin - field_of(step));
      constexpr int lowest = begin - spare_bits + shape.low_bit;  // In the tile's index.
      constexpr int axis = lowest >= shape.col_bits ? shape.col_bits : 0;
      constexpr int bits_left = lowest - axis;
      constexpr bool is_twisted = shape.is_outermost() && end == top_bit && shape.folded_bits() > 0;
      TILEWISE_UNROLL
      for (int line = 0; line < count / values; ++line) {
        const int k = line / stride * stride * values + line % stride;
        const auto turn = [&] {
          if constexpr (bits_left > 0) {
            const int j = low_bits(first(step) >> axis, bits_left) +
                          low_bits(offset(step, k) >> axis, bits_left);
            twiddle<sign, bits_left + end - begin, values, stride, is_twisted>(points + k, j);
          }
        };
        const auto twist = [&] {
          if constexpr (is_twisted) portable::twist<Real, sign, end - begin>(points + k, stride);
        };
        sign == portable::forwards ? twist() : turn();
        portable::transform<Real, sign, end - begin>(points + k, stride, points + k, stride);
        sign == portable::forwards ? turn() : twist();
      }
    }
  }

  int first_;
};

}  // namespace tilewise::device
