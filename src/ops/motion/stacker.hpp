// The weighted mean of warped frames, for `stack` and for the reference of a movie.
#pragma once

#include <cstdint>
#include <memory>

#include "core/motion.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

// Warps a few frames at a time, and adds them while they are in the cache.
class Stacker {
 public:
  // Each of the `items` means in `result` will get `frames` frames in all.
  Stacker(std::int64_t items, std::int64_t frames, const Result& result,
          Interpolation interpolation, const Worker& worker);

  // The most frames, of all items together, that are warped at once.
  static std::int64_t frames_at_once(const Result& result, const Worker& worker);

  // The next frames are the planes of `regions`, and their matrices those of `templates`. The batch
  // has at most one axis.
  void add(const Pairs& frames);

 private:
  std::int64_t frames_;
  std::int64_t frames_at_once_;
  std::int64_t added_ = 0;
  Result result_;
  Interpolation interpolation_;
  Worker worker_;
  std::shared_ptr<void> samples_;
  std::shared_ptr<void> so_far_;
};

}  // namespace tilewise::ops
