// From a camera's frames to images that can be compared: floats of unit contrast, in which NaN
// stands for a missing pixel, and which have lost the spikes that are not part of the scene.
#pragma once

#include "core/portable/inlining.hpp"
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
  static constexpr int few_spikes = 5;  // Fewer are never taken for the scene.

  double mean = 0;
  double gain = 1;
  double noise = 0;  // By how much a pixel typically stands out from those beside it.
  int spikes = 0;

  // The rest compare a frame with its reference.
  bool keeps_spikes = false;  // They are all that it shows, and they have moved.
  bool has_only_still_spikes = false;
  float own_share = 0;  // How much of the reference is this frame, if that is a mean of frames.
};

// A cleaned pixel in units of its frame's contrast.
template <class Real>
float scaled_pixel(Real value, Real mean, Real gain) {
  constexpr Real brightest = 1e6;  // Sums of squares must not overflow.
  const Real scaled = (value - mean) * gain;
  const Real capped = scaled > brightest ? brightest : scaled;
  return static_cast<float>(capped < -brightest ? -brightest : capped);
}

inline constexpr int spike_height = 10;  // In Exposure::noise, so 6 sigma of Gaussian noise.

// A pixel and the four beside it.
template <class Real>
struct Cross {
  Real own;
  Real left;
  Real right;
  Real above;
  Real below;

  [[nodiscard]] Real deviation() const { return own - ((left + right) + (above + below)) / 4; }

  // Most pixels are, and need no other test.
  [[nodiscard]] bool is_plain(Real noise) const {
    return fabs(deviation()) <= spike_height * noise;
  }

  // Whether one that is not plain may be a spike or lie in a small hole. One on an edge does not.
  [[nodiscard]] bool needs_cleaning() const {
    if (!isfinite(deviation()))
      return !(isnan(own) && isnan(left) && isnan(right) && isnan(above) && isnan(below));
    const Xy<Real> middle{min(max(left, right), max(above, below)),
                          max(min(left, right), min(above, below))};
    return fabs((own - middle.x) + (own - middle.y)) >= 5 * fabs(middle.x - middle.y);
  }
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
  Frame(const Frames& frames, Long item)
      : pixels_(frames.pixels.row<Real>(item, 0)),
        mask_(frames.mask.data != nullptr ? frames.mask.row<Real>(item, 0) : nullptr),
        pitch_(frames.pixels.row_stride),
        mask_pitch_(frames.mask.row_stride),
        size_(frames.size) {}

  // NaN if it is missing or outside.
  [[nodiscard]] Real at(int y, int x) const { return has(y, x, 0) ? inside(y, x) : missing(); }

  [[nodiscard]] Real inside(int y, int x) const {
    const Real value = *address(y, x);
    return is_masked(y, x) ? missing() : value + value * 0;  // Which turns an infinity into NaN.
  }

  // A pixel less the mean of the four beside it. It is NaN if one of them is missing.
  [[nodiscard]] TILEWISE_INLINE Real deviation(int y, int x) const {
    if (!has(y, x, 1)) return missing();
    const Cross<Real> cross = cross_at(address(y, x), pitch_);
    if (mask_ != nullptr) {
      const auto [own, left, right, above, below] =
          cross_at(mask_ + y * mask_pitch_ + x, mask_pitch_);
      if (own == 0 || left == 0 || right == 0 || above == 0 || below == 0) return missing();
    }
    return cross.deviation() + cross.deviation() * 0;
  }

  [[nodiscard]] bool is_spike(int y, int x, Real noise) const {
    return !is_plain(y, x, noise) && !isnan(under_spike(*this, y, x, noise));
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
    return is_plain(y, x, noise) ? *address(y, x) : repaired(*this, y, x, noise, keeps_spikes);
  }

  // The same for a pixel that is not plain. Rare calls take a copy, so that the caller's can stay
  // in registers.
  TILEWISE_APART static Real repaired(Frame frame, int y, int x, Real noise, bool keeps_spikes) {
    const bool is_hole = isnan(frame.inside(y, x));
    Real sum = 0;
    Real weights = 0;
    TILEWISE_ROLLED
    for (int i = is_hole ? 0 : 4; i < (is_hole ? 9 : 5); ++i) {
      const Xy<int> p{x + i % 3 - 1, y + i / 3 - 1};
      Real value = frame.at(p.y, p.x);
      if (isnan(value)) continue;
      if (!keeps_spikes && !(is_hole && frame.is_plain(p.y, p.x, noise))) {
        const Real under = under_spike(frame, p.y, p.x, noise);
        if (!isnan(under)) value = under;
      }
      const Real weight = i % 2 == 0 ? 1 : 4;
      sum += weight * value;
      weights += weight;
    }
    return weights > 0 ? sum / weights : missing();
  }

 private:
  static constexpr Real huge = sizeof(Real) == 4 ? 1e38 : 1e308;

  [[nodiscard]] bool has(int y, int x, int margin) const {
    return y >= margin && y < size_.y - margin && x >= margin && x < size_.x - margin;
  }
  [[nodiscard]] const Real* address(int y, int x) const { return pixels_ + y * pitch_ + x; }
  static Cross<Real> cross_at(const Real* own, Long pitch) {
    return {*own, own[-1], own[1], own[-pitch], own[pitch]};
  }
  [[nodiscard]] bool is_masked(int y, int x) const {
    return mask_ != nullptr && mask_[y * mask_pitch_ + x] == 0;
  }
  [[nodiscard]] bool is_plain(int y, int x, Real noise) const {
    return fabs(deviation(y, x)) <= spike_height * noise;
  }

  // The middle of a spike's neighbours, or NaN for any other pixel. A spike lies far beyond the
  // range from the second lowest to the second highest of them, so two side by side count too.
  TILEWISE_APART static Real under_spike(Frame frame, int y, int x, Real noise) {
    const Real own = frame.at(y, x);
    if (isnan(own)) return missing();
    Xy<Real> high{-huge, -huge};  // The highest, and the next.
    Xy<Real> low{huge, huge};
    for (int i = 0; i < 9; ++i) {
      const Real value = frame.at(y + i / 3 - 1, x + i % 3 - 1);
      if (i == 4 || isnan(value)) continue;
      high = {max(high.x, value), max(high.y, min(high.x, value))};
      low = {min(low.x, value), min(low.y, max(low.x, value))};
    }
    const Real range = high.y - low.y;
    const Real excess = max(own - high.y, low.y - own);
    return range >= 0 && excess > max(2 * range, spike_height * noise / 2) ? (high.y + low.y) / 2
                                                                           : missing();
  }

  const Real* pixels_;
  const Real* mask_;
  Long pitch_;
  Long mask_pitch_;
  Xy<int> size_;
};

// Shares about `count` pixels among a team, in whole rows that are spread over the image.
template <class Team, class Body>
void sample_pixels(const Team& team, const Xy<int>& size, int count, const Body& body) {
  const int rows = min(max(count / size.x, 8), size.y);
  const int at_once = min(rows, Team::size / Team::across);
  const int across = Team::size / at_once;
  if (team.rank >= at_once * across) return;
  TILEWISE_ROLLED
  for (int i = team.rank / across; i < rows; i += at_once) {
    const auto y = static_cast<int>((2 * Long{i} + 1) * size.y / (2 * rows));
    TILEWISE_ROLLED
    for (int x = team.rank % across; x < size.x; x += across) body(y, x);
  }
}

// Which items of a batch a step leaves alone. By default there are none.
struct Skips {
  const bool* first = nullptr;
  Long stride = 0;

  bool operator[](Long item) const { return first != nullptr && first[item * stride]; }
};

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
  Skips skips{};
};

template <class Real, class Team>
void apply(const Expose& step, const Team& team, Long item) {
  if (step.skips[item]) return;
  const Frame<Real> frame(step.frames, item);
  const bool compares = step.references.pixels.data != nullptr;
  const Frame<Real> reference(compares ? step.references : step.frames, item);
  const Exposure other = compares ? step.references.exposure(item) : Exposure{};
  const auto other_noise = static_cast<Real>(other.noise);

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
  // Spikes, those that the reference has too, and products of deviations in units of the noise.
  enum { spikes, still, own_squares, other_squares, products, terms };
  float sums[terms] = {};
  const Xy<Real> per_noise{1 / noise, 1 / other_noise};
  sample_pixels(team, step.frames.size, 1 << 14, [&](int y, int x) {
    const Real pixel = frame.inside(y, x);
    const auto a = static_cast<float>(frame.deviation(y, x) * per_noise.x);
    const auto b = static_cast<float>(reference.deviation(y, x) * per_noise.y);
    if (fabs(a) < spike_height && fabs(b) < spike_height) {
      sums[own_squares] += a * a;
      sums[other_squares] += b * b;
      sums[products] += a * b;
    } else if (isnan(pixel)) {
      return;
    } else if (frame.is_spike(y, x, noise)) {
      ++sums[spikes];
      if (compares && reference.is_spike(y, x, other_noise)) ++sums[still];
      return;
    }
    level.add(pixel);
  });
  own.mean = level.of(team);
  team.add_up(sums);
  own.spikes = static_cast<int>(sums[spikes]);

  Mean spread;
  sample_pixels(team, step.frames.size, 1 << 12, [&](int y, int x) {
    const Real value = frame.inside(y, x);
    if (!isnan(value) && !frame.is_spike(y, x, noise)) spread.add(fabs(value - own.mean));
  });
  const double contrast = spread.of(team);
  if (contrast > 0) own.gain = 1 / contrast;

  if (const int fewer = min(own.spikes, other.spikes); fewer >= Exposure::few_spikes) {
    int features = 0;
    sample_pixels(team, step.frames.size, 1 << 14, [&](int y, int x) {
      if (frame.stands_out(y, x, noise) && !frame.is_spike(y, x, noise)) ++features;
    });
    const bool is_bare = team.sum(features) < own.spikes / 2.0;
    own.keeps_spikes = is_bare && sums[still] < 0.2 * fewer;
    own.has_only_still_spikes =
        sums[still] >= max(0.8 * max(own.spikes, other.spikes), 1.0 * Exposure::few_spikes) &&
        is_bare && contrast < 2 * own.noise;
  }

  // The finest detail of a mean of K frames is noise, and a K-th of it is each frame's.
  const double ratio = other.noise / own.noise;
  const Xy<double> squares{sums[own_squares], sums[other_squares] * ratio * ratio};
  const double shared = sums[products] * ratio;
  if (shared > squares.y / 2 && shared < min(0.4 * squares.x, 1.5 * squares.y)) {
    own.own_share = static_cast<float>(shared / squares.x * other.gain / own.gain);
  }
  if (team.rank == 0) step.frames.exposure(item) = own;
}

// A step as in field.hpp, which makes pixels NaN where a dense mask is 0.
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

}  // namespace tilewise::portable
