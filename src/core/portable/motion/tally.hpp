// The only part of a fit that reads pixels: sums over small cells of the reference, and of the
// image where a motion takes them.
#pragma once

#include "core/portable/inlining.hpp"
#include "core/portable/motion/alignment.hpp"

namespace tilewise::portable {

inline constexpr int cell_side = 8;

// The cells of one level. They cover it, unless it is large: then they are spread over it.
struct CellGrid {
  int border = 0;  // Nearer to the edge, the band depends on how the image was extended.
  Xy<int> count{};
  Xy<float> step{};

  CellGrid(const Xy<int>& size, int level) : border(level == 0 ? 4 : 2) {
    constexpr int most = 64;  // Along each axis of a square.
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

// `lanes` running sums lie side by side, so that a CPU's compiler can use vectors. With one
// lane there are no short cuts, which would only part the threads of a warp.
template <int lanes>
class CellReader {
 public:
  // The motion is in this level's pixels.
  CellReader(const Plane& image, const Plane& reference, const Motion& motion, int border,
             float own_share)
      : image_(image),
        reference_(reference),
        motion_(motion),
        border_(border),
        own_share_(own_share) {}

  [[nodiscard]] Tally tally(const Xy<int>& corner) const {
    float moved[cell_side][cell_side];
    // Within a cell, so slight a turn is a translation.
    const Xy<double> bend{(motion_.by_x - Xy<double>{1, 0}).squared(),
                          (motion_.by_y - Xy<double>{0, 1}).squared()};
    max(bend.x, bend.y) < 1e-4 ? sample_shifted(corner, moved) : sample_turned(corner, moved);

    const Long start = Long{corner.y} * reference_.size.x + corner.x;
    if (lanes > 1 && own_share_ == 0) {
      return sums(moved, [&](int y, int x) {
        return reference_.pixels[start + Long{y} * reference_.size.x + x];
      });
    }
    return sums(moved, [&](int y, int x) {
      const Long index = start + Long{y} * reference_.size.x + x;
      return reference_.pixels[index] -
             (lanes > 1 || own_share_ != 0 ? own_share_ * image_.pixels[index] : 0);
    });
  }

 private:
  static constexpr int reach = cell_side + 3;

  // By Lagrange's cubic. Linear interpolation and Keys's cubic both err by 0.015 pixel in a band.
  void sample_shifted(const Xy<int>& corner, float (&moved)[cell_side][cell_side]) const {
    constexpr double half = (cell_side - 1) / 2.0;
    const Xy<double> place =
        motion_.at({corner.x + half, corner.y + half}) - Xy<double>{half, half};
    const Xy<double> whole{floor(place.x), floor(place.y)};
    const Xy<int> first{static_cast<int>(whole.x) - 1, static_cast<int>(whole.y) - 1};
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

    const bool is_inside = lanes > 1 && min(first.x, first.y) >= border_ &&
                           first.x + reach <= image_.size.x - border_ &&
                           first.y + reach <= image_.size.y - border_;
    float rows[reach][cell_side];
    TILEWISE_UNROLL
    for (int y = 0; y < reach; ++y) {
      const auto filter = [&](const float* line) {
        for (int x = 0; x < cell_side; ++x) {
          rows[y][x] = across[0] * line[x] + across[1] * line[x + 1] + across[2] * line[x + 2] +
                       across[3] * line[x + 3];
        }
      };
      if (is_inside) {
        filter(image_.row(first.y + y) + first.x);
      } else {
        float line[reach];
        for (int x = 0; x < reach; ++x) line[x] = image_.at(first.y + y, first.x + x, border_ - 1);
        filter(line);
      }
    }
    TILEWISE_UNROLL
    for (int y = 0; y < cell_side; ++y) {
      for (int x = 0; x < cell_side; ++x) {
        moved[y][x] = down[0] * rows[y][x] + down[1] * rows[y + 1][x] + down[2] * rows[y + 2][x] +
                      down[3] * rows[y + 3][x];
      }
    }
  }

  // Linearly, since what is left of the errors of all the different fractions cancels.
  void sample_turned(const Xy<int>& corner, float (&moved)[cell_side][cell_side]) const {
    const auto narrow = [](const Xy<double>& p) {
      return Xy<float>{static_cast<float>(p.x), static_cast<float>(p.y)};
    };
    const Xy<float> first = narrow(motion_.at({1.0 * corner.x, 1.0 * corner.y}));
    const Xy<float> by_x = narrow(motion_.by_x);
    const Xy<float> by_y = narrow(motion_.by_y);
    TILEWISE_ROLLED
    for (int y = 0; y < cell_side; ++y) {
      for (int x = 0; x < cell_side; ++x) {
        moved[y][x] = image_.between(
            first + by_x * static_cast<float>(x) + by_y * static_cast<float>(y), border_);
      }
    }
  }

  template <class Reference>
  static Tally sums(const float (&moved)[cell_side][cell_side], const Reference& reference) {
    enum { n, a, b, gx, gy, aa, bb, ab, gxa, gya, gxb, gyb, gxx, gyy, gxy, terms };
    float running[terms][lanes] = {};
    TILEWISE_UNROLL
    for (int y = 0; y < cell_side; ++y) {
      TILEWISE_LANES
      for (int x = 0; x < cell_side; ++x) {
        float p = moved[y][x];
        float q = reference(y, x);
        float u = (reference(y, x + 1) - reference(y, x - 1)) / 2;
        float v = (reference(y + 1, x) - reference(y - 1, x)) / 2;
        const bool is_known = !isnan(p + q + u + v);
        p = is_known ? p : 0;
        q = is_known ? q : 0;
        u = is_known ? u : 0;
        v = is_known ? v : 0;
        const int lane = lanes == 1 ? 0 : x;
        running[n][lane] += is_known ? 1.0F : 0.0F;
        running[a][lane] += p;
        running[b][lane] += q;
        running[gx][lane] += u;
        running[gy][lane] += v;
        running[aa][lane] += p * p;
        running[bb][lane] += q * q;
        running[ab][lane] += p * q;
        running[gxa][lane] += u * p;
        running[gya][lane] += v * p;
        running[gxb][lane] += u * q;
        running[gyb][lane] += v * q;
        running[gxx][lane] += u * u;
        running[gyy][lane] += v * v;
        running[gxy][lane] += u * v;
      }
    }
    float total[terms];
    for (int term = 0; term < terms; ++term) {
      const float* own = running[term];
      if constexpr (lanes == 1) {
        total[term] = own[0];
      } else {
        total[term] =
            ((own[0] + own[4]) + (own[2] + own[6])) + ((own[1] + own[5]) + (own[3] + own[7]));
      }
    }
    if (total[n] < cell_side) return {};
    const float share = 1 / total[n];
    const auto centred = [&](int both, int first, int second) {
      return total[both] - total[first] * total[second] * share;
    };
    return {total[n],
            max(centred(aa, a, a), 0.0F),
            max(centred(bb, b, b), 0.0F),
            centred(ab, a, b),
            {centred(gxa, gx, a), centred(gya, gy, a)},
            {centred(gxb, gx, b), centred(gyb, gy, b)},
            {centred(gxx, gx, gx), centred(gyy, gy, gy)},
            centred(gxy, gx, gy)};
  }

  Plane image_;
  Plane reference_;
  Motion motion_;
  int border_;
  float own_share_;
};

}  // namespace tilewise::portable
