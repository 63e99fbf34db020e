// The centred metrics on tiles of bytes, in place of tile_centring.cuh.
//
// All sums are exact integers. So the pixels need no pivot, and windows may slide by subtracting.
#pragma once

#include "cuda/match/tile_memory.cuh"

namespace tilewise::device {

template <MatchTilesShape shape>
class ByteMoments {
 public:
  // All of the block's threads call this. The moments are ready after one more barrier. A template
  // is treated as a region with one window.
  TILEWISE_DEVICE static void run(int count, int templates) {
    for_each_task<threads, shape.block_tiles, shape.region_rows()>(
        thread_index(), count, [](int tile, int row) {
          sum_along<shape.tile_cols>(Memory::region(tile) + row * shape.region_pitch(),
                                     of_region(tile) + row * shape.moments_pitch());
        });
    for_each_task<threads, shape.block_templates(), shape.template_rows>(
        threads - 1 - thread_index(), templates, [](int index, int row) {
          sum_along<1>(Memory::pattern(index) + row * shape.template_pitch(),
                       of_template(index) + row);
        });
    sync_block();
    for_each_task<threads, shape.block_tiles, shape.tile_cols>(
        threads - 1 - thread_index(), count, [](int tile, int x) {
          sum_down<shape.tile_rows, shape.moments_pitch()>(of_region(tile) + x);
        });
    if (thread_index() < templates) sum_down<1, 1>(of_template(thread_index()));
  }

  // `place` counts moments from a tile's first.
  TILEWISE_DEVICE static float score(unsigned products, int tile, int place) {
    const Sums window = of_region(tile)[place];
    const Sums pattern = *of_template(Memory::template_of(tile));
    const Long covariance = deviations(products, window.sum, pattern.sum);
    const Long window_spread = deviations(window.squares, window.sum, window.sum);
    const Long pattern_spread = deviations(pattern.squares, pattern.sum, pattern.sum);
    if constexpr (shape.metric == metrics::zssd) {
      return static_cast<float>(window_spread + pattern_spread - 2 * covariance) * (1.0F / pixels);
    }
    const float least_spread = shape.skips_flat != 0 ? 0 : 1;  // Any other is a whole number.
    return clamped_correlation(static_cast<float>(covariance) *
                               rsqrt(fmax(static_cast<float>(window_spread), least_spread)) *
                               rsqrt(static_cast<float>(pattern_spread)));
  }

 private:
  using Memory = TileMemory<shape>;
  static constexpr int threads = shape.bounds.threads;
  static constexpr unsigned pixels = shape.template_rows * shape.template_cols;

  struct alignas(8) Sums {
    unsigned sum;
    unsigned squares;
  };

  TILEWISE_DEVICE static Sums* of_region(int tile) {
    return shared_at<Sums>(shape.moments_start()) +
           tile * shape.region_rows() * shape.moments_pitch();
  }
  TILEWISE_DEVICE static Sums* of_template(int index) {
    return shared_at<Sums>(shape.records_start()) + index * shape.template_rows;
  }

  // n Σ a' b', from Σ a b, Σ a and Σ b.
  TILEWISE_DEVICE static Long deviations(unsigned products, unsigned a, unsigned b) {
    return Long{pixels} * products - Long{a} * b;
  }

  template <int windows>
  TILEWISE_DEVICE static void sum_along(const unsigned char* row, Sums* to) {
    constexpr int cols = shape.template_cols;
    Sums sums[windows] = {};
    TILEWISE_UNROLL
    for (int col = 0; col < cols; col += 4) {
      const unsigned bytes = first_bytes(four_bytes(row, col), cols - col);
      sums[0] = {add_byte_products(sums[0].sum, bytes, 0x01010101),
                 add_byte_products(sums[0].squares, bytes, bytes)};
    }
    TILEWISE_UNROLL
    for (int x = 1; x < windows; ++x) {
      const unsigned gone = one_byte(row, x - 1);
      const unsigned come = one_byte(row, x - 1 + cols);
      sums[x] = {sums[x - 1].sum + (come - gone),
                 sums[x - 1].squares + (come - gone) * (come + gone)};
    }
    TILEWISE_UNROLL
    for (int x = 0; x < windows; ++x) to[x] = sums[x];
  }

  // Leaves each window's sums in its first row.
  template <int windows, int pitch>
  TILEWISE_DEVICE static void sum_down(Sums* column) {
    Sums total{};
    const auto add = [&](const Sums& more) {
      total = {total.sum + more.sum, total.squares + more.squares};
    };
    TILEWISE_UNROLL_BY(8)
    for (int row = 0; row < shape.template_rows - 1; ++row) add(column[row * pitch]);
    TILEWISE_UNROLL
    for (int y = 0; y < windows; ++y) {
      const Sums gone = column[y * pitch];
      add(column[(y + shape.template_rows - 1) * pitch]);
      column[y * pitch] = total;
      add({0 - gone.sum, 0 - gone.squares});
    }
  }
};

}  // namespace tilewise::device
