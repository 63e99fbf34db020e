// Blending the pixels round points that have been located. Included once for each target.
#if defined(TILEWISE_CPU_INTERPOLATE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_INTERPOLATE_INL
#undef TILEWISE_CPU_INTERPOLATE_INL
#else
#define TILEWISE_CPU_INTERPOLATE_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "cpu/row_ends-inl.hpp"
#include "tilewise/options.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// Points in row-major order. `index` leads from `pixels` to the first of a point's taps. The
// fractions are in [0, 1], or NaN for a NaN point. Whole vectors may be read past the last point.
template <class Real>
struct Located {
  const Real* pixels;
  std::int64_t pixel_stride;
  const std::int32_t* index;
  const Real* fraction_x;
  const Real* fraction_y;
  std::int64_t point_stride;
};

// Fills a vector with runs of Run neighbouring pixels. Plain loads are about three times as fast as
// gather instructions on Ice Lake, and other targets have none.
template <int Run, class D>
HWY_INLINE hn::Vec<D> load_runs(D d, const hn::TFromD<D>* pixels, const std::int32_t* index) {
  if constexpr (lanes_of<D> == Run) {
    return hn::LoadU(d, pixels + index[0]);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const hn::Half<D> half;
    return hn::Combine(d, load_runs<Run>(half, pixels, index + lanes_of<D> / Run / 2),
                       load_runs<Run>(half, pixels, index));
#endif
  }
}

// taps[i] gets, for the point of each lane, the i-th pixel from that point's index on.
template <int Taps, class D>
HWY_INLINE void load_taps(D d, const hn::TFromD<D>* pixels, const std::int32_t* index,
                          hn::Vec<D>* taps) {
  constexpr std::int64_t lanes = lanes_of<D>;
  if constexpr (Taps > lanes) {
    load_taps<Taps / 2>(d, pixels, index, taps);
    load_taps<Taps / 2>(d, pixels + Taps / 2, index, taps + Taps / 2);
  } else {
    for (int i = 0; i < Taps; ++i) taps[i] = load_runs<Taps>(d, pixels, index + i * lanes / Taps);
#if HWY_TARGET != HWY_SCALAR
    for (int round = 1; round < Taps; round *= 2) {
      hn::Vec<D> sorted[Taps];
      for (int i = 0; i < Taps / 2; ++i) {
        sorted[i] = hn::ConcatEven(d, taps[2 * i + 1], taps[2 * i]);
        sorted[i + Taps / 2] = hn::ConcatOdd(d, taps[2 * i + 1], taps[2 * i]);
      }
      for (int i = 0; i < Taps; ++i) taps[i] = sorted[i];
    }
#endif
  }
}

// The weights along one axis. At a whole position the pixel there is selected, not blended: it
// comes back exactly, and a NaN beside it does not.
template <int Taps, class D>
class Weights {
 public:
  using V = hn::Vec<D>;

  HWY_INLINE explicit Weights(V fraction) : whole_(hn::Eq(fraction, hn::Zero(D()))) {
    const D d;
    const V one = hn::Set(d, 1);
    const V rest = hn::Sub(one, fraction);
    if constexpr (Taps == 1) {
      weights_[0] = fraction;
    } else if constexpr (Taps == 2) {
      weights_[0] = rest;
      weights_[1] = fraction;
    } else {
      // Keys' polynomials in factors, which keep their relative accuracy near their roots.
      const V outer = hn::Mul(hn::Mul(fraction, rest), hn::Set(d, -0.5));
      const auto inner = [&](V near, V far) HWY_ATTR {
        return hn::Mul(far, hn::MulAdd(hn::NegMulAdd(hn::Set(d, 1.5), near, one), near, one));
      };
      weights_[0] = hn::Mul(outer, rest);
      weights_[1] = inner(fraction, rest);
      weights_[2] = inner(rest, fraction);
      weights_[3] = hn::Mul(outer, fraction);
    }
  }

  HWY_INLINE V blend(const V* taps) const {
    if constexpr (Taps == 1) {
      return hn::IfThenElse(whole_, taps[0], weights_[0]);  // Else the point is NaN.
    } else {
      V sum = hn::Mul(weights_[0], taps[0]);
      for (int i = 1; i < Taps; ++i) sum = hn::MulAdd(weights_[i], taps[i], sum);
      return hn::IfThenElse(whole_, taps[Taps / 2 - 1], sum);
    }
  }

 private:
  hn::Mask<D> whole_;
  V weights_[Taps];
};

// Taps is 1, 2 or 4 along each axis.
template <int Taps, class Real>
HWY_NOINLINE void interpolate(Located<Real> points, Size size, Real* out, std::int64_t out_stride) {
  using D = hn::ScalableTag<Real>;
  const D d;
  if (size.cols == out_stride && size.cols == points.point_stride)
    size = {1, size.rows * size.cols};
  for (std::int64_t y = 0; y < size.rows; ++y, out += out_stride) {
    for (std::int64_t x = 0; x < size.cols; x += lanes_of<D>) {
      const std::int64_t first = y * points.point_stride + x;
      const Weights<Taps, D> along(hn::LoadU(d, points.fraction_x + first));
      hn::Vec<D> rows[Taps];
#pragma GCC unroll 4
      for (int row = 0; row < Taps; ++row) {
        hn::Vec<D> taps[Taps];
        load_taps<Taps>(d, points.pixels + row * points.pixel_stride, points.index + first, taps);
        rows[row] = along.blend(taps);
      }
      const Weights<Taps, D> down(hn::LoadU(d, points.fraction_y + first));
      store_at_most(down.blend(rows), d, out + x, size.cols - x);
    }
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
