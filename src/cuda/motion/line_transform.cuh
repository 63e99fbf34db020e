// Correlates real lines by Fourier transforms, in place and with one block. Unlike the kernels of
// cuda/transform it can be skipped item by item, and takes its length at run time. Its errors are
// not checked, since a survey's values all have about the same size.
//
// As on the CPU (cpu/fourier/fourier.hpp), the halves of a line are the two parts of a polynomial
// modulo x^N - i. A pass splits each block into up to eight, a thread a butterfly. Blocks that fit
// take their last passes in shared memory.
#pragma once

#include "core/portable/fft.hpp"
#include "cuda/device/elements.cuh"
#include "cuda/motion/parameters.hpp"

namespace tilewise::device {

template <int threads>
class LineTransform {
 public:
  TILEWISE_DEVICE explicit LineTransform(Long length) : points_(length / 2) {
    while (Long{1} << bits_ < points_) ++bits_;
    chunk_bits_ = bits_ <= TeamShape::chunk_bits ? bits_ : TeamShape::chunk_bits;
  }

  // Transforms the line. With a `spectrum` it goes on: times that, conjugated, and back.
  TILEWISE_COLD void run(float* line, const float* spectrum) const {
    const Points whole{line, line + points_, 0, points_, 62};
    float* const shared = shared_at<float>(TeamShape::sums_bytes);
    const int chunk_points = 1 << chunk_bits_;
    go_forwards(whole, bits_, chunk_bits_);
    TILEWISE_UNROLL_BY(1)
    for (Long first = 0; first < points_; first += chunk_points) {
      const Points chunk{shared, shared + TeamShape::chunk_pitch, first, chunk_points, 3};
      const auto for_each_point = [&](const auto& body) {
        TILEWISE_UNROLL_BY(2)
        for (int i = thread_index(); i < chunk_points; i += threads) body(i);
        sync_block();
      };
      for_each_point([&](int i) { chunk.set(i, whole.get(first + i)); });
      go_forwards(chunk, chunk_bits_, 0);
      if (spectrum != nullptr) {
        for_each_point([&](int i) {
          const Value other{spectrum[first + i], spectrum[points_ + first + i]};
          chunk.set(i, other.times<-1>(chunk.get(i)));
        });
        go_back(chunk, chunk_bits_, 0);
      }
      for_each_point([&](int i) { whole.set(first + i, chunk.get(i)); });
    }
    if (spectrum != nullptr) go_back(whole, bits_, chunk_bits_);
  }

 private:
  using Value = portable::Complex<float>;

  // Some of the line's points, from `first` on. Shared memory has a gap after each eight.
  struct Points {
    float* re;
    float* im;
    Long first;
    Long count;
    int gap_bits;

    TILEWISE_DEVICE Value get(Long i) const {
      return {re[i + (i >> gap_bits)], im[i + (i >> gap_bits)]};
    }
    TILEWISE_DEVICE void set(Long i, const Value& value) const {
      re[i + (i >> gap_bits)] = value.re;
      im[i + (i >> gap_bits)] = value.im;
    }
  };

  // Each pass takes the three bits of a point's index from `low` on, and the first as many as
  // exist.
  TILEWISE_DEVICE void go_forwards(const Points& points, int high, int last) const {
    for (int low = divide_up(high, 3) * 3 - 3; low >= last; low -= 3)
      pass<portable::forwards>(points, low);
  }
  TILEWISE_DEVICE void go_back(const Points& points, int high, int last) const {
    for (int low = last; low < high; low += 3) pass<portable::backwards>(points, low);
  }

  template <int sign>
  TILEWISE_COLD void pass(Points points, int low) const {
    const int left = bits_ - low;
    left == 1   ? butterflies<sign, 1>(points, low)
    : left == 2 ? butterflies<sign, 2>(points, low)
                : butterflies<sign, 3>(points, low);
    sync_block();
  }

  // The block that holds a point is taken modulo x^n - exp(iπ angle).
  TILEWISE_DEVICE float angle_of(Long point, int block_bits) const {
    float angle = 0.5F;
    TILEWISE_UNROLL_BY(1)
    for (int low = divide_up(bits_, 3) * 3 - 3; low >= block_bits; low -= 3) {
      const int left = bits_ - low;
      angle = (angle - 2 * static_cast<float>(static_cast<int>(point >> low) & 7)) *
              (left == 1   ? 0.5F
               : left == 2 ? 0.25F
                           : 0.125F);
    }
    return angle;
  }

  template <int sign, int bits>
  TILEWISE_DEVICE void butterflies(const Points& points, int low) const {
    constexpr int radix = 1 << bits;
    const Long stride = Long{1} << low;
    TILEWISE_UNROLL_BY(1)
    for (Long i = thread_index(); i < points.count >> bits; i += threads) {
      const Long start = (i >> low << (low + bits)) + (i & (stride - 1));
      Value values[radix];
      TILEWISE_UNROLL
      for (int k = 0; k < radix; ++k) values[k] = points.get(start + k * stride);
      Value root;
      sine_and_cosine_of_pi_times(angle_of(points.first + start, low + bits) * (1.0F / radix),
                                  root.im, root.re);
      if constexpr (sign == portable::backwards)
        portable::transform<float, sign, bits>(values, 1, values, 1);
      Value twiddle = root;
      TILEWISE_UNROLL
      for (int k = 1; k < radix; ++k, twiddle = twiddle.times(root))
        values[k] = values[k].template times<-sign>(twiddle);
      if constexpr (sign == portable::forwards)
        portable::transform<float, sign, bits>(values, 1, values, 1);
      TILEWISE_UNROLL
      for (int k = 0; k < radix; ++k) points.set(start + k * stride, values[k]);
    }
  }

  Long points_;
  int bits_ = 0;
  int chunk_bits_;
};

}  // namespace tilewise::device
