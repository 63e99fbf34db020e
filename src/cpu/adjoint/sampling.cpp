// The derivatives of sampling. A sample's taps are found once for a few images that share its
// position. Each pixel takes its terms in the order of the samples, in float64, so one thread has a
// whole image.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>

#include "core/adjoint/problems.hpp"
#include "core/interrupt.hpp"
#include "cpu/adjoint/parts.hpp"
#include "cpu/adjoint/pixels.hpp"
#include "cpu/adjoint/split.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/simd/load.hpp"

namespace tilewise::cpu {
namespace {

using Positions = SampleAdjointProblem::Positions;
using Wanted = SampleAdjointProblem::Wanted;
using portable::Xy;

constexpr std::int64_t run_samples = 256;
constexpr int samples_a_fetch = 32;
constexpr double tap_nanoseconds = 0.7;

// Whose sums lie side by side, so that one finding of the taps and one vector serve them all.
constexpr std::int64_t most_images = 4;

template <class T>
using Each = std::array<T, run_samples>;

template <int count>
using Taps = portable::SampleTaps<double, count>;

Tiling runs_of(const SampleAdjointProblem& problem) {
  return Tiling::runs(problem.samples, run_samples);
}

double nanoseconds_a_run(const SampleAdjointProblem& problem, std::int64_t images) {
  const int count = portable::tap_count(problem.interpolation);
  return tap_nanoseconds *
         static_cast<double>(runs_of(problem).tile_pixels() * count * count * (images + 3));
}

// The samples of one tile.
class Run {
 public:
  // `offset` is that of the points or the mapping.
  Run(const SampleAdjointProblem& problem, std::int64_t offset, const Rect& tile)
      : problem_(problem), tile_(tile) {
    find_positions(offset);
    const auto [sides, origin] = problem.sampled();
    const int taps = portable::tap_count(problem.interpolation);
    const auto along = [&](Each<double>& positions, double nudge, int side, Each<int>& firsts,
                           Each<double>& fractions) {
      std::fill(positions.begin() + size(), positions.begin() + round_up(size(), 8), 0);
      split({static_cast<double>(origin), nudge, taps, side}, positions.data(), size(),
            firsts.data(), fractions.data());
    };
    along(positions_.x, mapping_.nudge.x, sides.x, firsts_.x, fractions_.x);
    along(positions_.y, mapping_.nudge.y, sides.y, firsts_.y, fractions_.y);
  }

  [[nodiscard]] int size() const { return static_cast<int>(tile_.rows * tile_.cols); }
  [[nodiscard]] const portable::Mapping& mapping() const { return mapping_; }
  [[nodiscard]] portable::Sample sample(int k) const {
    return {{positions_.x[k], positions_.y[k]}, mapping_.nudge};
  }

  // Of an operand that has an element for each sample.
  template <class Real>
  void load(const Operand& operand, std::int64_t offset, Each<Real>& values) const {
    load_rect(operand, offset, tile_, {}, values.data(), tile_.cols);
  }

  // Calls `body(k, x, y)` with each sample's number and its place in the result.
  template <class Body>
  void for_each_place(const Body& body) const {
    const auto left = static_cast<int>(tile_.left);
    const auto cols = static_cast<int>(tile_.cols);
    for (int row = 0; row < tile_.rows; ++row) {
      const auto y = static_cast<double>(tile_.top + row);
      for (int col = 0; col < cols; ++col) body(row * cols + col, left + col, y);
    }
  }

  // Of a sample that has only pixels as its taps.
  template <int count>
  [[nodiscard]] Taps<count> inner_taps(int k) const {
    const auto along = [this](int first, double fraction) {
      portable::AxisTaps<double, count> axis;
      axis.first = first;
      for (int i = 0; i < count; ++i) axis.pixels[i] = first + i;
      axis.weigh(fraction, problem_.interpolation == Interpolation::spline);
      return axis;
    };
    return {along(firsts_.x[k], fractions_.x[k]), along(firsts_.y[k], fractions_.y[k])};
  }

  // Calls `body(k, taps, is_inner)` for each sample that has a pixel among its taps.
  template <int count, class Body>
  void for_each_taps(const Body& body) const {
    const portable::Sampled image = problem_.sampled();
    const Boundary boundary = problem_.extension.boundary;
    const bool is_spline = problem_.interpolation == Interpolation::spline;
    const auto is_near = [&image](double position, int side) {
      return position - image.origin > -count && position - image.origin < side + count;
    };
    for (int k = 0, end = size(); k < end; ++k) {
      if ((firsts_.x[k] | firsts_.y[k]) >= 0) {
        body(k, inner_taps<count>(k), std::true_type{});
      } else if (boundary != Boundary::constant || (is_near(positions_.x[k], image.size.x) &&
                                                    is_near(positions_.y[k], image.size.y))) {
        Taps<count> taps;
        if (taps.find(sample(k), image, boundary, is_spline)) body(k, taps, std::false_type{});
      }
    }
  }

 private:
  void find_positions(std::int64_t offset) {
    const Operand& coordinates = problem_.coordinates;
    if (problem_.positions == Positions::points) {
      load(coordinates, offset, positions_.x);
      load(coordinates, offset + coordinates.plane_stride, positions_.y);
      return;
    }
    std::memcpy(&mapping_, static_cast<const double*>(coordinates.data) + offset, sizeof(mapping_));
    if (problem_.positions == Positions::perspective) {
      for_each_place(
          [&](int k, double x, double y) { place(k, mapping_.at<true>(x, y).position); });
      return;
    }
    // Without FMA instructions `Affine::at` is slow. The nudge covers these two more roundings.
    const portable::AffineRow to_x = mapping_.matrix.x;
    const portable::AffineRow to_y = mapping_.matrix.y;
    for_each_place([&](int k, double x, double y) {
      place(k, {to_x.per_x * x + (to_x.per_y * y + to_x.constant),
                to_y.per_x * x + (to_y.per_y * y + to_y.constant)});
    });
  }

  void place(int k, const Xy<double>& position) {
    positions_.x[k] = position.x;
    positions_.y[k] = position.y;
  }

  const SampleAdjointProblem& problem_;
  Rect tile_;
  portable::Mapping mapping_{};
  Xy<Each<double>> positions_;
  Xy<Each<int>> firsts_;
  Xy<Each<double>> fractions_;
};

// Adds a run's terms to sums that have `lanes` channels side by side.
template <int count, int lanes>
void add_terms(const Run& run, const Each<double>* gradients, std::int64_t cols, double* sums) {
  run.for_each_taps<count>([&](int k, const Taps<count>& taps, auto is_inner) {
    std::array<double, lanes> values;
    for (int lane = 0; lane < lanes; ++lane) values[lane] = gradients[lane][k];
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j < count; ++j) {
        const double weight = taps.y.weights[i] * taps.x.weights[j];
        if (weight == 0 || !(is_inner || taps.is_inside(i, j))) continue;  // A NaN stays put.
        double* pixel = sums + (taps.y.pixels[i] * cols + taps.x.pixels[j]) * lanes;
        for (int lane = 0; lane < lanes; ++lane) pixel[lane] += weight * values[lane];
      }
    }
  });
}

template <class Real>
void store_lanes(const double* sums, std::int64_t lanes, std::int64_t pixels, Real* result) {
  constexpr std::int64_t block = 512;
  for (std::int64_t first = 0; first < pixels; first += block) {
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      for (std::int64_t i = first; i < std::min(first + block, pixels); ++i) {
        result[lane * pixels + i] = static_cast<Real>(sums[i * lanes + lane]);
      }
    }
  }
}

template <int count>
void scatter(const SampleAdjointProblem& problem) {
  constexpr std::array adders{add_terms<count, 1>, add_terms<count, 2>, add_terms<count, 3>,
                              add_terms<count, 4>};
  static_assert(adders.size() == most_images);
  const Channels channels(problem);
  const std::int64_t fields = channels.fields.count();
  const std::int64_t group = part_length(channels.count, most_images);
  const std::int64_t groups = divide_up(channels.count, group);
  const std::int64_t pixels = problem.images.pixels();
  const Tiling tiling = runs_of(problem);
  const std::int64_t runs = problem.batch.terms() * tiling.per_item();

  const auto scatter_groups = [&](std::int64_t begin, std::int64_t end) {
    const Scratch<double> sums(group * pixels);
    std::array<Each<double>, most_images> gradients;
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t field = task / groups;
      const std::int64_t first = task % groups * group;
      const std::int64_t lanes = std::min(group, channels.count - first);
      std::fill_n(sums.data(), lanes * pixels, 0);
      TileCursor at(tiling, 0);
      for (std::int64_t i = 0; i < runs; ++i, at.advance()) {
        const auto offset = [&](const Operand& operand) {
          return channels.fields.offset(operand.batch_strides, field) +
                 at.item() * problem.batch.term_stride(operand);
        };
        const Run run(problem, offset(problem.coordinates), at.rect());
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
          run.load(problem.given, offset(problem.given) + (first + lane) * channels.gradient_stride,
                   gradients[lane]);
        }
        adders[lanes - 1](run, gradients.data(), problem.images.cols, sums.data());
        if (i % 64 == 63) stop_if_interrupted();
      }
      with_real_type(problem.result.dtype, [&]<class Real>(std::type_identity<Real>) {
        store_lanes(
            sums.data(), lanes, pixels,
            static_cast<Real*>(problem.result.data) + (field * channels.count + first) * pixels);
      });
    }
  };
  parallel_for(
      fields * groups,
      static_cast<double>(runs) * nanoseconds_a_run(problem, group) + static_cast<double>(pixels),
      scatter_groups);
}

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

void run(const SampleAdjointProblem& problem) {
  if (problem.wanted == Wanted::positions) return positions_adjoint(problem);
  if (problem.wanted == Wanted::tangent) return tangent(problem);
  const int count = portable::tap_count(problem.interpolation);
  (count == 1 ? scatter<1> : count == 2 ? scatter<2> : scatter<4>)(problem);
}

}  // namespace tilewise::cpu
