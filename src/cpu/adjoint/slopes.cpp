// The slopes of images at their samples, for the gradient by positions and for the tangent. A
// sample's taps are found once for all the images that share its position.
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "core/interrupt.hpp"
#include "cpu/adjoint/parts.hpp"
#include "cpu/adjoint/pixels.hpp"
#include "cpu/adjoint/samples.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/prefetch.hpp"

namespace tilewise::cpu {
namespace samples {
namespace {

constexpr int samples_a_fetch = 32;

// The sum of some images' slopes, each times its factors. Slopes are linear in the pixels, so the
// taps are added first, in a loop that is short enough to have many loads in flight.
template <int count, class T>
class SlopeSums {
 public:
  SlopeSums(const SampleAdjointProblem& problem, const Run& run, Prefetcher& next)
      : problem_(problem), run_(run), next_(next) {
    const Operand& images = problem.images;
    int inner = 0;
    run.for_each_taps<count>([&](int k, const Taps<count>& taps, auto is_inner) {
      if (is_inner) {
        offsets_[inner] = taps.y.first * images.row_stride + taps.x.first * images.col_stride;
        samples_[inner++] = k;
      } else if (std::ranges::max(taps.x.pixels) >= 0 && std::ranges::max(taps.y.pixels) >= 0) {
        samples_[--first_outer_] = k;
        outer_[first_outer_] = taps;
      }
    });
    inner_ = inner;
  }

  // `load(term, factors)` gives the factors of one of the terms from `offset` on.
  template <class Load>
  void find(std::int64_t offset, std::int64_t terms, const Load& load, Each<Xy<double>>& slopes) {
    std::fill_n(slopes.begin(), run_.size(), Xy<double>{0, 0});
    Each<Real> factors;
    for (std::int64_t first = 0; first < terms; first += most_terms) {
      std::fill_n(sums_.begin(), inner_, Sums{});
      std::fill(sums_.begin() + first_outer_, sums_.end(), Sums{});
      for (std::int64_t term = first; term < std::min(first + most_terms, terms); ++term) {
        load(term, factors);
        add({problem_.images, offset + term * problem_.batch.term_stride(problem_.images)},
            factors);
      }
      add_to(slopes);
      stop_if_interrupted();
    }
  }

 private:
  using Real = std::conditional_t<std::is_void_v<T>, double, T>;
  using Sums = std::array<Real, count * count>;
  static constexpr std::int64_t most_terms = 256;

  template <class Tap>
  static void add_taps(Sums& sums, Real factor, const Tap& tap) {
    if (factor == 0) return;
    Sums pixels;
    for (int i = 0; i < count * count; ++i) pixels[i] = tap(i / count, i % count);
    // An offset that all taps share has no slope, and would only cost digits.
    const Real own = pixels[0];
    for (int i = 0; i < count * count; ++i) pixels[i] = sums[i] + factor * (pixels[i] - own);
    sums = pixels;
  }

  void add(const Pixels<T> image, const Each<Real>& factors) {
    for (int n = 0, end = inner_; n < end; ++n) {
      if (n % samples_a_fetch == 0) next_.step();
      add_taps(sums_[n], factors[samples_[n]], [&](int i, int j) {
        return image[offsets_[n] + i * image.row_stride + j * image.col_stride];
      });
    }
    for (int n = first_outer_; n < run_samples; ++n) {
      const Taps<count>& taps = outer_[n];
      add_taps(sums_[n], factors[samples_[n]], [&](int i, int j) {
        return static_cast<Real>(taps.is_inside(i, j) ? image(taps.y.pixels[i], taps.x.pixels[j])
                                                      : problem_.extension.fill);
      });
    }
  }

  void add_to(Each<Xy<double>>& slopes) const {
    const auto add_sample = [&](int n, const Taps<count>& taps) {
      Xy<double>& sum = slopes[samples_[n]];
      sum = sum + taps.slopes([&](int i, int j) { return sums_[n][i * count + j]; });
    };
    for (int n = 0; n < inner_; ++n) add_sample(n, run_.inner_taps<count>(samples_[n]));
    for (int n = first_outer_; n < run_samples; ++n) add_sample(n, outer_[n]);
  }

  const SampleAdjointProblem& problem_;
  const Run& run_;
  Prefetcher& next_;

  // Samples whose taps are all pixels come first in these arrays, and those at the rim last.
  int inner_ = 0;
  int first_outer_ = run_samples;
  Each<int> samples_;
  Each<std::int64_t> offsets_;
  Each<Taps<count>> outer_;
  Each<Sums> sums_;
};

// For an item's terms, whose factors are the gradients if `gradient` gives their offset, and
// else 1.
template <int count, class T>
void find_slopes_as(const SampleAdjointProblem& problem, const Run& run, std::int64_t images,
                    std::optional<std::int64_t> gradient, Each<Xy<double>>& slopes,
                    Prefetcher& next) {
  const auto load = [&](std::int64_t term, auto& factors) {
    if (!gradient) return factors.fill(1);
    run.load(problem.given, *gradient + term * problem.batch.term_stride(problem.given), factors);
  };
  SlopeSums<count, T>(problem, run, next).find(images, problem.batch.terms(), load, slopes);
}

auto slope_finder(const SampleAdjointProblem& problem) {
  const bool is_linear = problem.interpolation == Interpolation::linear;
  if (problem.images.dtype == DType::float32 && problem.real == DType::float32) {
    return is_linear ? find_slopes_as<2, float> : find_slopes_as<4, float>;
  }
  return is_linear ? find_slopes_as<2, void> : find_slopes_as<4, void>;
}

// The processor cannot foresee a turned walk through an image. So the next item's images are
// fetched in order, if they are small and the samples are likely to read them all.
Prefetcher images_after(const SampleAdjointProblem& problem, std::int64_t item) {
  constexpr std::int64_t most_bytes = 2 << 20;
  const Operand& images = problem.images;
  const std::int64_t terms = problem.batch.terms();
  const std::int64_t size = size_of(images.dtype);
  const std::int64_t samples = problem.samples.rows * problem.samples.cols;
  if (!images.has_dense_planes() ||
      images.pixels() > std::min(2 * samples, most_bytes / size / terms)) {
    return {};
  }
  return {images.data,
          {problem.batch.items().offset(images.batch_strides, item + 1) * size,
           images.pixels() * size, problem.batch.term_stride(images) * size, terms},
          divide_up(samples * terms, samples_a_fetch + samples_a_fetch / 4)};
}

// Calls `use(run, cursor, gradients)` with the gradient by the positions of each tile.
template <class Use>
void pull_back(const SampleAdjointProblem& problem, std::int64_t begin, std::int64_t end,
               const Use& use) {
  const Batch items = problem.batch.items();
  const std::int64_t runs = runs_of(problem).per_item();
  Each<Xy<double>> gradients;
  Prefetcher next;
  for (TileCursor at(runs_of(problem), begin); begin < end; ++begin, at.advance()) {
    const auto offset = [&](const Operand& operand) {
      return items.offset(operand.batch_strides, at.item());
    };
    const Run run(problem, offset(problem.coordinates), at.rect());
    if (begin % runs == 0) next = images_after(problem, at.item());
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
