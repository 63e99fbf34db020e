// affine_grid. A thread takes runs of the result, with a lane a pixel. Positions are computed in
// float64 and rounded once; writing them takes longer than that.
#include <algorithm>
#include <array>
#include <cstdint>

#include "core/matrices.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sample/affine_grid.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/sample/affine-inl.hpp"
#include "cpu/simd/writer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t max_run_pixels = 256;

template <class Real>
HWY_INLINE void write_points(const AffinePositions& positions, std::int64_t count, Real* out) {
  constexpr std::int64_t lanes = full_lanes<double>;
  const auto write_vector = [&](std::int64_t first, Real* to) HWY_ATTR {
    AffinePositions::Vector x;
    AffinePositions::Vector y;
    positions.get(first, x, y);
    hn::StoreInterleaved2(narrowed<Real>(x), narrowed<Real>(y),
                          hn::Rebind<Real, AffinePositions::Tag>(), to);
  };
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes) write_vector(i, out + 2 * i);
  if (i == count) return;
  std::array<Real, 2 * lanes> rest{};
  write_vector(i, rest.data());
  std::copy_n(rest.data(), 2 * (count - i), out + 2 * i);
}

template <class Real>
void affine_grid_as(const GridProblem& problem) {
  const auto tiling = Tiling::runs({problem.result.rows, problem.result.cols}, max_run_pixels);
  const auto write_tiles = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    const PixelTable table(tiling.tile);
    Writer<Real> writer(problem.batch, problem.result, 2 * tiling.tile_pixels());
    portable::Affine matrix{};
    std::int64_t item = -1;
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      if (at.item() != item) {
        item = at.item();
        const portable::Projective given = read_matrix(
            problem.matrices, problem.batch.offset(problem.matrices.batch_strides, item));
        matrix = given.affine.or_nan(given.is_affine(problem.band.whole));
      }
      const Rect tile = at.rect();
      write_points(AffinePositions(table.x.data(), table.y.data(), matrix, problem.band, tile),
                   tile.rows * tile.cols,
                   writer.run(2 * at.first_pixel(), 2 * tile.rows * tile.cols));
    }
  };
  parallel_for(problem.batch.count() * tiling.per_item(),
               20 + 0.5 * static_cast<double>(tiling.tile_pixels()), write_tiles);
}

}  // namespace

void run_affine_grid(const GridProblem& problem) {
  if (problem.result.dtype == DType::float32) {
    affine_grid_as<float>(problem);
  } else {
    affine_grid_as<double>(problem);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_affine_grid);

void run(const GridProblem& problem) { TILEWISE_DISPATCH(run_affine_grid)(problem); }

}  // namespace tilewise::cpu
#endif
