// What the steps of `align` share, and its last ones. src/ops/motion/aligner.cpp has their order.
#pragma once

#include "core/portable/motion/frames.hpp"

namespace tilewise::portable {

// From a point of the reference to the same point of the image.
struct Motion {
  Xy<double> by_x{1, 0};  // The matrix's columns.
  Xy<double> by_y{0, 1};
  Xy<double> offset{0, 0};

  [[nodiscard]] Xy<double> linear(const Xy<double>& p) const { return by_x * p.x + by_y * p.y; }
  [[nodiscard]] Xy<double> at(const Xy<double>& p) const { return linear(p) + offset; }

  [[nodiscard]] Motion after(const Motion& first) const {
    return {linear(first.by_x), linear(first.by_y), at(first.offset)};
  }

  static Motion none() { return {nowhere<double>(), nowhere<double>(), nowhere<double>()}; }

  // About a point, by the angle that has this sine, and then a shift.
  static Motion turn(double sine, const Xy<double>& centre, const Xy<double>& shift) {
    const double cosine = sqrt(1 - sine * sine);
    Motion motion{{cosine, sine}, {-sine, cosine}, {0, 0}};
    motion.offset = centre - motion.linear(centre) + shift;
    return motion;
  }

  // How far apart two motions take a corner of an image, at most.
  [[nodiscard]] TILEWISE_APART double distance(const Motion& other, const Xy<int>& size) const {
    double most = 0;
    for (int i = 0; i < 4; ++i) {
      const Xy<double> corner{i % 2 == 0 ? 0.0 : size.x, i < 2 ? 0.0 : size.y};
      most = max(most, (at(corner) - other.at(corner)).squared());
    }
    return sqrt(most);
  }

  // The same motion in coordinates in which a point p of these is at `scale` (p + ½) - ½.
  [[nodiscard]] Motion scaled(double scale) const {
    const Xy<double> corner{-0.5, -0.5};
    return {by_x, by_y, (at(corner) - corner) * scale + corner - linear(corner)};
  }

  [[nodiscard]] Motion inverse() const {
    const double scale = 1 / (by_x.x * by_y.y - by_y.x * by_x.y);
    Motion back{Xy<double>{by_y.y, -by_x.y} * scale, Xy<double>{-by_y.x, by_x.x} * scale, {0, 0}};
    back.offset = back.linear(offset) * -1;
    return back;
  }

  // As a 2 x 3 matrix. Adding 0 turns -0 into 0.
  template <class Real>
  void store(Real* matrix) const {
    const double values[] = {by_x.x, by_y.x, offset.x, by_x.y, by_y.y, offset.y};
    for (int i = 0; i < 6; ++i) matrix[i] = static_cast<Real>(values[i] + 0.0);
  }
};

inline Xy<double> centre_of(const Xy<int>& size) {
  return {(size.x - 1) / 2.0, (size.y - 1) / 2.0};
}

// A dense image of one band of frequencies.
struct Plane {
  const float* pixels;
  Xy<int> size;

  [[nodiscard]] const float* row(int y) const { return pixels + Long{y} * size.x; }

  // These give NaN within `border` of the edge.
  [[nodiscard]] float at(int y, int x, int border = 0) const {
    return y >= border && y < size.y - border && x >= border && x < size.x - border ? row(y)[x]
                                                                                    : missing();
  }
  [[nodiscard]] float between(const Xy<float>& p, int border = 0) const {
    const auto first = static_cast<float>(border);
    if (!(p.x >= first && p.y >= first && p.x <= static_cast<float>(size.x - 1 - border) &&
          p.y <= static_cast<float>(size.y - 1 - border))) {
      return missing();
    }
    const int x = min(static_cast<int>(p.x), size.x - 2);
    const int y = min(static_cast<int>(p.y), size.y - 2);
    // Linear weights move a wave of k radians a pixel too little by this cubic times k² / 6.
    const auto weight = [](float f) { return f + 0.12F * f * (1 - f) * (1 - 2 * f); };
    const Xy<float> share{weight(p.x - static_cast<float>(x)), weight(p.y - static_cast<float>(y))};
    const auto along = [&](const float* line) {
      return line[x] + (line[x + 1] - line[x]) * share.x;
    };
    return along(row(y)) + (along(row(y + 1)) - along(row(y))) * share.y;
  }
};

// The band-passed pyramids of a batch of pairs. Each level holds all items, one after the other.
struct Pyramids {
  Xy<int> size{};
  int levels = 0;
  Long items = 0;
  Long reference_items = 0;  // 1 if it is shared.
  const float* images = nullptr;
  const float* references = nullptr;    // Each level has them twice: see Bands.
  const Exposure* exposures = nullptr;  // Of the images.

  [[nodiscard]] Xy<int> size_at(int level) const { return {size.x >> level, size.y >> level}; }
  [[nodiscard]] Long pixels_at(int level) const {
    return Long{size.x >> level} * (size.y >> level);
  }
  [[nodiscard]] Long pixels_before(int level) const {
    Long pixels = 0;
    TILEWISE_ROLLED
    for (int finer = 0; finer < level; ++finer) pixels += pixels_at(finer);
    return pixels;
  }

  [[nodiscard]] Plane image(Long item, int level) const {
    return {images + items * pixels_before(level) + item * pixels_at(level), size_at(level)};
  }
  [[nodiscard]] Plane reference(Long item, int level) const {
    const Long index =
        (exposures[item].keeps_spikes ? reference_items : 0) + (reference_items > 1 ? item : 0);
    return {references + 2 * reference_items * pixels_before(level) + index * pixels_at(level),
            size_at(level)};
  }
};

// The variance of a band that holds nothing but rounding errors stays under this.
inline constexpr float least_variance = 1e-9F;

// Contrast counts up to this many times the typical variance of its band. Beyond that only area
// does, so a bright edge cannot outvote the rest, and yet noise is not raised to a lone object.
inline constexpr float ample_variance = 8;

// In standard deviations of what unrelated images give at one position.
inline constexpr float significant = 7;

// The best that is known of an item so far.
struct Ruling {
  Motion motion;
  float significance = 0;
  float score = 0;
  bool is_placed = false;   // So sure that a better reference only refines it.
  bool is_settled = false;  // So clear that further steps leave the item alone.
  bool lacks_score = true;
};

// Those of a batch, which may be every other one of a movie's.
struct Rulings {
  Ruling* first = nullptr;
  Long stride = 1;

  Ruling& operator[](Long item) const { return first[item * stride]; }
  [[nodiscard]] Rulings from(Long item) const { return {first + item * stride, stride}; }
  [[nodiscard]] Skips placed() const { return {&first->is_placed, stride * Long{sizeof(Ruling)}}; }
  [[nodiscard]] Skips settled() const {
    return {&first->is_settled, stride * Long{sizeof(Ruling)}};
  }
};

// A step as in field.hpp, with one cell an item.
struct ClearRulings {
  Cells cells;
  Ruling* rulings = nullptr;
};

template <class Real>
void apply(const ClearRulings& step, Long item, int /*y*/, int /*x*/) {
  step.rulings[item] = {};
}

// A step for a team, which correlates an image with its reference under the ruling's motion.
struct Score {
  Frames frames;
  Frames references;
  Rulings rulings;
};

template <class Real, class Team>
void apply(const Score& step, const Team& team, Long item) {
  const Ruling ruling = step.rulings[item];
  if (!ruling.lacks_score) return;
  const Exposure own = step.frames.exposure(item);
  const auto reader_of = [&](const Frames& frames) {
    const Exposure& exposure = frames.exposure(item);
    return [frame = Frame<Real>(frames, item), noise = static_cast<Real>(exposure.noise),
            mean = static_cast<Real>(exposure.mean), gain = static_cast<Real>(exposure.gain),
            keeps_spikes = own.keeps_spikes || own.has_only_still_spikes](int y, int x) {
      return scaled_pixel(frame.cleaned(y, x, noise, keeps_spikes), mean, gain);
    };
  };
  const auto image = reader_of(step.frames);
  const auto reference = reader_of(step.references);
  const Xy<int> size = step.frames.size;
  enum { n, a, b, aa, bb, ab, terms };
  float sums[terms] = {};
  sample_pixels(team, size, 1 << 12, [&](int y, int x) {
    const Xy<double> p = ruling.motion.at({1.0 * x, 1.0 * y});
    if (!(p.x >= 0 && p.y >= 0 && p.x < size.x - 1 && p.y < size.y - 1)) return;
    const Xy<int> corner{static_cast<int>(p.x), static_cast<int>(p.y)};
    const Xy<float> share{static_cast<float>(p.x - corner.x), static_cast<float>(p.y - corner.y)};
    const auto along = [&](int row) {
      return image(row, corner.x) * (1 - share.x) + image(row, corner.x + 1) * share.x;
    };
    const float moved = along(corner.y) * (1 - share.y) + along(corner.y + 1) * share.y;
    const float fixed = reference(y, x);
    if (isnan(moved + fixed)) return;
    const float products[] = {1, moved, fixed, moved * moved, fixed * fixed, moved * fixed};
    for (int i = 0; i < terms; ++i) sums[i] += products[i];
  });
  team.add_up(sums);
  const auto centred = [&](int both, int first, int second) {
    return sums[both] - 1.0 * sums[first] * sums[second] / sums[n];
  };
  const double score = centred(ab, a, b) / sqrt(centred(aa, a, a) * centred(bb, b, b));
  if (team.rank != 0) return;
  step.rulings[item].score = static_cast<float>(score > 1 ? 1 : score);
  step.rulings[item].lacks_score = false;
}

// A step for one team, which writes the matrices for a mean of the frames that are not of this
// parity. A doubtful frame is better there than none.
struct Draft {
  const Ruling* rulings = nullptr;
  Long count = 0;
  int parity = 0;
  float* matrices = nullptr;
  bool* is_needless = nullptr;  // Whether all frames of this parity are settled.
};

template <class Real, class Team>
void apply(const Draft& step, const Team& team, Long /*item*/) {
  bool has_doubts = false;
  for (Long i = 2 * team.rank + step.parity; i < step.count; i += 2 * Team::size)
    has_doubts = has_doubts || !step.rulings[i].is_settled;
  has_doubts = team.any(has_doubts);
  if (team.rank == 0) *step.is_needless = !has_doubts;
  for (Long i = 2 * team.rank + 1 - step.parity; i < step.count; i += 2 * Team::size) {
    const Ruling& ruling = step.rulings[i];
    const Motion motion = ruling.significance < significant / 2 ? Motion{} : ruling.motion;
    (has_doubts ? motion.inverse() : Motion::none()).store(step.matrices + 6 * (i / 2));
  }
}

// A step as in field.hpp, with one cell an item, which writes the matrices that lay images on
// their reference.
struct Publish {
  Cells cells;
  const Ruling* rulings = nullptr;
  const Ruling* anchor = nullptr;  // The image to lay them on instead, if it has been placed.
  void* matrices = nullptr;
  void* scores = nullptr;  // May be null.
};

template <class Real>
void apply(const Publish& step, Long item, int /*y*/, int /*x*/) {
  const Ruling& ruling = step.rulings[item];
  Motion matrix = ruling.motion.inverse();
  if (ruling.significance < significant) {
    matrix = Motion::none();
  } else if (step.anchor != nullptr && step.anchor->significance >= significant) {
    matrix = step.anchor == &ruling ? Motion{} : step.anchor->motion.after(matrix);
  }
  matrix.store(static_cast<Real*>(step.matrices) + 6 * item);
  if (step.scores != nullptr) static_cast<Real*>(step.scores)[item] = ruling.score;
}

}  // namespace tilewise::portable
