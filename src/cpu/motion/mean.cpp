// Adds a few frames to a weighted mean, a run of pixels at a time.
#include <algorithm>
#include <cstdint>

#include "core/dispatch.hpp"
#include "core/motion.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/load.hpp"

namespace tilewise::cpu {
namespace {

template <class Real>
void add_frames(const MeanProblem& problem, std::int64_t begin, std::int64_t end) {
  const portable::RunningMean mean = problem.mean;
  const Scratch<double> weights(mean.frames);
  for (std::int64_t item = begin / mean.pixels; item * mean.pixels < end; ++item) {
    load_rect(problem.weights, problem.batch.offset(problem.weights.batch_strides, item),
              {0, 0, 1, mean.frames}, {}, weights.data(), mean.frames);
    const Long last = std::min<Long>(end - item * mean.pixels, mean.pixels);
    for (Long pixel = std::max<Long>(begin - item * mean.pixels, 0); pixel < last; ++pixel) {
      mean.add<Real>(item, pixel, [&](int frame) { return weights[frame]; });
    }
  }
}

}  // namespace

void run(const MeanProblem& problem) {
  parallel_for(problem.batch.count() * problem.mean.pixels, 1.0 + problem.mean.frames,
               [&](std::int64_t begin, std::int64_t end) {
                 with_real_type(problem.real, [&]<class Real>(std::type_identity<Real>) {
                   add_frames<Real>(problem, begin, end);
                 });
               });
}

}  // namespace tilewise::cpu
