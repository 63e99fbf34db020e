// The gradient by sampled images. Each pixel takes its terms in the order of the samples, in
// float64, so one thread has a whole image.
#include <algorithm>
#include <array>
#include <cstdint>

#include "core/dispatch.hpp"
#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "cpu/adjoint/samples.hpp"
#include "cpu/runtime/scratch.hpp"

namespace tilewise::cpu::samples {
namespace {

// Whose sums lie side by side, so that one finding of the taps and one vector serve them all.
constexpr std::int64_t most_images = 4;

// Adds a run's terms to sums that have `lanes` channels side by side.
template <int count, int lanes>
void add_terms(const Run& run, const Each<double>* gradients, std::int64_t cols, double* sums) {
  run.for_each_taps<count>([&](int k, const Taps<count>& taps, auto is_inner) {
    std::array<double, lanes> values;
    for (int lane = 0; lane < lanes; ++lane) values[lane] = gradients[lane][k];
    const auto add = [&](int i, int j, double* pixel) {
      const double weight = taps.y.weights[i] * taps.x.weights[j];
      for (int lane = 0; lane < lanes; ++lane) pixel[lane] += weight * values[lane];
    };
    // Only a whole position has weights of 0, through which a NaN must not spread.
    if (is_inner && taps.x.weights[count - 1] * taps.y.weights[count - 1] != 0) {
      double* first = sums + (taps.y.first * cols + taps.x.first) * lanes;
      for (int i = 0; i < count; ++i) {
        for (int j = 0; j < count; ++j) add(i, j, first + (i * cols + j) * lanes);
      }
      return;
    }
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j < count; ++j) {
        if (!taps.is_inside(i, j) || taps.y.weights[i] * taps.x.weights[j] == 0) continue;
        add(i, j, sums + (taps.y.pixels[i] * cols + taps.x.pixels[j]) * lanes);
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

}  // namespace

void images_adjoint(const SampleAdjointProblem& problem) {
  const int count = portable::tap_count(problem.interpolation);
  (count == 1 ? scatter<1> : count == 2 ? scatter<2> : scatter<4>)(problem);
}

}  // namespace tilewise::cpu::samples
