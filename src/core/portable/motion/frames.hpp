// From a camera's frames to images that can be compared: floats of unit contrast, in which NaN
// stands for a missing pixel, and which have lost the spikes that are not part of the scene.
#pragma once

#include "core/portable/motion/field.hpp"

namespace tilewise::portable {

inline float missing() { return static_cast<float>(nan("")); }

// A batch of images whose rows are dense.
struct Planes {
  const void* data = nullptr;
  Long item_stride = 0;
  Long row_stride = 0;

  template <class T>
  [[nodiscard]] const T* row(Long item, int y) const {
    return static_cast<const T*>(data) + item * item_stride + y * row_stride;
  }
};

// What a sample of a frame's pixels shows.
struct Exposure {
  double mean = 0;
  double gain = 1;
  double noise = 0;  // By how much a pixel typically stands out from those beside it.
  int spikes = 0;

  // The rest compare a frame with its reference.
  bool keeps_spikes = false;  // They are all that it shows, and they have moved.
  bool has_only_still_spikes = false;
  float own_share = 0;  // How much of the reference is this frame, if that is a mean of frames.
};

struct Frames {
  Planes pixels;
  Planes mask;  // May have no data.
  Xy<int> size{};
  Exposure* exposures = nullptr;
  Long exposure_stride = 1;

  [[nodiscard]] Exposure& exposure(Long item) const { return exposures[item * exposure_stride]; }
};

template <class Real>
class Frame {
 public:
  Frame(const Frames& frames, Long item) : frames_(frames), item_(item) {}

  // NaN if it is missing or outside.
  [[nodiscard]] Real at(int y, int x) const { return has(y, x, 0) ? inside(y, x) : missing(); }

  [[nodiscard]] Real inside(int y, int x) const {
    if (frames_.mask.data != nullptr && frames_.mask.row<Real>(item_, y)[x] == 0) return missing();
    const Real value = frames_.pixels.row<Real>(item_, y)[x];
    return value + value * 0;  // Which turns an infinity into NaN.
  }

  // A pixel less the mean of the four beside it.
  [[nodiscard]] Real deviation(int y, int x) const {
    if (has(y, x, 1)) {
      return inside(y, x) -
             ((inside(y, x - 1) + inside(y, x + 1)) + (inside(y - 1, x) + inside(y + 1, x))) / 4;
    }
    return missing();
  }

  // The middle of a spike's neighbours, or NaN for any other pixel. A spike lies far beyond the
  // range from the second lowest to the second highest of them, so two side by side count too.
  [[nodiscard]] Real under_spike(int y, int x, Real noise) const {
    const Real own = at(y, x);
    if (isnan(own) || fabs(deviation(y, x)) <= spike_height * noise) return missing();
    Xy<Real> high{-huge, -huge};  // The highest, and the next.
    Xy<Real> low{huge, huge};
    for (int i = 0; i < 9; ++i) {
      const Real value = at(y + i / 3 - 1, x + i % 3 - 1);
      if (i == 4 || isnan(value)) continue;
      high = {max(high.x, value), max(high.y, min(high.x, value))};
      low = {min(low.x, value), min(low.y, max(low.x, value))};
    }
    const Real range = high.y - low.y;
    const Real excess = max(own - high.y, low.y - own);
    return range >= 0 && excess > max(2 * range, spike_height / 2 * noise) ? (high.y + low.y) / 2
                                                                           : missing();
  }

  [[nodiscard]] bool is_spike(int y, int x, Real noise) const {
    return !isnan(under_spike(y, x, noise));
  }

  // Whether a pixel plainly differs from most of four that are a little way off.
  [[nodiscard]] bool stands_out(int y, int x, Real noise) const {
    constexpr int far = 5;
    const auto differs = [&](int row, int col) {
      return fabs(inside(y, x) - inside(row, col)) > spike_height * noise ? 1 : 0;
    };
    return has(y, x, far) &&
           differs(y, x - far) + differs(y, x + far) + differs(y - far, x) + differs(y + far, x) >
               2;
  }

  // A small hole is filled, or each filter would widen it.
  [[nodiscard]] Real cleaned(int y, int x, Real noise, bool keeps_spikes) const {
    if (fabs(deviation(y, x)) <= spike_height * noise) return inside(y, x);
    const auto despiked = [&](int row, int col) {
      const Real under = keeps_spikes ? missing() : under_spike(row, col, noise);
      return isnan(under) ? at(row, col) : under;
    };
    if (!isnan(inside(y, x))) return despiked(y, x);
    Real sum = 0;
    Real weights = 0;
    for (int i = 0; i < 9; ++i) {
      const Real value = despiked(y + i / 3 - 1, x + i % 3 - 1);
      const Real weight = i % 2 == 0 ? 1 : 4;
      if (isnan(value)) continue;
      sum += weight * value;
      weights += weight;
    }
    return weights > 0 ? sum / weights : missing();
  }

 private:
  static constexpr Real spike_height = 10;  // In `noise`, so 6 sigma of Gaussian noise.
  static constexpr Real huge = sizeof(Real) == 4 ? 1e38 : 1e308;

  [[nodiscard]] bool has(int y, int x, int margin) const {
    return y >= margin && y < frames_.size.y - margin && x >= margin && x < frames_.size.x - margin;
  }

  const Frames& frames_;
  Long item_;
};

// Shares about `count` pixels among a team, in whole rows that are spread over the image.
template <class Team, class Body>
void sample_pixels(const Team& team, const Xy<int>& size, int count, const Body& body) {
  const int rows = min(max(count / size.x, 8), size.y);
  for (int i = team.rank / Team::across; i < rows; i += Team::size / Team::across) {
    const auto y = static_cast<int>((2 * Long{i} + 1) * size.y / (2 * rows));
    for (int x = team.rank % Team::across; x < size.x; x += Team::across) body(y, x);
  }
}

// A weighted mean that a team takes together.
struct Mean {
  double sum = 0;
  double weights = 0;

  void add(double term, double weight = 1) {
    sum += weight * term;
    weights += weight;
  }

  template <class Team>
  [[nodiscard]] double of(const Team& team) const {
    const double all = team.sum(weights);
    return all > 0 ? team.sum(sum) / all : 0;
  }
};

// A step for a team, which finds an item's Exposure. The references have theirs, or else no data.
struct Expose {
  Frames frames;
  Frames references;
};

template <class Real, class Team>
void apply(const Expose& step, const Team& team, Long item) {
  constexpr int few_spikes = 5;
  const Frame<Real> frame(step.frames, item);
  const Frame<Real> reference(step.references, item);
  const bool compares = step.references.pixels.data != nullptr;
  const Exposure other = compares ? step.references.exposure(item) : Exposure{};

  // Neither spikes nor the zeros between single photons move this geometric mean.
  Mean log_noise;
  sample_pixels(team, step.frames.size, 1 << 12, [&](int y, int x) {
    const Real deviation = fabs(frame.deviation(y, x));
    if (deviation > 0) log_noise.add(log(deviation));
  });
  Exposure own;
  own.noise = team.any(log_noise.weights > 0) ? exp(log_noise.of(team)) : 0;
  const auto noise = static_cast<Real>(own.noise);

  Mean level;
  Xy<int> spikes{};  // All, and those that the reference has too.
  int features = 0;
  Xy<double> squares{};
  double products = 0;
  sample_pixels(team, step.frames.size, 1 << 14, [&](int y, int x) {
    if (isnan(frame.inside(y, x))) return;
    if (frame.is_spike(y, x, noise)) {
      ++spikes.x;
      if (compares && reference.is_spike(y, x, static_cast<Real>(other.noise))) ++spikes.y;
      return;
    }
    level.add(frame.inside(y, x));
    if (!compares) return;
    if (frame.stands_out(y, x, noise)) ++features;
    const Xy<double> finest{frame.deviation(y, x), reference.deviation(y, x)};
    if (!(fabs(finest.x) < 10 * own.noise && fabs(finest.y) < 10 * other.noise)) return;
    squares = squares + Xy<double>{finest.x * finest.x, finest.y * finest.y};
    products += finest.x * finest.y;
  });
  own.mean = level.of(team);

  Mean spread;
  sample_pixels(team, step.frames.size, 1 << 12, [&](int y, int x) {
    const Real value = frame.inside(y, x);
    if (!isnan(value) && !frame.is_spike(y, x, noise)) spread.add(fabs(value - own.mean));
  });
  const double contrast = spread.of(team);
  if (contrast > 0) own.gain = 1 / contrast;
  own.spikes = static_cast<int>(team.sum(spikes.x));
  const bool is_bare = team.sum(features) < own.spikes / 2.0;
  const double still = team.sum(spikes.y);
  const int fewer = min(own.spikes, other.spikes);
  own.keeps_spikes = is_bare && fewer >= few_spikes && still < 0.2 * fewer;
  own.has_only_still_spikes = still >= max(0.8 * max(own.spikes, other.spikes), 1.0 * few_spikes) &&
                              is_bare && contrast < 2 * own.noise;

  // The finest detail of a mean of K frames is noise, and a K-th of it is each frame's.
  squares = {team.sum(squares.x), team.sum(squares.y)};
  products = team.sum(products);
  if (products > squares.y / 2 && products < min(0.4 * squares.x, 1.5 * squares.y)) {
    own.own_share = static_cast<float>(products / squares.x * other.gain / own.gain);
  }
  if (team.rank == 0) step.frames.exposure(item) = own;
}

// The next three are steps as in field.hpp. This one makes pixels NaN where a dense mask is 0.
struct ApplyMask {
  Cells cells;
  void* pixels = nullptr;
  const void* mask = nullptr;
};

template <class Real>
void apply(const ApplyMask& step, Long item, int y, int x) {
  const Long index = step.cells.index(item, y, x);
  if (static_cast<const Real*>(step.mask)[index] == 0)
    static_cast<Real*>(step.pixels)[index] = missing();
}

struct Clean {
  Cells cells;
  Frames frames;
  bool keeps_spikes = false;  // Even if the exposure does not ask for it.
  float* result = nullptr;
};

template <class Real>
void apply(const Clean& step, Long item, int y, int x) {
  constexpr Real brightest = 1e6;  // Sums of squares must not overflow.
  const Exposure& exposure = step.frames.exposure(item);
  const Real value = Frame<Real>(step.frames, item)
                         .cleaned(y, x, static_cast<Real>(exposure.noise),
                                  step.keeps_spikes || exposure.keeps_spikes);
  const Real scaled = (value - static_cast<Real>(exposure.mean)) * static_cast<Real>(exposure.gain);
  step.result[step.cells.index(item, y, x)] = static_cast<float>(scaled > brightest    ? brightest
                                                                 : scaled < -brightest ? -brightest
                                                                                       : scaled);
}

// Dense images to ones of half their rows and columns, rounded down.
struct Halve {
  Cells cells;  // Of the result.
  const float* images = nullptr;
  Xy<int> size{};
  float* result = nullptr;
};

template <class Real>
void apply(const Halve& step, Long item, int y, int x) {
  const auto weighted = [&](const auto& term) {
    const auto row = [&](int index) {
      const float* pixels = step.images + (item * step.size.y + index) * step.size.x;
      return term(pixels[max(2 * x - 1, 0)]) + term(pixels[min(2 * x + 2, step.size.x - 1)]) +
             3 * (term(pixels[2 * x]) + term(pixels[2 * x + 1]));
    };
    return row(max(2 * y - 1, 0)) + row(min(2 * y + 2, step.size.y - 1)) +
           3 * (row(2 * y) + row(2 * y + 1));
  };
  float mean = weighted([](float value) { return value; }) / 64;
  if (isnan(mean)) {
    const float weights = weighted([](float value) { return isnan(value) ? 0.0F : 1.0F; });
    if (weights > 16)
      mean = weighted([](float value) { return isnan(value) ? 0 : value; }) / weights;
  }
  step.result[step.cells.index(item, y, x)] = mean;
}

// One pixel of a weighted mean of frames that come a few at a time.
struct RunningMean {
  Long pixels = 0;  // Of a frame.
  int frames = 0;   // An item's, this time.
  const void* samples = nullptr;
  Mean* so_far = nullptr;  // One a pixel, unless all frames come at once.
  bool is_first = true;
  void* result = nullptr;  // Only with the last frames.

  template <class Real, class Weight>
  void add(Long item, Long pixel, const Weight& weight_of) const {
    const Long index = item * pixels + pixel;
    Mean mean = is_first ? Mean{} : so_far[index];
    for (int k = 0; k < frames; ++k) {
      const Real sample = static_cast<const Real*>(samples)[(item * frames + k) * pixels + pixel];
      if (!isnan(sample) && weight_of(k) != 0) mean.add(sample, weight_of(k));
    }
    if (result == nullptr) {
      so_far[index] = mean;
    } else {
      static_cast<Real*>(result)[index] = static_cast<Real>(mean.sum / mean.weights);
    }
  }
};

}  // namespace tilewise::portable
