// Scores a block's tiles in shared memory.
//
// A thread has one vertical shift, a share of the template's rows, and all horizontal shifts in
// registers; shuffles add the shares.
//
// For the centred metrics all windows of a tile share one pixel, the pivot, which is subtracted
// from the region. The products with the centred template then stay small in float32, and only
// the windows' moments need float64.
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
    load_stack<template_stack, threads>(pattern(0), template_reader, count, template_origin);
    finish_loads();
    if constexpr (is_centred(shape.metric)) {
      // Pixels are about to change in place, so the pivots wait where the scores will go.
      if (thread_index() < count) {
        scores()[thread_index()] = region(
            thread_index())[(shape.tile_rows - 1) * shape.region_pitch() + shape.tile_cols - 1];
      }
      sync_block();
      sum_down_columns(count);
      centre_templates(count);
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
      return centred_score<shape.metric, Real>(sum, window_moments(row)[x],
                                               template_moments()[tile],
                                               1.0 / (shape.template_rows * shape.template_cols));
    } else {
      return sum;
    }
  }

 private:
  static constexpr int width = full_width(shape.real);
  static constexpr Stack region_stack{shape.block_tiles, shape.region_rows(), shape.region_cols(),
                                      shape.region_pitch(),
                                      shape.region_rows() * shape.region_pitch()};
  static constexpr Stack template_stack{shape.block_tiles, shape.template_rows, shape.template_cols,
                                        shape.template_pitch(),
                                        shape.template_rows * shape.template_pitch()};
  using Shifts = Real[shape.tile_cols];

  TILEWISE_DEVICE static Real* region(int tile) {
    return shared_at<Real>(0) + tile * region_stack.item_pitch;
  }
  TILEWISE_DEVICE static Real* pattern(int tile) {
    return shared_at<Real>(shape.templates_start()) + tile * template_stack.item_pitch;
  }
  TILEWISE_DEVICE static Moments* window_moments(int row) {
    return shared_at<Moments>(shape.window_moments_start()) + row * shape.moments_pitch();
  }
  TILEWISE_DEVICE static Moments* template_moments() {
    return shared_at<Moments>(shape.template_moments_start());
  }
  TILEWISE_DEVICE static Real* scores() { return shared_at<Real>(shape.scores_start()); }

  // Writes the sums of `count` overlapping windows of terms to `to[i * stride]`. Each is the core
  // that they all share, plus a suffix of the terms before it and a prefix of those after it, so
  // every term is read once and nothing is subtracted.
  template <int count, int window, int stride, class Term>
  TILEWISE_DEVICE static void sum_windows(Moments* to, const Term& term) {
    Moments suffix = term(count - 1);
    TILEWISE_UNROLL_BY(8)
    for (int i = count; i < window; ++i) suffix += term(i);
    to[(count - 1) * stride] = suffix;
    TILEWISE_UNROLL_BY(8)
    for (int i = count - 2; i >= 0; --i) {
      suffix += term(i);
      to[i * stride] = suffix;
    }
    Moments prefix{};
    TILEWISE_UNROLL_BY(8)
    for (int i = 1; i < count; ++i) {
      prefix += term(window - 1 + i);
      to[i * stride] += prefix;
    }
  }

  // Also subtracts the pivot from every pixel.
  TILEWISE_DEVICE static void sum_down_columns(int count) {
    for (int task = thread_index(); task < count * shape.region_cols(); task += threads) {
      const Division place = divide<shape.region_cols()>(task);
      const Real pivot = scores()[place.quotient];
      Real* column = region(place.quotient) + place.remainder;
      sum_windows<shape.tile_rows, shape.template_rows, shape.moments_pitch()>(
          window_moments(place.quotient * shape.tile_rows) + place.remainder,
          [&](int row) { return Moments::of(column[row * shape.region_pitch()] -= pivot); });
    }
  }

  TILEWISE_DEVICE static void sum_along_rows(int count) {
    if (thread_index() >= count * shape.tile_rows) return;
    Moments* row = window_moments(thread_index());
    sum_windows<shape.tile_cols, shape.template_cols, 1>(row, [row](int col) { return row[col]; });
  }

  // A warp a template, starting with the warps that have no columns to sum. Rounding leaves a small
  // sum, which the moments record and the score allows for.
  TILEWISE_DEVICE static void centre_templates(int count) {
    constexpr int warps = threads / warp_size;
    constexpr int row_packs = divide_up(shape.template_cols, width);
    const Division thread = divide<warp_size>(thread_index());
    for (int tile = warps - 1 - thread.quotient; tile < count; tile += warps) {
      const auto update_pixels = [&](bool keep, const auto& update) {
        TILEWISE_UNROLL_BY(4)
        for (int i = thread.remainder; i < shape.template_rows * row_packs; i += warp_size) {
          const Division place = divide<row_packs>(i);
          const int col = place.remainder * width;
          Real* pixels = pattern(tile) + place.quotient * shape.template_pitch() + col;
          Pack<Real, width> pack = load_pack<width>(pixels);
          TILEWISE_UNROLL
          for (int k = 0; k < width; ++k) {
            if (k < shape.template_cols % width || col + width <= shape.template_cols) {
              update(pack.values[k]);
            }
          }
          if (keep) store_pack(pixels, pack);
        }
      };
      const Real pivot = *pattern(tile);
      Real sum = 0;
      update_pixels(false, [&](Real pixel) { sum += pixel - pivot; });
      const Real mean =
          sum_over_lanes<warp_size>(sum) * (Real{1} / (shape.template_rows * shape.template_cols));
      sync_warp();
      Real residue = 0;
      Real squares = 0;
      update_pixels(true, [&](Real& pixel) {
        pixel = (pixel - pivot) - mean;
        residue += pixel;
        squares += pixel * pixel;
      });
      const Moments moments{sum_over_lanes<warp_size>(residue), sum_over_lanes<warp_size>(squares)};
      if (thread.remainder == 0) template_moments()[tile] = moments;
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
    constexpr int max_terms = 700;
    constexpr int chunk = larger(max_terms / shape.tile_cols / width, 1) * width;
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
      const Real* weights = pattern(tile) + i * shape.template_pitch();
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
