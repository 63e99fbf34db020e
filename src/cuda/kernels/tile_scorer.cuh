// Scores a block's tiles in shared memory.
//
// A thread has one vertical shift, a share of the template's rows, and all horizontal shifts in
// registers; shuffles add the shares.
//
// For the centred metrics all windows of a tile share some pixels, whose mean, the pivot, is
// subtracted from the region. The products with the centred template then stay small in float32,
// and only the windows' moments need float64.
#pragma once

#include "metrics.cuh"
#include "sums.cuh"
#include "transfer.cuh"

namespace tilewise::device {

template <MatchTilesShape shape>
class TileScorer {
 public:
  using Real = TypeOf<shape.real>;
  static constexpr int threads = shape.bounds.threads;
  static constexpr int tile_scores = shape.tile_rows * shape.tile_cols;

  // Scores `count` tiles, whose pixels start at `region_origin(i)` and `template_origin(i)`. All
  // of the block's threads call this, and may then call `score`.
  template <class RegionOrigin, class TemplateOrigin>
  TILEWISE_DEVICE static void run(int count, const Reader<shape.regions>& region_reader,
                                  const RegionOrigin& region_origin,
                                  const Reader<shape.templates>& template_reader,
                                  const TemplateOrigin& template_origin) {
    load_stack<region_stack, threads>(region(0), region_reader, count, region_origin);
    const int templates = shape.one_template != 0 ? 1 : count;
    load_stack<template_stack, threads>(pattern(0), template_reader, templates, template_origin);
    finish_loads();
    if constexpr (is_centred(shape.metric)) {
      // Pixels are about to change in place, so the pivots wait where the scores will go.
      if (thread_index() < count) scores()[thread_index()] = pivot_of(region(thread_index()));
      sync_block();
      sum_down_columns(count);
      centre_templates(templates);
      sync_block();
      sum_along_rows(count);
    }
    sum_terms(count);
    sync_block();
  }

  TILEWISE_DEVICE static Real score(int tile, int y, int x) {
    const int row = tile * shape.tile_rows + y;
    const Real sum = scores()[row * shape.tile_cols + x];
    if constexpr (is_centred(shape.metric)) {
      const Moments window = window_moments(row)[x];
      const CentredTemplate centred = centred_templates()[template_of(tile)];
      const auto window_mean = static_cast<Real>(window.sum * pixel_share);
      return centred_score<shape.metric>(sum - window_mean * centred.residue,
                                         window.spread(pixel_share), centred.spread);
    } else {
      return sum;
    }
  }

 private:
  static constexpr int width = full_width(shape.real);
  static constexpr Stack region_stack{shape.block_tiles, shape.region_rows(), shape.region_cols(),
                                      shape.region_pitch(),
                                      shape.region_rows() * shape.region_pitch()};
  static constexpr Stack template_stack{shape.block_templates(), shape.template_rows,
                                        shape.template_cols, shape.template_pitch(),
                                        shape.template_rows * shape.template_pitch()};
  static constexpr double pixel_share = 1.0 / (shape.template_rows * shape.template_cols);
  using Shifts = Real[shape.tile_cols];

  struct alignas(16) CentredTemplate {
    Real residue;  // The small sum that rounding leaves.
    Real spread;
  };

  TILEWISE_DEVICE static Real* region(int tile) {
    return shared_at<Real>(0) + tile * region_stack.item_pitch;
  }
  TILEWISE_DEVICE static int template_of(int tile) { return shape.one_template != 0 ? 0 : tile; }
  TILEWISE_DEVICE static Real* pattern(int index) {
    return shared_at<Real>(shape.templates_start()) + index * template_stack.item_pitch;
  }
  TILEWISE_DEVICE static Moments* window_moments(int row) {
    return shared_at<Moments>(shape.window_moments_start()) + row * shape.moments_pitch();
  }
  TILEWISE_DEVICE static CentredTemplate* centred_templates() {
    return shared_at<CentredTemplate>(shape.template_moments_start());
  }
  TILEWISE_DEVICE static Real* scores() { return shared_at<Real>(shape.scores_start()); }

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
    TILEWISE_UNROLL_BY(1)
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
      const Real pivot = scores()[place.quotient];
      Real* column = region(place.quotient) + place.remainder;
      sum_windows<shape.tile_rows, shape.template_rows, shape.moments_pitch()>(
          window_moments(place.quotient * shape.tile_rows) + place.remainder,
          [&](int row) { return column[row * shape.region_pitch()] - pivot; },
          [&](int row, Real d) { return Moments::of(column[row * shape.region_pitch()] = d); });
    }
  }

  TILEWISE_DEVICE static void sum_along_rows(int count) {
    if (thread_index() >= count * shape.tile_rows) return;
    Moments* row = window_moments(thread_index());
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
    Real* pixels = pattern(has_template ? team.quotient : 0);

    const auto for_each_pack = [&](const auto& body) {
      TILEWISE_UNROLL_BY(1)
      for (int i = team.remainder; has_template && i < shape.template_rows; i += lanes) {
        Real* row = pixels + i * shape.template_pitch();
        constexpr int in_packs = shape.template_cols / width * width;
        TILEWISE_UNROLL_BY(2)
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
      centred_templates()[team.quotient] = {
          residue, squares - residue * static_cast<Real>(pixel_share) * residue};
    }
  }

  template <int cols>
  TILEWISE_DEVICE static void add_columns(const Real* pixels, const Real* weights, Shifts& sums) {
    TILEWISE_UNROLL
    for (int j = 0; j < cols; ++j) {
      const Real weight = from_aligned_row(weights, j);
      TILEWISE_UNROLL
      for (int x = 0; x < shape.tile_cols; ++x) {
        sums[x] = add_term<shape.metric>(sums[x], from_aligned_row(pixels, x + j), weight);
      }
    }
  }

  TILEWISE_DEVICE static void add_row(const Real* pixels, const Real* weights, Shifts& sums) {
    // Unrolling more terms than this costs compile time and overflows the instruction cache.
    constexpr int max_terms = 400;
    constexpr int chunks = divide_up(shape.template_cols * shape.tile_cols, max_terms);
    constexpr int chunk =
        chunks == 1 ? shape.template_cols : larger(shape.template_cols / chunks / width, 1) * width;
    constexpr int in_chunks = shape.template_cols / chunk * chunk;
    TILEWISE_UNROLL_BY(1)
    for (int j = 0; j < in_chunks; j += chunk) add_columns<chunk>(pixels + j, weights + j, sums);
    add_columns<shape.template_cols - in_chunks>(pixels + in_chunks, weights + in_chunks, sums);
  }

  TILEWISE_DEVICE static void sum_terms(int count) {
    const auto [tile, task] = divide<shape.tile_tasks()>(thread_index());
    const auto [y, share] = divide<shape.shares>(task);
    Shifts sums = {};
    TILEWISE_UNROLL_BY(1)
    for (int i = tile < count ? share : shape.template_rows; i < shape.template_rows;
         i += shape.shares) {
      const Real* pixels = region(tile) + (y + i) * shape.region_pitch();
      const Real* weights = pattern(template_of(tile)) + i * shape.template_pitch();
      if constexpr (shape.sums_row_by_row()) {
        Shifts row_sums = {};
        add_row(pixels, weights, row_sums);
        TILEWISE_UNROLL
        for (int x = 0; x < shape.tile_cols; ++x) sums[x] += row_sums[x];
      } else {
        add_row(pixels, weights, sums);
      }
    }
    Real* row = scores() + (tile * shape.tile_rows + y) * shape.tile_cols;
    join_shares<shape.shares / 2, shape.tile_cols>(sums, share, row,
                                                   tile < count ? shape.tile_cols : 0);
  }

  // Adds the first `count` sums across the shares, and stores those of them that are `wanted`.
  // Partners trade halves, so the number of shuffles halves at each distance.
  template <int distance, int count>
  TILEWISE_DEVICE static void join_shares(Shifts& sums, int share, Real* to, int wanted) {
    if constexpr (distance == 0) {
      TILEWISE_UNROLL
      for (int x = 0; x < count; ++x) {
        if (x < wanted) to[x] = sums[x];
      }
    } else {
      constexpr int half = divide_up(count, 2);
      const bool upper = (share & distance) != 0;
      TILEWISE_UNROLL
      for (int x = 0; x < half; ++x) {
        const Real low = sums[x];
        const Real high = x + half < count ? sums[x + half] : 0;
        sums[x] = (upper ? high : low) + shuffle_xor(upper ? low : high, distance);
      }
      join_shares<distance / 2, half>(sums, share, upper ? to + half : to,
                                      upper ? wanted - half : smaller(wanted, half));
    }
  }
};

}  // namespace tilewise::device
