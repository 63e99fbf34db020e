// Scores a block's tiles in shared memory.
//
// A thread has a band of a tile's scores in registers, and sums a share of the template's rows for
// them. The taller the band and the step, the fewer loads a term takes: shared memory delivers only
// one value for every four multiply-adds.
#pragma once

#include "cuda/match/byte_moments.cuh"
#include "cuda/match/tile_centring.cuh"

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
    load_stack<Memory::region_stack, threads>(Memory::region(0), region_reader, count,
                                              region_origin);
    const int templates = shape.one_template != 0 ? 1 : count;
    load_stack<Memory::template_stack, threads>(Memory::pattern(0), template_reader, templates,
                                                template_origin);
    finish_loads();
    if constexpr (is_centred(shape.metric)) Centring::run(count, templates);
    const MatchTask task = shape.task_of(thread_index());
    const bool has_task = thread_index() < shape.tasks() && task.tile < count;
    Band sums = {};
    if (has_task) sum_terms(task, sums);
    sync_block();
    if (has_task) store_row<full_width(shape.real)>(Memory::sums(thread_index()), sums);
    sync_block();
  }

  // `index` counts a tile's scores in row order.
  TILEWISE_DEVICE static Real score(int tile, int index) {
    constexpr MatchTask strides = shape.task_strides();
    const Division place =
        shape.bands() == 1 ? Division{0, index} : divide<shape.band_scores()>(index);
    const Sum* first =
        Memory::sums(tile * strides.tile + place.quotient * strides.band) + place.remainder;
    Sum chains[2] = {first[0], nothing<Sum>()};
    TILEWISE_UNROLL
    for (int share = 1; share < shape.shares; ++share) {
      chains[share % 2] += first[share * strides.share * shape.sums_pitch()];
    }
    const Sum sum = chains[0] + chains[1];
    if constexpr (is_centred(shape.metric)) {
      constexpr int padding = shape.moments_pitch() - shape.tile_cols;
      return Centring::score(sum, tile, index + divide<shape.tile_cols>(index).quotient * padding);
    }
    return static_cast<Real>(sum);
  }

 private:
  using Memory = TileMemory<shape>;
  using Centring = Either<shape.in_bytes(), ByteMoments<shape>, TileCentring<shape>>;
  using Pixel = typename Memory::Pixel;
  using Sum = typename Memory::Sum;
  using Band = Sum[shape.band_scores()];

  // Adds the terms of score `x` from column `j` of a row of `cols` weights.
  template <int cols>
  TILEWISE_DEVICE static Sum add_column(Sum sum, const Pixel* pixels, const Pixel* weights, int x,
                                        int j) {
    if constexpr (shape.in_bytes()) {
      return add_terms<shape.metric>(sum, four_bytes(pixels, x + j), four_bytes(weights, j),
                                     cols - j);
    } else {
      return add_term<shape.metric>(sum, from_aligned_row(pixels, x + j),
                                    from_aligned_row(weights, j));
    }
  }

  // Adds the terms of a piece of the template, a row of pixels at a time.
  template <int rows, int cols>
  TILEWISE_DEVICE static void add_piece(const Pixel* pixels, const Pixel* weights, Band& sums) {
    TILEWISE_UNROLL
    for (int row = 0; row < shape.band_rows + rows - 1; ++row) {
      TILEWISE_UNROLL
      for (int j = 0; j < cols; j += shape.terms_at_once()) {
        TILEWISE_UNROLL
        for (int y = larger(row - rows + 1, 0); y <= smaller(row, shape.band_rows - 1); ++y) {
          TILEWISE_UNROLL
          for (int x = 0; x < shape.tile_cols; ++x) {
            Sum& sum = sums[y * shape.tile_cols + x];
            sum = add_column<cols>(sum, pixels + row * shape.region_pitch(),
                                   weights + (row - y) * shape.template_pitch(), x, j);
          }
        }
      }
    }
  }

  template <int rows>
  TILEWISE_DEVICE static void add_rows(const Pixel* pixels, const Pixel* weights, Band& sums) {
    constexpr int rest = shape.template_cols % shape.step_cols;
    constexpr int in_steps = shape.template_cols - rest;
    TILEWISE_UNROLL_BY(1)
    for (int j = 0; j < in_steps; j += shape.step_cols) {
      add_piece<rows, shape.step_cols>(pixels + j, weights + j, sums);
    }
    add_piece<rows, rest>(pixels + in_steps, weights + in_steps, sums);
  }

  // The shares take turns at the template's rows from `begin` to `end`, `rows` at a time.
  template <int rows, int begin, int end>
  TILEWISE_DEVICE static void add_turns(const MatchTask& task, Band& sums) {
    const int first = begin + task.share * rows;
    const Pixel* pixels =
        Memory::region(task.tile) + (task.band * shape.band_rows + first) * shape.region_pitch();
    const Pixel* weights =
        Memory::pattern(Memory::template_of(task.tile)) + first * shape.template_pitch();
    constexpr int turn = shape.shares * rows;
    TILEWISE_UNROLL_BY(1)
    for (int i = first; i < end; i += turn) {
      if constexpr (shape.sums_step_by_step()) {
        Band step_sums = {};
        add_rows<rows>(pixels, weights, step_sums);
        TILEWISE_UNROLL
        for (int k = 0; k < shape.band_scores(); ++k) sums[k] += step_sums[k];
      } else {
        add_rows<rows>(pixels, weights, sums);
      }
      pixels += turn * shape.region_pitch();
      weights += turn * shape.template_pitch();
    }
  }

  TILEWISE_DEVICE static void sum_terms(const MatchTask& task, Band& sums) {
    constexpr int in_steps = shape.rows_in_steps();
    if constexpr (in_steps > 0) add_turns<shape.step_rows, 0, in_steps>(task, sums);
    if constexpr (in_steps < shape.template_rows) {
      add_turns<1, in_steps, shape.template_rows>(task, sums);
    }
  }
};

}  // namespace tilewise::device
