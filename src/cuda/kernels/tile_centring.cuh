// Prepares a block's tiles for the centred metrics.
//
// All windows of a tile share some pixels, whose mean, the pivot, is subtracted from the region.
// The products with the centred template then stay small in float32, and only the windows' moments
// need float64.
#pragma once

#include "sums.cuh"
#include "tile_memory.cuh"

namespace tilewise::device {

template <MatchTilesShape shape>
class TileCentring {
 public:
  using Memory = TileMemory<shape>;
  using Real = TypeOf<shape.real>;

  // All of the block's threads call this. The pixels are then ready, and the moments are after one
  // more barrier.
  TILEWISE_DEVICE static void run(int count, int templates) {
    // Pixels are about to change in place, so the pivots wait where the scores will go.
    if (thread_index() < count) {
      Memory::scores()[thread_index()] = pivot_of(Memory::region(thread_index()));
    }
    sync_block();
    sum_down_columns(count);
    centre_templates(templates);
    sync_block();
    sum_along_rows(count);
  }

  // A window's score, from the sum of its products with the template.
  TILEWISE_DEVICE static Real score(Real products, int tile, int y, int x) {
    const Moments window = Memory::window_moments(tile * shape.tile_rows + y)[x];
    const auto centred = Memory::centred_templates()[Memory::template_of(tile)];
    const auto window_mean = static_cast<Real>(window.sum * pixel_share);
    return centred_score<shape.metric>(products - window_mean * centred.residue,
                                       window.spread(pixel_share), centred.spread);
  }

 private:
  static constexpr int threads = shape.bounds.threads;
  static constexpr int width = full_width(shape.real);
  static constexpr double pixel_share = 1.0 / (shape.template_rows * shape.template_cols);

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

  // Calls `use(i, fetch(i))` for each i below `count`. The compiler cannot move a load of shared
  // memory above a store to it, so this fetches a few values before it uses any.
  template <int count, class Fetch, class Use>
  TILEWISE_DEVICE static void in_batches(const Fetch& fetch, const Use& use) {
    constexpr int batch = 4;
    const auto run_batch = [&](int first, auto size) {
      decltype(fetch(0)) fetched[batch];
      TILEWISE_UNROLL
      for (int k = 0; k < size.value; ++k) fetched[k] = fetch(first + k);
      TILEWISE_UNROLL
      for (int k = 0; k < size.value; ++k) use(first + k, fetched[k]);
    };
    // With small templates these loops are a good part of the work.
    constexpr int unroll = count <= 24 && shape.template_rows * shape.template_cols <= 600 ? 6 : 1;
    TILEWISE_UNROLL_BY(unroll)
    for (int first = 0; first + batch <= count; first += batch) run_batch(first, Constant<batch>{});
    run_batch(count / batch * batch, Constant<count % batch>{});
  }

  // Writes the sums of `count` overlapping windows of `term(i, fetch(i))` to `to[i * stride]`. Each
  // is the core that they all share, plus a suffix of the terms before it and a prefix of those
  // after it, so every term is read once and nothing is subtracted.
  template <int count, int window, int stride, class Fetch, class Term>
  TILEWISE_DEVICE static void sum_windows(Moments* to, const Fetch& fetch, const Term& term) {
    Moments suffix{};
    in_batches<window>([&](int k) { return fetch(window - 1 - k); },
                       [&](int k, const auto& fetched) {
                         const int i = window - 1 - k;
                         suffix += term(i, fetched);
                         if (i < count) to[i * stride] = suffix;
                       });
    struct Both {
      decltype(fetch(0)) fetched;
      Moments sum;
    };
    Moments prefix{};
    in_batches<count - 1>([&](int k) { return Both{fetch(window + k), to[(k + 1) * stride]}; },
                          [&](int k, Both both) {
                            prefix += term(window + k, both.fetched);
                            both.sum += prefix;
                            to[(k + 1) * stride] = both.sum;
                          });
  }

  // Also subtracts the pivot from every pixel.
  TILEWISE_DEVICE static void sum_down_columns(int count) {
    TILEWISE_UNROLL_BY(1)
    for (int task = thread_index(); task < count * shape.region_cols(); task += threads) {
      const Division place = divide<shape.region_cols()>(task);
      const Real pivot = Memory::scores()[place.quotient];
      Real* column = Memory::region(place.quotient) + place.remainder;
      sum_windows<shape.tile_rows, shape.template_rows, shape.moments_pitch()>(
          Memory::window_moments(place.quotient * shape.tile_rows) + place.remainder,
          [&](int row) { return column[row * shape.region_pitch()] - pivot; },
          [&](int row, Real d) { return Moments::of(column[row * shape.region_pitch()] = d); });
    }
  }

  TILEWISE_DEVICE static void sum_along_rows(int count) {
    if (thread_index() >= count * shape.tile_rows) return;
    Moments* row = Memory::window_moments(thread_index());
    sum_windows<shape.tile_cols, shape.template_cols, 1>(
        row, [row](int col) { return row[col]; }, [](int, const Moments& sums) { return sums; });
  }

  // The lanes that share a template's rows: a power of two.
  static constexpr int template_lanes() {
    int lanes = warp_size;
    while (lanes > threads / shape.block_templates() || lanes >= 2 * shape.template_rows)
      lanes /= 2;
    return lanes;
  }

  // Starts with the block's last threads, which have no columns to sum.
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
    sync_warp();
    Real residue = 0;
    Real squares = 0;
    for_each_pack([&](Real* first, auto size) {
      Pack<Real, width> pack = load_pack<width>(first);
      TILEWISE_UNROLL
      for (int k = 0; k < size.value; ++k) {
        const Real centred = pack.values[k] = ((pack.values[k] - pivot) - mean) * scale;
        residue += centred;
        squares += centred * centred;
      }
      store_pack(first, pack);
    });
    residue = sum_over_lanes<lanes>(residue);
    squares = sum_over_lanes<lanes>(squares);
    if (has_template && team.remainder == 0) {
      Memory::centred_templates()[team.quotient] = {
          residue, squares - residue * static_cast<Real>(pixel_share) * residue};
    }
  }
};

}  // namespace tilewise::device
