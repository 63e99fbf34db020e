// The gradient by sampled images. Each pixel takes its terms in the order of the samples, in
// float64, so one thread has a whole image.
#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "core/dispatch.hpp"
#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "cpu/adjoint/samples.hpp"
#include "cpu/runtime/scratch.hpp"

namespace tilewise::cpu::samples {
namespace {

// The sums of a few channels that lie side by side.
struct Sums {
  double* data;
  std::int64_t lanes;
  std::int64_t cols;

  template <int count, class Real>
  void add(const Run& run, int k, const Each<Real>* gradients) const {
    Taps<count> taps;
    if (!run.find(k, taps)) return;
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j < count; ++j) {
        const double weight = taps.y.weights[i] * taps.x.weights[j];
        if (weight == 0 || !taps.is_inside(i, j)) continue;  // A NaN stays in its place.
        double* pixel = data + (taps.y.pixels[i] * cols + taps.x.pixels[j]) * lanes;
        for (std::int64_t lane = 0; lane < lanes; ++lane)
          pixel[lane] += weight * gradients[lane][k];
      }
    }
  }

  template <int count, class Real>
  void add(const Run& run, const Each<Real>* gradients, bool has_vectors) const {
    if constexpr (std::is_same_v<Real, float> && count == 2) {
      InnerSamples inner;
      if (has_vectors) run.locate(cols, inner);
      if (has_vectors && add_terms(inner, gradients, data)) {
        for (int n = 0; n < inner.outer_count; ++n) add<count>(run, inner.outer[n], gradients);
        return;
      }
    }
    for (int k = 0; k < run.size(); ++k) add<count>(run, k, gradients);
  }

  template <class Real>
  void store(std::int64_t channels, std::int64_t pixels, Real* images) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (lanes == most_images) return store_channels(data, channels, pixels, images);
    }
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (std::int64_t i = 0; i < pixels; ++i) {
        images[channel * pixels + i] = static_cast<Real>(data[i * lanes + channel]);
      }
    }
  }
};

// Vectors always have `most_images` lanes, which one or two channels may waste only on small
// images.
constexpr std::int64_t most_padded_pixels = 1 << 19;

template <int count, class Real>
void scatter(const SampleAdjointProblem& problem) {
  const Channels channels(problem);
  const std::int64_t fields = channels.fields.count();
  const std::int64_t group = part_length(channels.count, most_images);
  const std::int64_t groups = divide_up(channels.count, group);
  const std::int64_t pixels = problem.images.pixels();
  const bool has_vectors =
      suits_vectors(problem, problem.images.cols) && (group > 2 || pixels <= most_padded_pixels);
  const std::int64_t lanes = has_vectors ? most_images : group;
  const Tiling tiling = runs_of(problem);
  const std::int64_t runs = problem.batch.terms() * tiling.per_item();

  const auto scatter_groups = [&](std::int64_t begin, std::int64_t end) {
    const Scratch<double> memory(lanes * pixels);
    const Sums sums{memory.data(), lanes, problem.images.cols};
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t field = task / groups;
      const std::int64_t first = task % groups * group;
      const std::int64_t live = std::min(group, channels.count - first);
      std::array<Each<Real>, most_images> gradients{};
      std::fill_n(sums.data, lanes * pixels, 0);
      TileCursor at(tiling, 0);
      for (std::int64_t i = 0; i < runs; ++i, at.advance()) {
        const auto offset = [&](const Operand& operand) {
          return channels.fields.offset(operand.batch_strides, field) +
                 at.item() * problem.batch.term_stride(operand);
        };
        const Run run(problem, offset(problem.coordinates), at.rect());
        for (std::int64_t lane = 0; lane < live; ++lane) {
          run.load(problem.given, offset(problem.given) + (first + lane) * channels.gradient_stride,
                   gradients[lane]);
        }
        sums.add<count>(run, gradients.data(), has_vectors);
        if (i % 64 == 63) stop_if_interrupted();
      }
      sums.store(
          live, pixels,
          static_cast<Real*>(problem.result.data) + (field * channels.count + first) * pixels);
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
  with_real_type(problem.real, [&]<class Real>(std::type_identity<Real>) {
    (count == 1 ? scatter<1, Real> : count == 2 ? scatter<2, Real> : scatter<4, Real>)(problem);
  });
}

}  // namespace tilewise::cpu::samples
