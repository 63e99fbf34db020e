// Template matching with one tile of scores in each lane. A small search is one tile, so the lanes
// go across the batch; a large one, or a lone pair, is cut into enough tiles to fill them.
//
// For `zncc` and `zssd` a tile is no larger than the template, so that all its windows share some
// pixels. Their mean, the pivot, is subtracted from the region, which keeps offsets and steps out
// of the products with the normalised template.
//
// Sums have three levels: bands of template rows that stay in the first-level cache, pieces of the
// template that bound the scratch memory, and a compensated sum of the pieces.
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "core/cutting.hpp"
#include "core/parallel.hpp"
#include "cpu/filter/sliding.hpp"
#include "cpu/match/match_plan.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/simd/load.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/match/match_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/match/moments-inl.hpp"
#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t max_band_terms = 128;
constexpr std::int64_t max_round_pieces = 64;
constexpr std::int64_t max_round_outputs = 2048;

// Small templates make tiles so small that a call of `load_rect` would cost more than their scores.
template <class Real>
HWY_INLINE void copy_rows(const Real* from, std::int64_t from_stride, Size size, Real* to,
                          std::int64_t to_stride) {
  with_fitting_tag<Real>(size.cols, [&](auto d) HWY_ATTR {
    constexpr std::int64_t lanes = lanes_of<decltype(d)>;
    for (std::int64_t y = 0; y < size.rows; ++y, from += from_stride, to += to_stride) {
      for (std::int64_t next = 0; next < size.cols; next += lanes) {
        const std::int64_t x = std::min(next, size.cols - lanes);
        hn::StoreU(hn::LoadU(d, from + x), d, to + x);
      }
    }
  });
}

// One thread's buffers, and what they hold.
template <class Real>
class GroupMatcher {
 public:
  GroupMatcher(const MatchProblem& problem, const MatchPlan& plan, Items items)
      : normaliser_(problem.templates.pixels()),
        problem_(problem),
        plan_(plan),
        items_(items),
        pieces_{divide_up(problem.templates.rows, max_piece_side),
                divide_up(problem.templates.cols, max_piece_side)},
        max_piece_{divide_up(problem.templates.rows, pieces_.rows),
                   divide_up(problem.templates.cols, pieces_.cols)},
        outputs_(plan.tile.rows * plan.tile.cols),
        pixels_((max_piece_.rows + plan.tile.rows - 1) * (max_piece_.cols + plan.tile.cols - 1) *
                lanes),
        weights_(max_piece_.rows * max_piece_.cols * lanes),
        scores_(outputs_ * lanes),
        moments_(zero_mean() ? outputs_ : 0),
        windows_(zero_mean() ? Metric::product : problem.metric, plan.tile.cols) {}

  void run(std::int64_t group) {
    const Group tiles = group_at(group);
    if (loaded_templates_ != tiles.templates) prepare_templates(tiles.templates);
    if (zero_mean()) choose_pivot(tiles);

    if (piece_count() == 1) {
      sum_piece(tiles, piece_at(0), pivot_, scores_.data(), moments_.data());
    } else {
      sum_pieces(tiles);
    }
    if (problem_.metric == Metric::zncc) finish_zncc();
    if (problem_.metric == Metric::zssd) finish_zssd();
    store(tiles);
  }

 private:
  static constexpr std::int64_t lanes = full_lanes<Real>;

  struct Group {
    LaneOffsets<Real> regions;
    LaneOffsets<Real> templates;
    LaneOffsets<Real> results;
    std::array<Size, lanes> overlaps;  // The first rows and columns, which other tiles store.
    std::int64_t used_lanes;
  };

  [[nodiscard]] bool zero_mean() const { return is_zero_mean(problem_.metric); }
  [[nodiscard]] std::int64_t piece_count() const { return pieces_.rows * pieces_.cols; }

  [[nodiscard]] Rect piece_at(std::int64_t index) const {
    const Operand& templates = problem_.templates;
    const std::int64_t y = index / pieces_.cols;
    const std::int64_t x = index % pieces_.cols;
    const std::int64_t top = y * templates.rows / pieces_.rows;
    const std::int64_t left = x * templates.cols / pieces_.cols;
    return {top, left, (y + 1) * templates.rows / pieces_.rows - top,
            (x + 1) * templates.cols / pieces_.cols - left};
  }

  static LaneOffsets<Real> moved(LaneOffsets<Real> offsets, const Operand& source,
                                 std::int64_t rows, std::int64_t cols) {
    for (std::int64_t& offset : offsets)
      offset += rows * source.row_stride + cols * source.col_stride;
    return offsets;
  }

  // Spare lanes repeat the last tile.
  [[nodiscard]] Group group_at(std::int64_t group) const {
    const Batch& batch = problem_.batch;
    const Operand& regions = problem_.regions;
    const Result& result = problem_.result;
    const auto [tile_rows, tile_cols] = plan_.tile;
    const auto [down, across] = plan_.tiles;
    std::int64_t item = items_.first + group * lanes / (down * across);
    std::int64_t y = group * lanes / across % down;
    std::int64_t x = group * lanes % across;
    Group tiles;
    tiles.used_lanes = std::min(lanes, items_.count * down * across - group * lanes);
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t top = std::min(y * tile_rows, result.rows - tile_rows);
      const std::int64_t left = std::min(x * tile_cols, result.cols - tile_cols);
      tiles.regions[lane] = batch.offset(regions.batch_strides, item) + top * regions.row_stride +
                            left * regions.col_stride;
      tiles.templates[lane] = batch.offset(problem_.templates.batch_strides, item);
      tiles.results[lane] = (item - items_.first) * result.item_size() + top * result.cols + left;
      tiles.overlaps[lane] = {y * tile_rows - top, x * tile_cols - left};
      if (lane + 1 >= tiles.used_lanes || ++x < across) continue;
      x = 0;
      if (++y < down) continue;
      y = 0;
      ++item;
    }
    return tiles;
  }

  // Threads share a round of the template's pieces, each with buffers of its own, and `compute`
  // each piece into a slot. The slots are then collected in order, so no bit depends on the
  // threads.
  template <class Compute, class Collect>
  void for_each_piece(std::int64_t slots, double piece_nanoseconds, const Compute& compute,
                      const Collect& collect) {
    for (std::int64_t first = 0; first < piece_count(); first += slots) {
      const std::int64_t count = std::min(slots, piece_count() - first);
      parallel_for(count, piece_nanoseconds, [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
        std::optional<GroupMatcher> helper;
        GroupMatcher& worker = begin == 0 ? *this : helper.emplace(problem_, plan_, items_);
        for (std::int64_t slot = begin; slot < end; ++slot)
          compute(worker, piece_at(first + slot), slot);
      });
      for (std::int64_t slot = 0; slot < count; ++slot) collect(slot);
    }
  }

  void load_templates(const LaneOffsets<Real>& offsets, const Rect& piece) {
    interleave<Real>(problem_.templates, moved(offsets, problem_.templates, piece.top, piece.left),
                     {weights_.data(), piece.rows, piece.cols});
  }

  // Measures the templates. Those of one piece also stay loaded, for every group that shares them.
  void prepare_templates(const LaneOffsets<Real>& offsets) {
    loaded_templates_ = offsets;
    if (!zero_mean()) {
      if (piece_count() == 1) load_templates(offsets, piece_at(0));
      return;
    }
    load_templates(offsets, piece_count() == 1 ? piece_at(0) : Rect{});
    normaliser_.start(weights_.data());
    if (piece_count() == 1) {
      normaliser_.add(normaliser_.measure(weights_.data(), problem_.templates.pixels()));
    } else {
      const Scratch<Moments<Real>> moments(max_round_pieces);
      for_each_piece(
          max_round_pieces,
          4 * static_cast<double>(max_piece_.rows * max_piece_.cols) * nanoseconds_a_cycle,
          [&](GroupMatcher& worker, const Rect& piece, std::int64_t slot) HWY_ATTR {
            worker.load_templates(offsets, piece);
            moments[slot] = normaliser_.measure(worker.weights_.data(), piece.rows * piece.cols);
          },
          [&](std::int64_t slot) HWY_ATTR { normaliser_.add(moments[slot]); });
    }
    normaliser_.finish();
    if (piece_count() == 1) normaliser_.apply(weights_.data(), problem_.templates.pixels());
  }

  // One shared pixel would do as the pivot, were it not for a hot one: the error grows with the
  // root of the template's area over the pivot's.
  void choose_pivot(const Group& tiles) {
    const Operand& templates = problem_.templates;
    const auto [tile_rows, tile_cols] = plan_.tile;
    const auto side = [](std::int64_t window, std::int64_t tile) {
      return std::min({divide_up(window, 16), window - tile + 1, max_tile_side});
    };
    const Size area{side(templates.rows, tile_rows), side(templates.cols, tile_cols)};
    // Rows of at least four pixels are far quicker to load.
    const LaneImage<Real> loaded{pixels_.data(), area.rows,
                                 std::max(area.cols, std::min<std::int64_t>(templates.cols, 4))};
    interleave(problem_.regions,
               moved(tiles.regions, problem_.regions, tile_rows - 1, tile_cols - 1), loaded);
    hn::StoreU(mean_of<Real>({loaded.data, area.rows, area.cols, loaded.pitch}),
               hn::ScalableTag<Real>(), pivot_.data());
  }

  // Sums the terms of the piece that `weights_` holds.
  void sum_piece(const Group& tiles, const Rect& piece, const LaneValues<Real>& pivot, Real* out,
                 Moments<Real>* moments) {
    const auto [tile_rows, tile_cols] = plan_.tile;
    const LaneImage<Real> pixels{pixels_.data(), piece.rows + tile_rows - 1,
                                 piece.cols + tile_cols - 1};
    const LaneImage<Real> weights{weights_.data(), piece.rows, piece.cols};
    const LaneImage<Real> sums{out, tile_rows, tile_cols};
    interleave(problem_.regions, moved(tiles.regions, problem_.regions, piece.top, piece.left),
               pixels, pivot);
    if (zero_mean()) measure_windows(pixels, {piece.rows, piece.cols}, moments);
    const std::int64_t band_rows = part_length(piece.rows, max_band_terms / piece.cols);
    const std::int64_t pairs = windows_.takes_pairs() ? tile_rows / 2 : 0;
    if (piece_count() == 1 && plan_.tiles == Size{1}) {
      const std::int64_t steps =
          windows_.parts() *
          (pairs > 0 ? pairs * piece.rows : tile_rows * divide_up(piece.rows, band_rows));
      next_group_ = {next_group_of<Real>(problem_.regions, tiles.regions, steps),
                     next_group_of<Real>(problem_.templates, tiles.templates, steps)};
    }
    const auto fetch = [this] {
      for (Prefetcher& operand : next_group_) operand.step();
    };
    for (std::int64_t top = 0; top < piece.rows; top += band_rows) {
      const LaneImage<Real> band{weights.at(top, 0), std::min(band_rows, piece.rows - top),
                                 piece.cols};
      for (std::int64_t y = 0; y < 2 * pairs; y += 2) {
        windows_.sum_pair(pixels.at(top + y, 0), pixels.pitch, band, sums.at(y, 0), top > 0,
                          next_group_);
      }
      for (std::int64_t y = 2 * pairs; y < tile_rows; ++y) {
        windows_.sum(pixels.at(top + y, 0), pixels.pitch, band, sums.at(y, 0), top > 0, fetch);
      }
    }
  }

  void sum_pieces(const Group& tiles) {
    const std::int64_t count = outputs_ * lanes;
    const std::int64_t slots = std::min(divide_up(max_round_outputs, outputs_), max_round_pieces);
    const std::int64_t windows = zero_mean() ? outputs_ : 0;
    const Scratch<Real> sums(slots * count);
    const Scratch<Moments<Real>> moments(slots * windows);
    const Scratch<Real> excess(count);
    std::fill_n(scores_.data(), count, 0);
    std::fill_n(excess.data(), count, 0);
    for (std::int64_t i = 0; i < windows; ++i) moments_[i] = Moments<Real>();
    for_each_piece(
        slots, plan_.group_cycles * nanoseconds_a_cycle / static_cast<double>(piece_count()),
        [&](GroupMatcher& worker, const Rect& piece, std::int64_t slot) HWY_ATTR {
          worker.load_templates(tiles.templates, piece);
          if (zero_mean()) normaliser_.apply(worker.weights_.data(), piece.rows * piece.cols);
          worker.sum_piece(tiles, piece, pivot_, &sums[slot * count],
                           moments.data() + slot * windows);
        },
        [&](std::int64_t slot) HWY_ATTR {
          add_compensated(&sums[slot * count], count, scores_.data(), excess.data());
          for (std::int64_t i = 0; i < windows; ++i) moments_[i].add(moments[slot * windows + i]);
        });
  }

  // Turns products with the normalised template into scores. Comparisons clamp, as they keep NaN.
  void finish_zssd() {
    const auto per_pixel = hn::Set(wide, 1 / static_cast<double>(problem_.templates.pixels()));
    for (std::int64_t i = 0; i < outputs_; ++i) {
      for (int part = 0; part < wide_parts<Real>; ++part) {
        const auto product = load_part(&scores_[i * lanes], part);
        const auto norm = normaliser_.norm(part);
        const auto score = hn::MulAdd(norm, hn::Sub(norm, hn::Add(product, product)),
                                      moments_[i].spread(part, per_pixel));
        store_part(hn::IfThenZeroElse(hn::Lt(score, hn::Zero(wide)), score), &scores_[i * lanes],
                   part);
      }
    }
  }

  // The score is product / √spread. Both are first brought into the range of Real, where the
  // division and the root are quicker.
  void finish_zncc() {
    const auto per_pixel = hn::Set(wide, 1 / static_cast<double>(problem_.templates.pixels()));
    const auto flat_spread = hn::Set(wide, problem_.skips_flat ? 0 : 1);
    Real* const products = scores_.data();
    Real* const spreads = pixels_.data();  // No longer needed, and never smaller than a tile.
    const auto rescale = [&](std::int64_t i) HWY_ATTR {
      for (int part = 0; part < wide_parts<Real>; ++part) {
        const auto product = load_part(products + i * lanes, part);
        auto spread = moments_[i].spread(part, per_pixel);
        // Where the squares have underflowed to 0, the other sums tell that from a flat window.
        const auto all_bits = hn::Or(hn::Or(spread, moments_[i].sum[part]), product);
        spread = hn::IfThenElse(hn::Eq(all_bits, hn::Zero(wide)), flat_spread, spread);
        const auto scale = near_inverse_root(spread);
        const auto defined = hn::And(is_measurable<Real>(spread), normaliser_.is_defined(part));
        store_part(hn::Mul(product, scale), products + i * lanes, part);
        store_part(hn::IfThenElse(defined, hn::Mul(hn::Mul(spread, scale), scale), hn::NaN(wide)),
                   spreads + i * lanes, part);
      }
    };
    const auto divide = [&](std::int64_t i) HWY_ATTR {
      const hn::ScalableTag<Real> d;
      const auto one = hn::Set(d, 1);
      const auto score =
          hn::Div(hn::Load(d, products + i * lanes), hn::Sqrt(hn::Load(d, spreads + i * lanes)));
      const auto clamped =
          hn::IfThenElse(hn::Gt(hn::Abs(score), one), hn::CopySign(one, score), score);
      hn::Store(hn::IfThenElse(hn::IsInf(score), hn::NaN(d), clamped), d, products + i * lanes);
    };
    // A vector cannot be loaded quickly right after its halves were stored, so `divide` lags.
    constexpr std::int64_t lag = 6;
    for (std::int64_t i = 0; i < outputs_ + lag; ++i) {
      if (i < outputs_) rescale(i);
      if (i >= lag) divide(i - lag);
    }
  }

  void store(const Group& tiles) {
    Real* const out = static_cast<Real*>(problem_.result.data);
    if (plan_.tiles == Size{1}) {
      deinterleave(scores_.data(), outputs_, out, tiles.results);
      return;
    }
    LaneOffsets<Real> starts;
    for (std::int64_t lane = 0; lane < lanes; ++lane) starts[lane] = lane * outputs_;
    Real* const staged = pixels_.data();  // No longer needed, and never smaller than a tile.
    deinterleave(scores_.data(), outputs_, staged, starts);
    const auto [tile_rows, tile_cols] = plan_.tile;
    const std::int64_t stride = problem_.result.cols;
    for (std::int64_t lane = 0; lane < tiles.used_lanes; ++lane) {
      const auto [top, left] = tiles.overlaps[lane];
      copy_rows(staged + starts[lane] + top * tile_cols + left, tile_cols,
                {tile_rows - top, tile_cols - left},
                out + tiles.results[lane] + top * stride + left, stride);
    }
  }

  Normaliser<Real> normaliser_;
  LaneValues<Real> pivot_{};
  const MatchProblem& problem_;
  const MatchPlan& plan_;
  Items items_;
  Size pieces_;
  Size max_piece_;
  std::int64_t outputs_;  // Of a tile.
  Scratch<Real> pixels_;
  Scratch<Real> weights_;
  Scratch<Real> scores_;
  Scratch<Moments<Real>> moments_;
  RowOfWindows<Real> windows_;
  std::optional<LaneOffsets<Real>> loaded_templates_;
  NextGroup next_group_;
};

template <class Real>
void match(const MatchProblem& problem, const MatchPlan& plan, Items items) {
  const std::int64_t groups =
      divide_up(items.count * plan.tiles.rows * plan.tiles.cols, full_lanes<Real>);
  const auto match_groups = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    GroupMatcher<Real> matcher(problem, plan, items);
    for (std::int64_t group = begin; group < end; ++group) matcher.run(group);
  };
  // With few groups, threads do better to share each one's pieces.
  const std::int64_t full_pieces = problem.templates.pixels() / (max_piece_side * max_piece_side);
  if (2 * groups <= std::min<std::int64_t>(thread_count(), full_pieces))
    return match_groups(0, groups);
  parallel_for(groups, plan.group_cycles * nanoseconds_a_cycle, match_groups);
}

}  // namespace

void run_match(const MatchProblem& problem, const MatchPlan& plan, Items items) {
  problem.result.dtype == DType::float32 ? match<float>(problem, plan, items)
                                         : match<double>(problem, plan, items);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_match);

void match_in_lanes(const MatchProblem& problem, const MatchPlan& plan, Items items) {
  TILEWISE_DISPATCH(run_match)(problem, plan, items);
}

}  // namespace tilewise::cpu
#endif
