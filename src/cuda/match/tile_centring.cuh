// Prepares a block's tiles for the centred metrics.
//
// All windows of a tile share some pixels, whose mean, the pivot, is subtracted from the region.
// The products with the centred template then stay small in float32, and only the windows' moments
// need float64.
#pragma once

#include "cuda/device/sums.cuh"
#include "cuda/device/window_sums.cuh"
#include "cuda/match/tile_memory.cuh"

namespace tilewise::device {

template <MatchTilesShape shape>
class TileCentring {
 public:
  using Memory = TileMemory<shape>;
  using Real = TypeOf<shape.real>;

  // All of the block's threads call this. The pixels are then ready, and the moments are after one
  // more barrier.
  TILEWISE_DEVICE static void run(int count, int templates) {
    if (thread_index() < count) {
      record(thread_index()).pivot = pivot_of(Memory::region(thread_index()));
    }
    sync_block();
    sum_along_rows(count);
    centre_templates(templates);
    sync_block();
    sum_down_columns(count);
  }

  // A window's score, from the sum of its products with the template. `place` counts moments from
  // a tile's first.
  TILEWISE_DEVICE static Real score(Real products, int tile, int place) {
    const Moments window = moments(tile, 0)[place];
    const auto& pattern = record(Memory::template_of(tile));
    const auto window_mean = static_cast<Real>(window.sum * pixel_share);
    return centred_score<shape.metric>(products - window_mean * pattern.residue, window,
                                       pixel_share, pattern.spread, shape.skips_flat != 0);
  }

 private:
  static constexpr int threads = shape.bounds.threads;
  static constexpr int width = full_width(shape.real);
  static constexpr double pixel_share = 1.0 / (shape.template_rows * shape.template_cols);

  struct Record {
    Real residue;  // The small sum that rounding leaves in a centred template.
    Real spread;   // Of the template.
    Real pivot;    // Of the region.
  };

  TILEWISE_DEVICE static Moments* moments(int tile, int row) {
    return shared_at<Moments>(shape.moments_start()) +
           (tile * shape.region_rows() + row) * shape.moments_pitch();
  }
  TILEWISE_DEVICE static Record& record(int tile) {
    return shared_at<Record>(shape.records_start())[tile];
  }

  // A pivot from m of a window's n pixels, however hot, magnifies rounding errors at most
  // √(n / m) times. It equals the pixels if they are all equal.
  TILEWISE_DEVICE static Real pivot_of(const Real* pixels) {
    constexpr int most = divide_up(shape.template_rows + shape.template_cols, 32);
    constexpr int rows = smaller(shape.template_rows - shape.tile_rows + 1, most);
    constexpr int cols = smaller(shape.template_cols - shape.tile_cols + 1, most);
    const Real* core = pixels + (shape.tile_rows - 1) * shape.region_pitch() + shape.tile_cols - 1;
    Real sum = 0;
    TILEWISE_UNROLL_BY(4)
    for (int i = 1; i < rows * cols; ++i)
      sum += core[i / cols * shape.region_pitch() + i % cols] - *core;
    return *core + sum * (Real{1} / (rows * cols));
  }

  // Subtracts the pivot from a row, and writes the moments of its windows. Each is the core that
  // they all share, plus a suffix of the pixels before it and a prefix of those after it. Unlike
  // `sum_windows`, this takes the pixels from left to right, so few of them stay in registers.
  TILEWISE_DEVICE static void centre_row(Real* row, Real pivot, Moments* to) {
    constexpr int last = shape.tile_cols - 1;
    Real before[larger(last, 1)];
    Moments sums[shape.tile_cols];
    Moments running = Moments::none();
    Pack<Real, width> pack;
    TILEWISE_UNROLL
    for (int col = 0; col < shape.region_cols(); ++col) {
      if (col % width == 0) {
        pack = load_pack<width>(row + col);
        TILEWISE_UNROLL
        for (Real& pixel : pack.values) pixel -= pivot;
        store_pack(row + col, pack);
      }
      const Real pixel = pack.values[col % width];
      if (col < last) {
        before[col] = pixel;
        continue;
      }
      running.add(pixel);
      const int ending = col - shape.template_cols + 1;  // The window that ends here.
      if (ending == 0) {
        TILEWISE_UNROLL
        for (int x = last; x > 0; --x) {
          sums[x] = running;
          running.add(before[x - 1]);
        }
        to[0] = running;
        running = Moments::none();
      } else if (ending > 0) {
        to[ending] = {sums[ending].sum + running.sum, sums[ending].squares + running.squares};
      }
    }
  }

  TILEWISE_DEVICE static void sum_along_rows(int count) {
    for_each_task<threads, shape.block_tiles, shape.region_rows()>(
        thread_index(), count, [](int tile, int row) {
          centre_row(Memory::region(tile) + row * shape.region_pitch(), record(tile).pivot,
                     moments(tile, row));
        });
  }

  // A thread takes one of the two moments. Starts with the block's last threads, which may have no
  // products to sum.
  TILEWISE_DEVICE static void sum_down_columns(int count) {
    constexpr int pitch = 2 * shape.moments_pitch();
    for_each_task<threads, shape.block_tiles, 2 * shape.tile_cols>(
        threads - 1 - thread_index(), count, [](int tile, int x) {
          double* column = reinterpret_cast<double*>(moments(tile, 0)) + x;
          double sums[shape.tile_rows];
          sum_windows<shape.template_rows>(sums, [column](int row) { return column[row * pitch]; });
          TILEWISE_UNROLL
          for (int y = 0; y < shape.tile_rows; ++y) column[y * pitch] = sums[y];
        });
  }

  // The lanes that share a template's rows: a power of two.
  static constexpr int template_lanes() {
    int lanes = warp_size;
    while (lanes > threads / shape.block_templates() || lanes >= 2 * shape.template_rows)
      lanes /= 2;
    return lanes;
  }

  // Starts with the block's last threads, which have no rows to sum.
  TILEWISE_DEVICE static void centre_templates(int count) {
    constexpr int lanes = template_lanes();
    const int rank = threads - 1 - thread_index();
    if (rank / warp_size * warp_size >= count * lanes) return;
    const Division team = divide<lanes>(rank);
    const bool has_template = team.quotient < count;
    Real* pixels = Memory::pattern(has_template ? team.quotient : 0);

    const auto for_each_pack = [&](const auto& body) {
      TILEWISE_UNROLL_BY(1)
      for (int i = team.remainder; has_template && i < shape.template_rows; i += lanes) {
        Real* row = pixels + i * shape.template_pitch();
        constexpr int in_packs = shape.template_cols / width * width;
        TILEWISE_UNROLL_BY(5)
        for (int col = 0; col < in_packs; col += width) body(row + col, Constant<width>{});
        if (in_packs < shape.template_cols)
          body(row + in_packs, Constant<shape.template_cols % width>{});
      }
    };
    const Real pivot = has_template ? *pixels : 0;
    Real sum = 0;
    Real size_of_pixels = 0;
    for_each_pack([&](const Real* first, auto size) {
      const Pack<Real, width> pack = load_pack<width>(first);
      TILEWISE_UNROLL
      for (int k = 0; k < size.value; ++k) {
        sum += pack.values[k] - pivot;
        size_of_pixels += fabs(pack.values[k] - pivot);
      }
    });
    const Real mean = sum_over_lanes<lanes>(sum) * static_cast<Real>(pixel_share);
    // zncc is blind to the template's scale. At about 1, products neither overflow nor underflow.
    Real scale = 1;
    if constexpr (shape.metric == metrics::zncc) scale /= sum_over_lanes<lanes>(size_of_pixels);
    const Real offset = -mean * scale;
    sync_warp();
    Real residue = 0;
    Real squares = 0;
    for_each_pack([&](Real* first, auto size) {
      Pack<Real, width> pack = load_pack<width>(first);
      TILEWISE_UNROLL
      for (int k = 0; k < size.value; ++k) {
        const Real centred = pack.values[k] = (pack.values[k] - pivot) * scale + offset;
        residue += centred;
        squares += centred * centred;
      }
      store_pack(first, pack);
    });
    residue = sum_over_lanes<lanes>(residue);
    squares = sum_over_lanes<lanes>(squares);
    if (has_template && team.remainder == 0) {
      Record& own = record(team.quotient);
      own.residue = residue;
      own.spread = squares - residue * static_cast<Real>(pixel_share) * residue;
    }
  }
};

}  // namespace tilewise::device
