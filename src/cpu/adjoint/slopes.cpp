// The slopes of images at their samples, for the gradient by positions and for the tangent. A
// sample's taps are found once for all the images that share its position.
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/interrupt.hpp"
#include "cpu/adjoint/parts.hpp"
#include "cpu/adjoint/pixels.hpp"
#include "cpu/adjoint/samples.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/prefetch.hpp"

namespace tilewise::cpu {
namespace samples {
namespace {

constexpr std::int64_t most_terms = 256;  // Of a running sum in float32.

// Finds the sum of an item's slopes over its terms. Their factors are the gradients if `gradient`
// gives the offset of those, and else 1.
template <int count, class Real>
void find_slopes_as(const SampleAdjointProblem& problem, const Run& run, std::int64_t images,
                    std::optional<std::int64_t> gradient, Each<Xy<double>>& slopes,
                    Prefetcher& next) {
  const Operand& source = problem.images;
  const bool has_vectors = has_rows_of<float>(source) && suits_vectors(problem, source.row_stride);
  InnerSamples inner;
  if (has_vectors) run.locate(source.row_stride, inner);

  // The samples that vectors do not take.
  Each<Taps<count>> taps;
  Each<int> numbers;
  int others = 0;
  for (int n = 0; n < (has_vectors ? inner.outer_count : run.size()); ++n) {
    numbers[others] = has_vectors ? inner.outer[n] : n;
    others += run.find(numbers[others], taps[others]) ? 1 : 0;
  }

  std::fill_n(slopes.begin(), run.size(), Xy<double>{0, 0});
  Each<Real> factors;
  factors.fill(1);
  Xy<Each<float>> sums{};
  const std::int64_t terms = problem.batch.terms();
  for (std::int64_t term = 0; term < terms; ++term) {
    const std::int64_t offset = images + term * problem.batch.term_stride(source);
    if (gradient) {
      run.load(problem.given, *gradient + term * problem.batch.term_stride(problem.given), factors);
    }
    const Pixels<void> image(source, offset);
    for (int n = 0; n < others; ++n) {
      const Taps<count>& at = taps[n];
      const int k = numbers[n];
      if (factors[k] == 0) continue;
      const auto tap = [&](int i, int j) {
        return at.is_inside(i, j) ? image(at.y.pixels[i], at.x.pixels[j]) : problem.extension.fill;
      };
      slopes[k] = slopes[k] + at.slopes(tap) * factors[k];
    }
    if constexpr (std::is_same_v<Real, float>) {
      if (has_vectors) {
        add_slopes(inner, static_cast<const float*>(source.data) + offset, factors, sums, next);
      }
    }
    if ((term + 1) % most_terms != 0 && term + 1 < terms) continue;
    for (int k = 0, end = has_vectors ? run.size() : 0; k < end; ++k) {
      slopes[k].x += std::exchange(sums.x[k], 0);
      slopes[k].y += std::exchange(sums.y[k], 0);
    }
    stop_if_interrupted();
  }
}

auto slope_finder(const SampleAdjointProblem& problem) {
  if (problem.interpolation != Interpolation::linear) return find_slopes_as<4, double>;
  return problem.real == DType::float32 ? find_slopes_as<2, float> : find_slopes_as<2, double>;
}

// The processor cannot foresee a turned walk through an image. So each of an item's runs fetches a
// share of the next item's images, if they are small and the samples are likely to read them all.
Prefetcher images_after(const SampleAdjointProblem& problem, std::int64_t item, std::int64_t run,
                        const Tiling& tiling) {
  constexpr std::int64_t most_bytes = 2 << 20;
  const Operand& images = problem.images;
  const std::int64_t terms = problem.batch.terms();
  const std::int64_t size = size_of(images.dtype);
  const std::int64_t samples = problem.samples.rows * problem.samples.cols;
  if (!images.has_dense_planes() ||
      images.pixels() > std::min(2 * samples, most_bytes / size / terms)) {
    return {};
  }
  const std::int64_t share = divide_up(images.pixels() * size, tiling.per_item());
  const std::int64_t first = problem.batch.items().offset(images.batch_strides, item + 1) * size;
  return {images.data,
          {first + run * share, share, problem.batch.term_stride(images) * size, terms},
          terms * std::max<std::int64_t>(tiling.tile_pixels() / samples_a_fetch, 1)};
}

// Calls `use(run, cursor, gradients)` with the gradient by the positions of each tile.
template <class Use>
void pull_back(const SampleAdjointProblem& problem, std::int64_t begin, std::int64_t end,
               const Use& use) {
  const Batch items = problem.batch.items();
  const Tiling tiling = runs_of(problem);
  Each<Xy<double>> gradients;
  for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
    const auto offset = [&](const Operand& operand) {
      return items.offset(operand.batch_strides, at.item());
    };
    const Run run(problem, offset(problem.coordinates), at.rect());
    Prefetcher next = images_after(problem, at.item(), begin % tiling.per_item(), tiling);
    slope_finder(problem)(problem, run, offset(problem.images), offset(problem.given), gradients,
                          next);
    use(run, at, gradients);
  }
}

template <bool is_perspective>
void add_moments(const Run& run, const Each<Xy<double>>& gradients, double* matrix) {
  std::array<double, is_perspective ? 9 : 6> sums{};
  run.for_each_place([&](int k, double x, double y) {
    if (is_perspective && gradients[k].x == 0 && gradients[k].y == 0) return;  // As at infinity.
    double product[3];
    run.mapping().pull_back<is_perspective>(x, y, run.sample(k), gradients[k], product);
    for (std::size_t i = 0; i < sums.size(); i += 3) {
      sums[i] += product[i / 3] * x;
      sums[i + 1] += product[i / 3] * y;
      sums[i + 2] += product[i / 3];
    }
  });
  for (std::size_t i = 0; i < sums.size(); ++i) matrix[i] += sums[i];
}

void positions_adjoint(const SampleAdjointProblem& problem) {
  const std::int64_t items = problem.batch.items().count();
  const std::int64_t runs = runs_of(problem).per_item();
  const double nanoseconds = nanoseconds_a_run(problem, problem.batch.terms());
  if (problem.positions == Positions::points) {
    const auto write = [&](const Run& run, const TileCursor& at, const Each<Xy<double>>& sums) {
      store(problem.result, 2 * at.first_pixel(), &sums[0].x, 2 * std::int64_t{run.size()});
    };
    return parallel_for(items * runs, nanoseconds, [&](std::int64_t begin, std::int64_t end) {
      pull_back(problem, begin, end, write);
    });
  }
  const auto moments =
      problem.positions == Positions::perspective ? add_moments<true> : add_moments<false>;
  const auto add = [&](std::int64_t item, std::int64_t begin, std::int64_t end, double* matrix) {
    pull_back(problem, item * runs + begin, item * runs + end,
              [&](const Run& run, const TileCursor& /*at*/, const Each<Xy<double>>& sums) {
                moments(run, sums, matrix);
              });
  };
  sum_in_parts(items, runs, nanoseconds, problem.result, add);
}

void tangent(const SampleAdjointProblem& problem) {
  const Tiling tiling = runs_of(problem);
  const Operand& change = problem.given;
  const auto compute = [&](std::int64_t begin, std::int64_t end) {
    Xy<Each<double>> moves;
    Each<Xy<double>> slopes;
    Each<double> values;
    Prefetcher none;
    for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
      const auto offset = [&](const Operand& operand) {
        return problem.batch.offset(operand.batch_strides, at.item());
      };
      const Run run(problem, offset(problem.coordinates), at.rect());
      if (problem.positions == Positions::points) {
        run.load(change, offset(change), moves.x);
        run.load(change, offset(change) + change.plane_stride, moves.y);
      } else {
        const auto matrix = portable::Projective::read(3, Pixels<double>(change, offset(change)));
        run.for_each_place([&](int k, double x, double y) {
          const Xy<double> move = run.mapping().push_forward(x, y, run.sample(k), matrix);
          moves.x[k] = move.x;
          moves.y[k] = move.y;
        });
      }
      slope_finder(problem)(problem, run, offset(problem.images), {}, slopes, none);
      for (int k = 0; k < run.size(); ++k) values[k] = along(slopes[k], {moves.x[k], moves.y[k]});
      store(problem.result, at.first_pixel(), values.data(), run.size());
    }
  };
  parallel_for(problem.batch.count() * tiling.per_item(), nanoseconds_a_run(problem, 1), compute);
}

}  // namespace
}  // namespace samples

void run(const SampleAdjointProblem& problem) {
  using enum SampleAdjointProblem::Wanted;
  if (problem.wanted == images) return samples::images_adjoint(problem);
  (problem.wanted == positions ? samples::positions_adjoint : samples::tangent)(problem);
}

}  // namespace tilewise::cpu
