// One level of a pyramid in one pass over its pixels: they are cleaned if they come from a camera,
// and give their band of frequencies and the next level. Both reflect the image at its edges.
#pragma once

#include "core/portable/motion/frames.hpp"

namespace tilewise::portable {

inline constexpr int band_reach = 4;

// A step for a batch. Its results are dense, and may be null.
struct Bands {
  Frames frames;
  bool is_raw = true;  // Otherwise the pixels are an earlier step's `halves`.
  // If there are references, the items from this one on are the same again with their spikes, for
  // the images that keep theirs.
  Long first_spiky = 0;
  Skips skips{};
  float* cleaned = nullptr;
  float* bands = nullptr;
  float* halves = nullptr;  // Of half the rows and columns, rounded down.

  [[nodiscard]] int reach() const { return bands != nullptr || halves != nullptr ? band_reach : 0; }
  [[nodiscard]] bool is_spiky(Long item) const { return first_spiky > 0 && item >= first_spiky; }
  [[nodiscard]] Long original(Long item) const {
    return is_spiky(item) ? item - first_spiky : item;
  }
  [[nodiscard]] Long source(Long item) const { return is_raw ? original(item) : item; }

  [[nodiscard]] bool is_needed(Long item) const {
    return !skips[original(item)] &&
           (!is_spiky(item) || frames.exposure(original(item)).spikes >= Exposure::few_spikes);
  }
};

// How an item's raw pixels become clean ones.
template <class Real>
struct Cleaning {
  Frame<Real> frame;
  Real noise = 0;
  Real mean = 0;
  Real gain = 1;
  bool keeps_spikes = false;

  Cleaning(const Bands& step, Long item) : frame(step.frames, step.source(item)) {
    if (!step.is_raw) return;
    const Exposure& exposure = step.frames.exposure(step.original(item));
    noise = static_cast<Real>(exposure.noise);
    mean = static_cast<Real>(exposure.mean);
    gain = static_cast<Real>(exposure.gain);
    keeps_spikes = exposure.keeps_spikes || step.is_spiky(item);
  }

  [[nodiscard]] float scaled(Real value) const { return scaled_pixel(value, mean, gain); }
  [[nodiscard]] float repaired(int y, int x) const {
    return scaled(Frame<Real>::repaired(frame, y, x, noise, keeps_spikes));
  }
};

// A band is the difference of two Gaussians, with sigmas of 1 and 2. `tap(i)` is the pixel i places
// on along one axis.
template <class Tap>
TILEWISE_INLINE float narrow_blur(const Tap& tap) {
  return 0.399050F * tap(0) + 0.242036F * (tap(-1) + tap(1)) + 0.054006F * (tap(-2) + tap(2)) +
         0.004433F * (tap(-3) + tap(3));
}

template <class Tap>
TILEWISE_INLINE float wide_blur(const Tap& tap) {
  return 0.204164F * tap(0) + 0.180173F * (tap(-1) + tap(1)) + 0.123832F * (tap(-2) + tap(2)) +
         0.066282F * (tap(-3) + tap(3)) + 0.027631F * (tap(-4) + tap(4));
}

// The value between taps 0 and 1, for the next level.
template <class Tap>
TILEWISE_INLINE float halving_blur(const Tap& tap) {
  return 0.375F * (tap(0) + tap(1)) + 0.125F * (tap(-1) + tap(2));
}

// Where that meets NaN, it blurs these two terms of each pixel instead.
inline float known_value(float pixel) { return isnan(pixel) ? 0 : pixel; }
inline float known_weight(float pixel) { return isnan(pixel) ? 0.0F : 1.0F; }
inline float mean_of_known(float values, float weights) {
  const float mean = values / weights;
  return weights > 0.25F ? mean : missing();
}

// The pixel that stands for an index. Far beyond the edge, where none has weight, it is any.
inline int reflected(int index, int size) {
  return max(min(index < 0 ? -1 - index : index, 2 * size - 1 - index), 0);
}

}  // namespace tilewise::portable
