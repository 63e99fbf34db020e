// The only part of a fit that reads pixels: sums over small cells of the reference, and of the
// image where a motion takes them.
#pragma once

#ifndef __CUDA_ARCH__
#include <cstring>
#endif

#include "core/portable/inlining.hpp"
#include "core/portable/motion/alignment.hpp"

namespace tilewise::portable {

inline constexpr int cell_side = 8;

// The cells of one level. They cover it, unless a square would have over `most` along each axis:
// then they are spread over it.
struct CellGrid {
  int border = 0;  // Nearer to the edge, the band depends on how the image was extended.
  Xy<int> count{};
  Xy<float> step{};

  CellGrid(const Xy<int>& size, int level, int most) : border(level == 0 ? 4 : 2) {
    const Xy<int> room{size.x - 2 * border, size.y - 2 * border};
    if (min(room.x, room.y) < cell_side) return;
    const Xy<int> all{divide_up(room.x, cell_side), divide_up(room.y, cell_side)};
    count = {min(all.x, max(most, most * most / all.y)),
             min(all.y, max(most, most * most / all.x))};
    const auto step_along = [](int length, int cells) {
      return cells > 1 ? static_cast<float>(length - cell_side) / static_cast<float>(cells - 1)
                       : float{cell_side};
    };
    step = {step_along(room.x, count.x), step_along(room.y, count.y)};
  }

  [[nodiscard]] int cells() const { return count.x * count.y; }

  [[nodiscard]] Xy<int> corner(int cell) const {
    const int row = cell / count.x;
    return {border + static_cast<int>(step.x * static_cast<float>(cell % count.x) * 0.999999F),
            border + static_cast<int>(step.y * static_cast<float>(row) * 0.999999F)};
  }

  // The share of a cell's pixels that are not also those of its neighbours.
  [[nodiscard]] float own_share() const {
    return min(step.x / cell_side, 1.0F) * min(step.y / cell_side, 1.0F);
  }
};

// Sums of products over a cell's pixels that are not missing, of the image a, the reference b and
// its gradient g, each less its mean.
struct Tally {
  float pixels;
  float aa;
  float bb;
  float ab;
  Xy<float> ga;
  Xy<float> gb;
  Xy<float> gg;
  float gx_gy;
};

// In an area of an image whose gradient has these variances and this covariance, each as a multiple
// of the image's own variance.
template <class Real>
Real independent_pixels(Real area, const Xy<Real>& roughness, Real twist) {
  const Real scale = area / static_cast<Real>(2 * 3.141592653589793);
  const Real both = sqrt(max(roughness.x * roughness.y - twist * twist, Real{0}));
  return 1 + sqrt(scale * max(roughness.x + roughness.y + 2 * both, Real{0})) + scale * both;
}

// A thread reads `count` values of a cell's rows. `Lanes` is a float on the GPU, and on the CPU one
// of the compiler's vectors.
class CellReader {
 public:
  enum { n, a, b, gx, gy, aa, bb, ab, gxa, gya, gxb, gyb, gxx, gyy, gxy, terms };

  // The motion is in this level's pixels.
  CellReader(const Plane& image, const Plane& reference, const Motion& motion, int border,
             float own_share)
      : image_(image),
        reference_(reference),
        motion_(motion),
        border_(border),
        own_share_(own_share),
        // Within a cell, so slight a turn is a translation.
        is_turned_(max((motion.by_x - Xy<double>{1, 0}).squared(),
                       (motion.by_y - Xy<double>{0, 1}).squared()) >= 1e-4) {}

  template <bool may_turn, int count, class Lanes>
  TILEWISE_INLINE void read(const Xy<int>& corner, int column, Lanes (&sums)[terms]) const {
    Lanes moved[cell_side][count];
    if (may_turn && is_turned_) {
      sample_turned(corner + Xy<int>{column, 0}, moved);
    } else {
      sample_shifted(corner, column, moved);
    }
    const Long start = Long{corner.y} * reference_.size.x + corner.x + column;
    own_share_ == 0 ? add<false>(moved, start, sums) : add<true>(moved, start, sums);
  }

  // From the sums over a whole cell.
  TILEWISE_INLINE static Tally tally(const float* total) {
    if (total[n] < cell_side) return {};
    const float share = 1 / total[n];
    const auto centred = [&](int both, int first, int second) {
      return total[both] - total[first] * total[second] * share;
    };
    return {total[n],
            max(centred(aa, a, a), 0.0F),
            max(centred(bb, b, b), 0.0F),
            centred(ab, a, b),
            Xy<float>{centred(gxa, gx, a), centred(gya, gy, a)} * 0.5F,
            Xy<float>{centred(gxb, gx, b), centred(gyb, gy, b)} * 0.5F,
            Xy<float>{centred(gxx, gx, gx), centred(gyy, gy, gy)} * 0.25F,
            centred(gxy, gx, gy) * 0.25F};
  }

 private:
  template <class Lanes>
  static constexpr int lanes_of = sizeof(Lanes) / 4;

  template <class Lanes>
  TILEWISE_INLINE static Lanes load(const float* first) {
    if constexpr (lanes_of<Lanes> == 1) {
      return Lanes{*first};
    } else {
      Lanes all;
      memcpy(&all, first, sizeof(all));
      return all;
    }
  }

  // By Lagrange's cubic. Linear interpolation and Keys's cubic both err by 0.015 pixel in a band.
  template <class Lanes, int count>
  TILEWISE_INLINE void sample_shifted(const Xy<int>& corner, int column,
                                      Lanes (&moved)[cell_side][count]) const {
    constexpr int lanes = lanes_of<Lanes>;
    constexpr double half = (cell_side - 1) / 2.0;
    const Xy<double> place =
        motion_.at({corner.x + half, corner.y + half}) - Xy<double>{half, half};
    const Xy<double> whole{floor(place.x), floor(place.y)};
    const Xy<int> first{static_cast<int>(whole.x) - 1 + column, static_cast<int>(whole.y) - 1};
    const auto weights_at = [](double fraction, float (&weights)[4]) {
      const auto f = static_cast<float>(fraction);
      weights[0] = f * (f - 1) * (f - 2) * (-1.0F / 6);
      weights[1] = (f + 1) * (f - 1) * (f - 2) / 2;
      weights[2] = -(f + 1) * f * (f - 2) / 2;
      weights[3] = (f + 1) * f * (f - 1) * (1.0F / 6);
    };
    float across[4];
    float down[4];
    weights_at(place.x - whole.x, across);
    weights_at(place.y - whole.y, down);

    // Beyond the image it reads other pixels of it, and adds NaN. A row may run on into the next
    // or back into the last, so it keeps off the outermost ones.
    const Xy<int> size = image_.size;
    const Xy<int> least = Xy<int>{border_ - 1, border_ - 1} - first;
    const Xy<int> most = size - Xy<int>{border_ + 3, border_ + 3} - first;
    const float* const left = image_.pixels + min(max(first.x, -count * lanes), size.x - 4);
    constexpr float columns[] = {0, 1, 2, 3, 4, 5, 6, 7};
    Lanes rows[cell_side + 3][count];
    TILEWISE_UNROLL
    for (int y = 0; y < cell_side + 3; ++y) {
      const float* const line = left + Long{min(max(first.y + y, 1), size.y - 2)} * size.x;
      TILEWISE_UNROLL
      for (int x = 0; x < count; ++x) {
        const Lanes own = load<Lanes>(columns + x * lanes);
        Lanes sum = ((own >= static_cast<float>(least.x)) & (own <= static_cast<float>(most.x)))
                        ? Lanes{}
                        : Lanes{} + missing();
        for (int i = 0; i < 4; ++i) sum += across[i] * load<Lanes>(line + x * lanes + i);
        rows[y][x] = sum;
      }
    }
    TILEWISE_UNROLL
    for (int y = 0; y < cell_side; ++y) {
      const float flaw = y >= least.y && y <= most.y ? 0 : missing();
      TILEWISE_UNROLL
      for (int x = 0; x < count; ++x) {
        moved[y][x] = flaw + down[0] * rows[y][x] + down[1] * rows[y + 1][x] +
                      down[2] * rows[y + 2][x] + down[3] * rows[y + 3][x];
      }
    }
  }

  // Linearly, since what is left of the errors of all the different fractions cancels.
  template <class Lanes, int count>
  TILEWISE_INLINE void sample_turned(const Xy<int>& corner,
                                     Lanes (&moved)[cell_side][count]) const {
    const auto narrow = [](const Xy<double>& p) {
      return Xy<float>{static_cast<float>(p.x), static_cast<float>(p.y)};
    };
    const Xy<float> first = narrow(motion_.at({1.0 * corner.x, 1.0 * corner.y}));
    const Xy<float> by_x = narrow(motion_.by_x);
    const Xy<float> by_y = narrow(motion_.by_y);
    TILEWISE_UNROLL
    for (int y = 0; y < cell_side; ++y) {
      float row[count * lanes_of<Lanes>];
      for (int x = 0; x < count * lanes_of<Lanes>; ++x) {
        row[x] = image_.between(first + by_x * static_cast<float>(x) + by_y * static_cast<float>(y),
                                border_);
      }
      for (int x = 0; x < count; ++x) moved[y][x] = load<Lanes>(row + x * lanes_of<Lanes>);
    }
  }

  template <bool less_own, class Lanes>
  [[nodiscard]] TILEWISE_INLINE Lanes reference_at(Long index) const {
    const auto all = load<Lanes>(reference_.pixels + index);
    return less_own ? all - own_share_ * load<Lanes>(image_.pixels + index) : all;
  }

  // The gradients are still twice what they should be.
  template <bool less_own, class Lanes, int count>
  TILEWISE_INLINE void add(const Lanes (&moved)[cell_side][count], Long start,
                           Lanes (&sums)[terms]) const {
    const Long pitch = reference_.size.x;
    TILEWISE_UNROLL
    for (int y = 0; y < cell_side; ++y) {
      TILEWISE_UNROLL
      for (int x = 0; x < count; ++x) {
        const Long index = start + y * pitch + x * lanes_of<Lanes>;
        Lanes p = moved[y][x];
        auto q = reference_at<less_own, Lanes>(index);
        Lanes u =
            reference_at<less_own, Lanes>(index + 1) - reference_at<less_own, Lanes>(index - 1);
        Lanes v = reference_at<less_own, Lanes>(index + pitch) -
                  reference_at<less_own, Lanes>(index - pitch);
        const Lanes all = p + q + u + v;
        const auto is_known = all == all;  // NOLINT(misc-redundant-expression): false for NaN.
        p = is_known ? p : Lanes{};
        q = is_known ? q : Lanes{};
        u = is_known ? u : Lanes{};
        v = is_known ? v : Lanes{};
        sums[n] += is_known ? Lanes{} + 1 : Lanes{};
        sums[a] += p;
        sums[b] += q;
        sums[gx] += u;
        sums[gy] += v;
        sums[aa] += p * p;
        sums[bb] += q * q;
        sums[ab] += p * q;
        sums[gxa] += u * p;
        sums[gya] += v * p;
        sums[gxb] += u * q;
        sums[gyb] += v * q;
        sums[gxx] += u * u;
        sums[gyy] += v * v;
        sums[gxy] += u * v;
      }
    }
  }

  Plane image_;
  Plane reference_;
  Motion motion_;
  int border_;
  float own_share_;
  bool is_turned_;
};

// A cell under the present motion. Its own pixels are too few to judge it, so those around it help.
struct CellMatch {
  Tally tally;
  Xy<float> variance;  // Of the image and of the reference.
  float likeness;
};

}  // namespace tilewise::portable
