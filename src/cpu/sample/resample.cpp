// remap and the warps, which differ only in where positions come from. A thread takes tiles of
// 1024 results, with a lane a point; a small image is one tile, whose vectors span its rows.
//
// The bounds of a tile's positions give a window of the extended image. That is read in place if
// it lies inside an image of the result's type, or of narrow integers that are sampled sparsely,
// and is otherwise staged: converted and extended into a small buffer. So the inner loops
// (sampler-inl.hpp, interpolate-inl.hpp) know no stride or boundary, and check no index. Positions
// that are too scattered or too large for a window get a patch of pixels each (patch.hpp), and the
// same blend. A translation needs no positions at all: its taps are whole vectors of the window.
// A zoom needs those of one row and one column, and blends each row of the window once.
//
// Points are located once for all colours, which canvas.hpp then rounds and interleaves.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/cutting.hpp"
#include "core/matrices.hpp"
#include "core/parallel.hpp"
#include "core/portable/perspective.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"
#include "cpu/simd/load.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sample/resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/sample/sampler-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t tile_cols = 64;

// Compact tiles have small windows at any angle.
Tiling tiling_of(const Result& result) {
  const std::int64_t widest = std::max(tile_cols, max_tile_points / result.rows);
  const std::int64_t cols =
      result.cols <= 2 * tile_cols ? result.cols : std::min(result.cols, widest);
  return {.item = {result.rows, result.cols},
          .tile = {part_length(result.rows, max_tile_points / cols), cols}};
}

// An item of the parallel loop is a tile of a group of colours.
class Tiles {
 public:
  explicit Tiles(const Sampling& sampling)
      : sampling_(sampling),
        tiling_(tiling_of(sampling.result)),
        group_(sampling.result.channels > 1
                   ? sampling.colours.count
                   : part_length(sampling.colours.count, max_group_planes)),
        groups_(divide_up(sampling.colours.count, group_)) {}

  [[nodiscard]] const Tiling& tiling() const { return tiling_; }

  template <class Body>
  void share(const Body& body) const {
    const double per_point = sampling_.interpolation >= Interpolation::cubic ? 4 : 1.5;
    parallel_for(sampling_.colours.items.count() * groups_ * tiling_.per_item(),
                 100 + per_point * static_cast<double>(tiling_.tile_pixels() * group_), body);
  }

  [[nodiscard]] Destination destination(const TileCursor& at, std::int64_t point_stride) const {
    const Rect tile = at.rect();
    const std::int64_t item = groups_ == 1 ? at.item() : at.item() / groups_;
    const std::int64_t colour = (at.item() - item * groups_) * group_;
    return {item,
            colour,
            std::min(group_, sampling_.colours.count - colour),
            tile.top * tiling_.item.cols + tile.left,
            {tile.rows, tile.cols},
            point_stride};
  }

 private:
  static constexpr std::int64_t max_group_planes = 8;

  const Sampling& sampling_;
  Tiling tiling_;
  std::int64_t group_;
  std::int64_t groups_;
};

// Skips NaN, which Min and Max do on some targets only.
template <class D>
struct Extremes {
  HWY_INLINE Extremes() : low(hn::Inf(D())), high(hn::Neg(low)) {}

  HWY_INLINE void include(hn::Vec<D> positions) {
    low = hn::IfThenElse(hn::Lt(positions, low), positions, low);
    high = hn::IfThenElse(hn::Gt(positions, high), positions, high);
  }

  [[nodiscard]] HWY_INLINE Interval interval() const {
    return {hn::GetLane(hn::MinOfLanes(D(), low)), hn::GetLane(hn::MaxOfLanes(D(), high))};
  }

  hn::Vec<D> low;
  hn::Vec<D> high;
};

// The bounds of the first `count` positions.
template <class Positions>
HWY_INLINE Bounds bounds_of(const Positions& positions, std::int64_t count) {
  using D = typename Positions::Tag;
  Extremes<D> all_x;
  Extremes<D> all_y;
  auto numbers = hn::FirstN(D(), lanes_of<D>);
  for (std::int64_t i = 0; i < count; i += lanes_of<D>) {
    hn::Vec<D> x;
    hn::Vec<D> y;
    positions.get(i, x, y);
    all_x.include(x);
    all_y.include(y);
    numbers = hn::And(numbers, hn::And(hn::Eq(x, x), hn::Eq(y, y)));
  }
  return {all_x.interval(), all_y.interval(), !hn::AllTrue(D(), numbers)};
}

// Positions in two arrays, which are padded to whole vectors.
template <class Position>
struct StoredPositions {
  using Tag = hn::ScalableTag<Position>;
  using Vector = hn::Vec<Tag>;

  HWY_INLINE void get(std::int64_t first, Vector& x, Vector& y) const {
    x = hn::Load(Tag(), all_x + first);
    y = hn::Load(Tag(), all_y + first);
  }

  const Position* all_x;
  const Position* all_y;
};

template <class Position>
void load_points(const Operand& points, std::int64_t offset, const Rect& tile, int origin,
                 Position* all_x, Position* all_y) {
  const hn::ScalableTag<Position> d;
  constexpr std::int64_t lanes = full_lanes<Position>;
  const std::int64_t count = tile.rows * tile.cols;
  const Size runs =
      points.row_stride == 2 * tile.cols ? Size{1, count} : Size{tile.rows, tile.cols};
  if (points.dtype == dtype_of<Position>() && points.plane_stride == 1 &&
      (points.col_stride == 2 || points.cols == 1) && runs.cols >= lanes) {
    const Position* row = static_cast<const Position*>(points.data) + offset +
                          tile.top * points.row_stride + 2 * tile.left;
    for (std::int64_t first = 0; first < count; first += runs.cols, row += points.row_stride) {
      for (std::int64_t next = 0; next < runs.cols; next += lanes) {
        const std::int64_t i = std::min(next, runs.cols - lanes);
        hn::Vec<decltype(d)> x;
        hn::Vec<decltype(d)> y;
        hn::LoadInterleaved2(d, row + 2 * i, x, y);
        // The next tile's, since a tile's rows are too short for the processor to foresee.
        for (std::int64_t k = 0; k < 2 * lanes; k += cache_line_bytes / sizeof(Position))
          prefetch(row, (2 * (i + runs.cols) + k) * std::int64_t{sizeof(Position)});
        hn::StoreU(x, d, all_x + first + i);
        hn::StoreU(y, d, all_y + first + i);
      }
    }
  } else {
    load_rect(points, offset, tile, {}, all_x, tile.cols);
    load_rect(points, offset + points.plane_stride, tile, {}, all_y, tile.cols);
  }
  hn::StoreU(hn::Set(d, all_x[0]), d, all_x + count);
  hn::StoreU(hn::Set(d, all_y[0]), d, all_y + count);
  if (origin == 0) return;
  for (Position* all : {all_x, all_y}) {
    for (std::int64_t i = 0; i < count; i += lanes) {
      hn::Store(hn::Sub(hn::Load(d, all + i), hn::Set(d, static_cast<Position>(origin))), d,
                all + i);
    }
  }
}

template <class Body>
HWY_INLINE void for_each_lane(hn::Mask<hn::ScalableTag<double>> mask, const Body& body) {
  const hn::ScalableTag<double> d;
  if (HWY_LIKELY(hn::AllFalse(d, mask))) return;
  HWY_ALIGN double ones[full_lanes<double>];
  hn::Store(hn::IfThenElseZero(mask, hn::Set(d, 1)), d, ones);
  for (std::int64_t lane = 0; lane < full_lanes<double>; ++lane) {
    if (ones[lane] != 0) body(lane);
  }
}

// Notes the whole positions, and moves all to where they lie among a spline's coefficients.
void move_to_coefficients(const Spline& spline, portable::Xy<double> nudge, std::int64_t count,
                          double* all_x, double* all_y, Exceptions& exceptions) {
  const hn::ScalableTag<double> d;
  const auto is_whole = [&](auto positions, double raised) HWY_ATTR {
    return hn::Le(hn::Sub(positions, hn::Floor(positions)), hn::Set(d, 2 * raised));
  };
  for (std::int64_t i = 0; i < count; i += full_lanes<double>) {
    const auto x = hn::Load(d, all_x + i);
    const auto y = hn::Load(d, all_y + i);
    for_each_lane(hn::And(is_whole(x, nudge.x), is_whole(y, nudge.y)), [&](std::int64_t lane) {
      exceptions.wholes.push_back(i + lane);
      exceptions.x.push_back(all_x[i + lane]);
      exceptions.y.push_back(all_y[i + lane]);
    });
    hn::Store(hn::Add(hn::Sub(x, hn::Set(d, nudge.x)), hn::Set(d, spline.margin)), d, all_x + i);
    hn::Store(hn::Add(hn::Sub(y, hn::Set(d, nudge.y)), hn::Set(d, spline.margin)), d, all_y + i);
  }
}

// For positions that are stored, and raised by `nudge`.
template <class Real, class Position>
HWY_NOINLINE void sample_stored(Sampler<Real>& sampler, const Sampling& sampling, Position* all_x,
                                Position* all_y, portable::Xy<double> nudge, const Destination& to,
                                Exceptions&& exceptions = {}) {
  if constexpr (std::is_same_v<Position, double>) {
    if (sampling.is_spline()) {
      move_to_coefficients(sampling.spline, std::exchange(nudge, {}), to.points(), all_x, all_y,
                           exceptions);
    }
    const bool repeats = period_of(1, sampling.extension.boundary) != 0;
    for (std::int64_t i = 0; sampling.keeps_labels && i < to.points(); ++i) {
      const bool is_undefined = repeats ? !std::isfinite(all_x[i]) || !std::isfinite(all_y[i])
                                        : std::isnan(all_x[i]) || std::isnan(all_y[i]);
      if (is_undefined) exceptions.zeros.push_back(i);
    }
  }
  const StoredPositions<Position> positions{all_x, all_y};
  sampler.set_nudge(nudge);
  sampler.sample(positions, bounds_of(positions, to.points()), to, exceptions);
}

template <class Real, class Position>
void remap_as(const RemapProblem& problem, const Sampling& sampling) {
  const Tiles tiles(sampling);
  tiles.share([&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    Sampler<Real> sampler(sampling);
    const Scratch<Position> all_x(tile_capacity);
    const Scratch<Position> all_y(tile_capacity);
    for (TileCursor at(tiles.tiling(), begin); begin < end; ++begin, at.advance()) {
      const Destination to = tiles.destination(at, at.rect().cols);
      load_points(problem.points,
                  sampling.colours.items.offset(problem.points.batch_strides, to.item), at.rect(),
                  problem.origin, all_x.data(), all_y.data());
      sample_stored(sampler, sampling, all_x.data(), all_y.data(), {}, to);
    }
  });
}

// A tile's four corners, repeated up to a whole vector.
struct Corners {
  explicit Corners(Size tile) {
    for (std::int64_t i = 0; i < size; ++i) {
      cols[i] = static_cast<double>(i % 2 * (tile.cols - 1));
      rows[i] = static_cast<double>(i / 2 % 2 * (tile.rows - 1));
    }
  }

  static constexpr std::int64_t size = std::max<std::int64_t>(4, full_lanes<double>);
  HWY_ALIGN double cols[size]{};
  HWY_ALIGN double rows[size]{};
};

bool keeps_axes(const portable::Affine& matrix) {
  return matrix.x.per_y == 0 && matrix.y.per_x == 0;
}

bool is_translation(const portable::Affine& matrix) {
  return keeps_axes(matrix) && matrix.x.per_x == 1 && matrix.y.per_y == 1;
}

// `count` is a whole number of vectors.
void store_positions(const AffinePositions& positions, std::int64_t count, double* all_x,
                     double* all_y) {
  for (std::int64_t i = 0; i < count; i += full_lanes<double>) {
    AffinePositions::Vector x;
    AffinePositions::Vector y;
    positions.get(i, x, y);
    hn::Store(x, AffinePositions::Tag(), all_x + i);
    hn::Store(y, AffinePositions::Tag(), all_y + i);
  }
}

// Notes the points at infinity.
HWY_NOINLINE Exceptions store_positions(const PerspectivePositions& positions, double horizon,
                                        std::int64_t count, double* all_x, double* all_y) {
  const PerspectivePositions::Tag d;
  Exceptions exceptions;
  for (std::int64_t i = 0; i < count; i += full_lanes<double>) {
    PerspectivePositions::Vector x;
    PerspectivePositions::Vector y;
    const auto divisor = positions.get(i, x, y);
    hn::Store(x, d, all_x + i);
    hn::Store(y, d, all_y + i);
    for_each_lane(hn::Le(hn::Abs(divisor), hn::Set(d, horizon)),
                  [&](std::int64_t lane) { exceptions.fills.push_back(i + lane); });
  }
  return exceptions;
}

// A homography keeps a tile within its corners unless the horizon crosses it. Gives nothing if that
// comes near, or if rounding could move a position by more than a small margin.
std::optional<Bounds> corner_bounds(const portable::Perspective& perspective,
                                    const portable::Band& band, const Rect& tile) {
  constexpr double margin = 0x1p-10;
  const auto& [products, divisor] = perspective.matrix;
  const portable::Xy<double> first{static_cast<double>(band.first.x + tile.left),
                                   static_cast<double>(band.first.y + tile.top)};
  const portable::Xy<double> last =
      first +
      portable::Xy<double>{static_cast<double>(tile.cols - 1), static_cast<double>(tile.rows - 1)};
  const auto terms = [&last](const portable::AffineRow& row) {
    return std::abs(row.per_x) * last.x + std::abs(row.per_y) * last.y + std::abs(row.constant);
  };
  const double least =
      std::max({0x1p-10 * terms(divisor), 0x1p-26 * (terms(products.x) + terms(products.y)),
                perspective.horizon});
  const double sign = divisor.at(first.x, first.y) < 0 ? -1 : 1;
  Bounds bounds{{INFINITY, -INFINITY}, {INFINITY, -INFINITY}};
  for (const double row : {first.y, last.y}) {
    for (const double col : {first.x, last.x}) {
      if (!(sign * divisor.at(col, row) > least)) return std::nullopt;
      const auto [x, y] = perspective.at(col, row);
      bounds.x = {std::min(bounds.x.low, x - margin), std::max(bounds.x.high, x + margin)};
      bounds.y = {std::min(bounds.y.low, y - margin), std::max(bounds.y.high, y + margin)};
    }
  }
  return bounds;
}

template <class Real>
void sample_perspective(Sampler<Real>& sampler, const Sampling& sampling,
                        const portable::Perspective& perspective, const PixelTable& table,
                        const portable::Band& band, const Rect& tile, const Destination& to) {
  const PerspectivePositions positions(table.x.data(), table.y.data(), perspective, band, tile);
  const portable::Xy<double> nudge{perspective.nudge, perspective.nudge};
  if constexpr (std::is_same_v<Real, float>) {  // Doubles are not worth the time to compile.
    if (const auto bounds = corner_bounds(perspective, band, tile);
        bounds && !sampling.is_spline()) {
      sampler.set_nudge(nudge);
      return sampler.sample(positions, *bounds, to);
    }
  }
  const Scratch<double> all_x(tile_capacity);
  const Scratch<double> all_y(tile_capacity);
  sample_stored(
      sampler, sampling, all_x.data(), all_y.data(), nudge, to,
      store_positions(positions, perspective.horizon, table.size, all_x.data(), all_y.data()));
}

template <class Real>
void warp_as(const WarpProblem& problem, const Sampling& sampling) {
  const Tiles tiles(sampling);
  const Tiling& tiling = tiles.tiling();
  tiles.share([&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    Sampler<Real> sampler(sampling);
    const PixelTable table(tiling.tile);
    const Corners corners(tiling.tile);
    const Scratch<double> all_x(tile_capacity);
    const Scratch<double> all_y(tile_capacity);
    const portable::Band& band = problem.band;
    const portable::Xy<int> size = xy_of({problem.images.rows, problem.images.cols});
    portable::Warp warp{};
    portable::Perspective perspective{};
    std::int64_t item = -1;
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      const Rect tile = at.rect();
      const Destination to = tiles.destination(at, tiling.tile.cols);
      if (to.item != item) {
        item = to.item;
        const portable::Projective given = read_matrix(
            problem.matrices, sampling.colours.items.offset(problem.matrices.batch_strides, item));
        if (problem.is_perspective) {
          perspective = portable::Perspective::of(given, problem.invert, size, band.whole);
        } else {
          warp = portable::Warp::of(given, problem.invert, size, band.whole);
          sampler.set_nudge(warp.nudge);
        }
      }
      if (problem.is_perspective) {
        sample_perspective(sampler, sampling, perspective, table, band,
                           {tile.top, tile.left, tiling.tile.rows, tiling.tile.cols}, to);
        continue;
      }
      const portable::Affine& matrix = warp.matrix;
      const AffinePositions positions(table.x.data(), table.y.data(), matrix, band, tile);
      if (sampling.is_spline() || sampling.keeps_labels) {
        store_positions(positions, table.size, all_x.data(), all_y.data());
        sample_stored(sampler, sampling, all_x.data(), all_y.data(), warp.nudge, to);
        continue;
      }
      if (is_translation(matrix) &&
          sampler.sample_shifted(tile, matrix.at(band.first.x, band.first.y), to))
        continue;
      if (keeps_axes(matrix) &&
          sampler.sample_scaled(matrix, band.first + xy_of({tile.top, tile.left}), to))
        continue;
      Bounds bounds = bounds_of(AffinePositions(corners.cols, corners.rows, matrix, band, tile), 4);
      if (bounds.has_nan) bounds = bounds_of(positions, tiling.tile_pixels());
      sampler.sample(positions, bounds, to);
    }
  });
}

// Small planes are quicker one after the other, since each then fetches the next.
template <class Problem>
Sampling sampling_of(Problem& problem, const Operand& coordinates) {
  const bool keeps_labels = disguise_labels(problem);
  const bool is_small =
      problem.result.channels == 1 && problem.result.item_size() <= max_tile_points;
  const Colours colours = is_small ? Colours{problem.batch} : find_colours(problem, coordinates);
  return {colours,           problem.images, problem.spline, problem.result, problem.interpolation,
          problem.extension, keeps_labels};
}

}  // namespace

void run_remap(RemapProblem problem) {
  const Sampling sampling = sampling_of(problem, problem.points);
  if (problem.real == DType::float64) {
    remap_as<double, double>(problem, sampling);
  } else if (problem.points.dtype == DType::float32 && !sampling.is_spline()) {
    remap_as<float, float>(problem, sampling);
  } else {
    remap_as<float, double>(problem, sampling);
  }
}

void run_warp(WarpProblem problem) {
  const Sampling sampling = sampling_of(problem, problem.matrices);
  problem.real == DType::float32 ? warp_as<float>(problem, sampling)
                                 : warp_as<double>(problem, sampling);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_remap);
HWY_EXPORT(run_warp);

void run(const RemapProblem& problem) { TILEWISE_DISPATCH(run_remap)(problem); }
void run(const WarpProblem& problem) { TILEWISE_DISPATCH(run_warp)(problem); }

}  // namespace tilewise::cpu
#endif
