// remap and warp_affine, which differ only in where positions come from. A thread takes tiles of
// 1024 results, with a lane a point; a small image is one tile, whose vectors span its rows.
//
// The bounds of a tile's positions give a window of the extended image. That is read in place if
// it lies inside an image of the result's type, or of narrow integers that are sampled sparsely,
// and is otherwise staged: converted and extended into a small buffer. So the inner loops
// (sampler-inl.hpp, interpolate-inl.hpp) know no stride or boundary, and check no index. Positions
// that are too scattered or too large for a window get a patch of pixels each (patch.hpp), and the
// same blend. A translation needs no positions at all: its taps are whole vectors of the window.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/cutting.hpp"
#include "core/matrices.hpp"
#include "core/parallel.hpp"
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

template <class Problem, class Body>
void for_tiles(const Problem& problem, const Tiling& tiling, const Body& body) {
  const double per_point = problem.interpolation == Interpolation::cubic ? 4 : 1.5;
  parallel_for(problem.batch.count() * tiling.per_item(),
               100 + per_point * static_cast<double>(tiling.tile_pixels()), body);
}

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

template <class Real, class Position>
void remap_as(const RemapProblem& problem) {
  const Tiling tiling = tiling_of(problem.result);
  for_tiles(problem, tiling, [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    const Sampler<Real> sampler(problem.batch, problem.images, problem.interpolation,
                                problem.extension);
    const Scratch<Position> all_x(max_tile_points + full_lanes<Position>);
    const Scratch<Position> all_y(max_tile_points + full_lanes<Position>);
    const StoredPositions<Position> positions{all_x.data(), all_y.data()};
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      const Rect tile = at.rect();
      load_points(problem.points, problem.batch.offset(problem.points.batch_strides, at.item()),
                  tile, problem.origin, all_x.data(), all_y.data());
      sampler.sample(at.item(), positions, bounds_of(positions, tile.rows * tile.cols),
                     {{tile.rows, tile.cols},
                      tile.cols,
                      static_cast<Real*>(problem.result.data) + at.first_pixel(),
                      problem.result.cols});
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

bool is_translation(const portable::Affine& matrix) {
  return matrix.x.per_x == 1 && matrix.x.per_y == 0 && matrix.y.per_x == 0 && matrix.y.per_y == 1;
}

template <class Real>
void warp_as(const WarpProblem& problem) {
  const Tiling tiling = tiling_of(problem.result);
  for_tiles(problem, tiling, [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    Sampler<Real> sampler(problem.batch, problem.images, problem.interpolation, problem.extension);
    const PixelTable table(tiling.tile);
    const Corners corners(tiling.tile);
    const portable::Band& band = problem.band;
    portable::Affine matrix{};
    std::int64_t item = -1;
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      if (at.item() != item) {
        item = at.item();
        const auto warp = portable::Warp::of(
            read_matrix(problem.matrices,
                        problem.batch.offset(problem.matrices.batch_strides, item)),
            problem.invert, xy_of({problem.images.rows, problem.images.cols}), band.whole);
        matrix = warp.matrix;
        sampler.set_nudge(warp.nudge);
      }
      const Rect tile = at.rect();
      const Destination<Real> to{{tile.rows, tile.cols},
                                 tiling.tile.cols,
                                 static_cast<Real*>(problem.result.data) + at.first_pixel(),
                                 problem.result.cols};
      if (is_translation(matrix) &&
          sampler.sample_shifted(item, tile, matrix.at(band.first.x, band.first.y), to))
        continue;
      Bounds bounds = bounds_of(AffinePositions(corners.cols, corners.rows, matrix, band, tile), 4);
      const AffinePositions positions(table.x.data(), table.y.data(), matrix, band, tile);
      if (bounds.has_nan) bounds = bounds_of(positions, tiling.tile_pixels());
      sampler.sample(item, positions, bounds, to);
    }
  });
}

}  // namespace

void run_remap(const RemapProblem& problem) {
  if (problem.result.dtype == DType::float64) {
    remap_as<double, double>(problem);
  } else if (problem.points.dtype == DType::float32) {
    remap_as<float, float>(problem);
  } else {
    remap_as<float, double>(problem);
  }
}

void run_warp(const WarpProblem& problem) {
  if (problem.result.dtype == DType::float32) {
    warp_as<float>(problem);
  } else {
    warp_as<double>(problem);
  }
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
