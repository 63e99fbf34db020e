#include "ops/motion/stacker.hpp"

#include <algorithm>
#include <cmath>

#include "core/cutting.hpp"
#include "ops/motion/pairs.hpp"

namespace tilewise::ops {

std::int64_t Stacker::frames_at_once(const Result& result, const Worker& worker) {
  const std::int64_t bytes = worker.queue != nullptr ? 16 << 20 : 4 << 20;
  return std::max<std::int64_t>(bytes / (result.item_size() * size_of(result.dtype)), 1);
}

Stacker::Stacker(std::int64_t items, std::int64_t frames, const Result& result,
                 Interpolation interpolation, const Worker& worker)
    : frames_(frames),
      frames_at_once_(std::min(frames, frames_at_once(result, worker))),
      result_(result),
      interpolation_(interpolation),
      worker_(worker),
      samples_(
          worker.scratch(items * frames_at_once_ * result.item_size() * size_of(result.dtype))) {}

void Stacker::add(const Pairs& frames) {
  static constexpr float one = 1;
  for (std::int64_t first = 0; first < frames.regions.planes; first += frames_at_once_) {
    const std::int64_t count = std::min(frames_at_once_, frames.regions.planes - first);
    Pairs few = frames;
    append_axis(few, count, frames.regions.plane_stride, frames.templates.plane_stride);
    for (Operand* operand : {&few.regions, &few.templates}) {
      advance(*operand, first * operand->plane_stride);
      operand->planes = 1;
      operand->plane_stride = operand->pixels();
    }
    worker_.run(WarpProblem{.batch = few.batch,
                            .images = few.regions,
                            .matrices = few.templates,
                            .result = {samples_.get(), result_.dtype, result_.rows, result_.cols},
                            .interpolation = interpolation_,
                            .extension = {Boundary::constant, std::nan("")}});

    const Operand weights =
        frames.weights.data != nullptr ? frames.weights : Operand{.data = &one, .col_stride = 0};
    const bool is_last = added_ + count == frames_;
    if (!is_last && !so_far_) {
      so_far_ = worker_.scratch(frames.batch.count() * result_.item_size() *
                                std::int64_t{sizeof(portable::Mean)});
    }
    worker_.run(MeanProblem{frames.batch,
                            cropped(weights, {0, first}, {1, count}),
                            {.pixels = result_.item_size(),
                             .frames = static_cast<int>(count),
                             .samples = samples_.get(),
                             .so_far = static_cast<portable::Mean*>(so_far_.get()),
                             .is_first = added_ == 0,
                             .result = is_last ? result_.data : nullptr},
                            result_.dtype});
    added_ += count;
  }
}

}  // namespace tilewise::ops
