// weighted_sum. A thread takes a tile of the result, which stays in the first-level cache, and adds
// planes to it eight at a time, with lanes along the row. The eight lie far apart in the stack:
// each is then a stream of its own for the prefetcher, however small the planes are.
//
// Runs of up to 1024 planes cost at most 160 roundings, and runs are added pairwise. When the
// result has too few tiles to occupy the threads, the stack is cut into chunks, whose sums form a
// second, short stack. The cuts depend on the problem alone.
#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/sums/sums.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sums/weighted_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/row_ends-inl.hpp"
#include "cpu/simd/widen-inl.hpp"
#include "cpu/sums/mix-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int group_planes = 8;
constexpr std::int64_t max_run_planes = 1024;
constexpr std::int64_t tile_bytes = 16384;
constexpr std::int64_t wanted_tasks = 128;
constexpr std::int64_t min_chunk_planes = 32;
constexpr std::int64_t min_chunk_terms = 32768;

// A tile of consecutive planes, whose rows are dense.
template <class T>
struct Planes {
  const T* first;
  std::int64_t count;
  std::int64_t plane_stride;
  std::int64_t row_stride;
  Size size;
};

// Adds up to a group of planes that are `spacing` apart, from `plane` on, to `sums`; or replaces
// those.
template <class D, class T, class Real>
HWY_INLINE void add_group(D d, const Planes<T>& planes, const Real* weights, std::int64_t plane,
                          std::int64_t count, std::int64_t spacing, bool replace, Real* sums) {
  hn::Vec<D> factors[group_planes];
  for (int i = 0; i < group_planes; ++i) {
    factors[i] = hn::Set(d, i < count ? weights[plane + i * spacing] : 0);
  }
  const std::int64_t gap = spacing * planes.plane_stride;
  const T* row = planes.first + plane * planes.plane_stride;
  const auto add_at = [&](std::int64_t x, hn::Vec<D> before) HWY_ATTR {
    auto sum = hn::Mul(factors[0], load_widened(d, row + x));
#pragma GCC unroll 8
    for (int i = 1; i < group_planes; ++i) {
      if (i >= count) break;
      sum = hn::MulAdd(factors[i], load_widened(d, row + i * gap + x), sum);
    }
    hn::StoreU(replace ? sum : hn::Add(sum, before), d, sums + x);
  };
  const auto sums_at = [&](std::int64_t x)
                           HWY_ATTR { return replace ? hn::Zero(d) : hn::LoadU(d, sums + x); };
  const std::int64_t last = planes.size.cols - lanes_of<D>;
  for (std::int64_t y = 0; y < planes.size.rows; ++y) {
    const auto last_sums = sums_at(last);  // Before those that it overlaps have changed.
    for (std::int64_t x = 0; x < last; x += lanes_of<D>) add_at(x, sums_at(x));
    add_at(last, last_sums);
    row += planes.row_stride;
    sums += planes.size.cols;
  }
}

template <class T, class Real>
HWY_NOINLINE void add_planes(Planes<T> planes, const Real* weights, bool replace, Real* sums) {
  with_fitting_tag<Real>(planes.size.cols, [=](auto d) HWY_ATTR {
    const std::int64_t groups = planes.count / group_planes;
    for (std::int64_t k = 0; k < groups; ++k) {
      add_group(d, planes, weights, k, group_planes, groups, replace && k == 0, sums);
    }
    if (const std::int64_t rest = planes.count % group_planes; rest > 0) {
      add_group(d, planes, weights, planes.count - rest, rest, 1, replace && groups == 0, sums);
    }
  });
}

// Sums one vector of each plane, from `first` on, in registers. The count is of whole groups.
template <class T, class Real>
HWY_NOINLINE void sum_vectors(const T* first, std::int64_t count, std::int64_t stride,
                              const Real* weights, Prefetcher next, Real* out) {
  const hn::ScalableTag<Real> d;
  hn::Vec<decltype(d)> sums[group_planes];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (std::int64_t k = 0; k < count; k += group_planes) {
    next.step();
    for (int i = 0; i < group_planes; ++i, first += stride) {
      sums[i] = hn::MulAdd(hn::Set(d, weights[k + i]), load_widened(d, first), sums[i]);
    }
  }
  for (int i = 1; i < group_planes; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  hn::StoreU(sums[0], d, out);
}

// Tiny planes that follow one another would make streams too short for the prefetcher. They are
// read in order, a vector of each in a pass, while the next run is fetched. Spare lanes read on
// into the next planes, so the last planes are left to `add_planes`.
template <class T, class Real>
void sum_in_place(Planes<T> planes, const Real* weights, Real* sums) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  constexpr std::int64_t max_passes = 2;
  const auto [rows, cols] = planes.size;
  if (rows > 1 || cols > max_passes * lanes || planes.plane_stride != cols ||
      planes.count < 4 * lanes + group_planes) {
    return add_planes(planes, weights, true, sums);
  }
  const std::int64_t early = (planes.count - divide_up(lanes, cols)) / group_planes * group_planes;
  const std::int64_t passes = divide_up(cols, lanes);
  const std::int64_t bytes = planes.count * cols * std::int64_t{sizeof(T)};
  std::array<Real, max_passes * lanes> padded{};
  for (std::int64_t pass = 0; pass < passes; ++pass) {
    const Prefetcher next(planes.first, {bytes + pass * bytes / passes, bytes / passes},
                          early / group_planes);
    sum_vectors(planes.first + pass * lanes, early, cols, weights, next, &padded[pass * lanes]);
  }
  std::copy_n(padded.data(), cols, sums);
  planes.first += early * cols;
  planes.count -= early;
  add_planes(planes, weights + early, false, sums);
}

// The weighted sums of one tile of one item.
template <class Real>
class TileSum {
 public:
  TileSum(const WeightedSumProblem& problem, std::int64_t item, const Rect& tile)
      : stack_(problem.stack),
        weights_(problem.weights),
        stack_offset_(problem.batch.offset(stack_.batch_strides, item)),
        weights_offset_(problem.batch.offset(weights_.batch_strides, item)),
        tile_(tile) {}

  void sum(std::int64_t first, std::int64_t count, Real* sums) const {
    if (count <= max_run_planes) {
      sum_run(first, count, sums);
      return;
    }
    const std::int64_t half = round_up(count / 2, max_run_planes);
    sum(first, half, sums);
    const Scratch<Real> rest(pixels());
    sum(first + half, count - half, rest.data());
    const Real one = 1;
    add_planes(dense_planes(rest.data(), 1), &one, false, sums);
  }

 private:
  [[nodiscard]] std::int64_t pixels() const { return tile_.rows * tile_.cols; }

  Planes<Real> dense_planes(const Real* first, std::int64_t count) const {
    return {first, count, pixels(), pixels(), {1, pixels()}};
  }

  void sum_run(std::int64_t first, std::int64_t count, Real* sums) const {
    if (first % 4096 >= 4096 - count) stop_if_interrupted();  // Once in so many planes.
    std::array<Real, max_run_planes> converted;  // NOLINT(*-member-init): written before use.
    const Real* weights = converted.data();
    if (has_rows_of<Real>(weights_)) {
      weights = static_cast<const Real*>(weights_.data) + weights_offset_ + first;
    } else {
      load_rect(weights_, weights_offset_, {.left = first, .cols = count}, {}, converted.data(), 0);
    }
    const std::int64_t offset = stack_offset_ + first * stack_.plane_stride;
    if (has_packed_terms(stack_) && tile_.cols >= full_lanes<Real>)
      return sum_packed(offset, weights, sums);
    const auto sum_as = [&]<class T>(T) HWY_ATTR {
      if (!has_rows_of<T>(stack_)) return false;
      const T* corner =
          static_cast<const T*>(stack_.data) + offset + tile_.top * stack_.row_stride + tile_.left;
      sum_in_place<T>(
          {corner, count, stack_.plane_stride, stack_.row_stride, {tile_.rows, tile_.cols}},
          weights, sums);
      return true;
    };
    if (sum_as(Real{})) return;
    if constexpr (std::is_same_v<Real, float>) {
      if (sum_as(std::uint8_t{}) || sum_as(std::uint16_t{}) || sum_as(std::int16_t{})) return;
    } else {
      if (sum_as(std::int32_t{})) return;
    }
    sum_converted(offset, count, weights, sums);
  }

  void sum_packed(std::int64_t offset, const Real* weights, Real* sums) const {
    offset += tile_.top * stack_.row_stride + tile_.left * stack_.col_stride;
    for (std::int64_t y = 0; y < tile_.rows; ++y) {
      mix_row(stack_, offset + y * stack_.row_stride, tile_.cols, weights, sums + y * tile_.cols);
    }
  }

  void sum_converted(std::int64_t offset, std::int64_t count, const Real* weights,
                     Real* sums) const {
    const std::int64_t step =
        round_up(divide_up(tile_bytes / sizeof(Real), pixels()), group_planes);
    const Scratch<Real> planes(step * pixels());
    Operand plane_per_row = stack_;
    plane_per_row.rows = count;
    plane_per_row.row_stride = stack_.plane_stride;
    for (std::int64_t k = 0; k < count; k += step) {
      const std::int64_t taken = std::min(step, count - k);
      if (stack_.rows == 1) {
        load_rect(plane_per_row, offset, {k, tile_.left, taken, tile_.cols}, {}, planes.data(),
                  pixels());
      } else {
        for (std::int64_t i = 0; i < taken; ++i) {
          load_rect(stack_, offset + (k + i) * stack_.plane_stride, tile_, {},
                    &planes[i * pixels()], tile_.cols);
        }
      }
      add_planes(dense_planes(planes.data(), taken), weights + k, k == 0, sums);
    }
  }

  const Operand& stack_;
  const Operand& weights_;
  std::int64_t stack_offset_;
  std::int64_t weights_offset_;
  Rect tile_;
};

// Writes the sums of `count` planes from `first` on to the tile's place in `result`.
template <class Real>
void sum_tile(const WeightedSumProblem& problem, std::int64_t channels, const TileCursor& at,
              std::int64_t first, std::int64_t count, Real* result) {
  const Rect tile = at.rect();
  const TileSum<Real> tile_sum(problem, at.item(), tile);
  if (channels == 1) return tile_sum.sum(first, count, result + at.first_pixel());

  const Scratch<Real> sums(tile.rows * tile.cols);
  tile_sum.sum(first, count, sums.data());
  const std::int64_t pixels = tile.rows * tile.cols / channels;
  const Operand mixed{
      .data = sums.data(), .dtype = dtype_of<Real>(), .cols = pixels, .col_stride = channels};
  Real* const out = result + at.item() * problem.stack.pixels() +
                    (tile.top * problem.stack.cols + tile.left) / channels;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    load_rect(mixed, channel, {.cols = pixels}, {}, out + channel * problem.result.item_size(), 0);
  }
}

template <class Real>
void weighted_sum_as(const WeightedSumProblem& problem, std::int64_t channels) {
  const std::int64_t planes = problem.stack.planes;
  const auto tiling = Tiling::runs({problem.stack.rows, problem.stack.cols},
                                   tile_bytes / sizeof(Real) / channels * channels);
  const std::int64_t tiles = problem.batch.count() * tiling.per_item();
  const std::int64_t outputs = problem.batch.count() * problem.stack.pixels();
  const std::int64_t wanted_chunks =
      std::min(wanted_tasks / tiles,
               planes / std::max(min_chunk_planes, min_chunk_terms / tiling.tile_pixels()));
  const std::int64_t chunk_planes =
      round_up(divide_up(planes, std::max<std::int64_t>(wanted_chunks, 1)), group_planes);
  const std::int64_t chunks = divide_up(planes, chunk_planes);
  const Scratch<Real> copies(chunks > 1 ? chunks * outputs : 0);
  Real* const out = chunks > 1 ? copies.data() : static_cast<Real*>(problem.result.data);

  const auto sum_tiles = [&](std::int64_t task, std::int64_t end) HWY_ATTR {
    for (std::int64_t chunk = task / tiles; task < end; ++chunk) {
      const std::int64_t first = chunk * chunk_planes;
      const std::int64_t stop = std::min(end, (chunk + 1) * tiles);
      for (TileCursor at(tiling, task % tiles); task < stop; ++task, at.advance()) {
        sum_tile(problem, channels, at, first, std::min(chunk_planes, planes - first),
                 out + chunk * outputs);
      }
    }
  };
  const double plane_nanoseconds = 0.5 + 0.2 * static_cast<double>(tiling.tile_pixels());
  parallel_for(chunks * tiles, 10 + static_cast<double>(chunk_planes) * plane_nanoseconds,
               sum_tiles);
  if (chunks > 1) add_chunks(copies.data(), chunks, outputs, problem.result);
}

}  // namespace

void run_weighted_sum(const WeightedSumProblem& problem, std::int64_t channels) {
  if (problem.result.dtype == DType::float32) {
    weighted_sum_as<float>(problem, channels);
  } else {
    weighted_sum_as<double>(problem, channels);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_weighted_sum);

void sum_planes(const WeightedSumProblem& problem, std::int64_t channels) {
  TILEWISE_DISPATCH(run_weighted_sum)(problem, channels);
}

}  // namespace tilewise::cpu
#endif
