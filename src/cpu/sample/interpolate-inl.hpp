// Blending the pixels round points that have been located. Included once for each target.
#if defined(TILEWISE_CPU_INTERPOLATE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_INTERPOLATE_INL
#undef TILEWISE_CPU_INTERPOLATE_INL
#else
#define TILEWISE_CPU_INTERPOLATE_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/cutting.hpp"
#include "cpu/runtime/blocks.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/row_ends-inl.hpp"
#include "tilewise/options.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// Points in row-major order. `index` leads from `pixels` to the first of a point's taps. The
// fractions are in [0, 1], but `fraction_y` is NaN for a NaN point; a single tap has no other.
// Whole vectors may be read past the last point.
template <class Real, class Pixel = Real>
struct Located {
  const Pixel* pixels;
  std::int64_t pixel_stride;
  const std::int32_t* index;
  const Real* fraction_x;
  const Real* fraction_y;
  std::int64_t point_stride;
  portable::Xy<Real> nudge;  // As in portable::Warp.
};

// Every run of a vector filled with the Run pixels from `pixels` on, or with the bits of as many
// narrower pixels as it holds.
template <int Run, class D, class Pixel>
HWY_INLINE hn::Vec<D> load_repeated(D d, const Pixel* pixels) {
  constexpr std::size_t bytes = Run * sizeof(hn::TFromD<D>);
  if constexpr (std::is_integral_v<Pixel> && Run == 1) {
    hn::TFromD<D> bits = 0;
    std::memcpy(&bits, pixels, sizeof(bits));
    return hn::Set(d, bits);
  } else if constexpr (Run == lanes_of<D>) {
    return hn::LoadU(d, pixels);
  } else if constexpr (Run == 1) {
    return hn::Set(d, *pixels);
  } else if constexpr (bytes == 8) {
    double pair = 0;
    std::memcpy(&pair, pixels, bytes);
    return hn::BitCast(d, hn::Set(hn::Repartition<double, D>(), pair));
  } else {
    return hn::LoadDup128(d, pixels);
  }
}

// Alternates between the two vectors every Lanes lanes.
#if HWY_TARGET != HWY_SCALAR
template <int Lanes, class D>
HWY_INLINE hn::Vec<D> alternate(D d, hn::Vec<D> first, hn::Vec<D> second) {
  constexpr std::size_t bytes = Lanes * sizeof(hn::TFromD<D>);
  if constexpr (Lanes == 1) {
    return hn::OddEven(second, first);
  } else if constexpr (bytes == 8) {
    const hn::Repartition<double, D> pairs;
    return hn::BitCast(d, hn::OddEven(hn::BitCast(pairs, second), hn::BitCast(pairs, first)));
  } else if constexpr (bytes == 16) {
    return hn::OddEvenBlocks(second, first);
  } else {
    return hn::ConcatUpperLower(d, second, first);
  }
}
#endif

// Fills each Span lanes of a vector with runs of Run neighbouring pixels, one run for each index,
// and does so for Rows rows at once, so that an index is needed only briefly. A broadcast costs no
// more than a load, and blends run on more ports than shuffles. Gather instructions took over three
// times as long on Ice Lake, and other targets have none.
template <int Run, int Span, int Rows, class D, class Pixel>
HWY_INLINE void load_runs(D d, const Pixel* pixels, std::int64_t stride, const std::int32_t* index,
                          hn::Vec<D> (&rows)[Rows]) {
  if constexpr (Run == Span) {
    for (int y = 0; y < Rows; ++y) rows[y] = load_repeated<Run>(d, pixels + y * stride + index[0]);
  } else {
#if HWY_TARGET != HWY_SCALAR
    hn::Vec<D> second[Rows];
    load_runs<Run, Span / 2>(d, pixels, stride, index, rows);
    load_runs<Run, Span / 2>(d, pixels, stride, index + Span / Run / 2, second);
    for (int y = 0; y < Rows; ++y) rows[y] = alternate<Span / 2>(d, rows[y], second[y]);
#endif
  }
}

// taps[y][x] gets, for the point of each lane, the pixel at (y, x) from that point's index.
template <int Taps, class D>
HWY_INLINE void load_taps(D d, const hn::TFromD<D>* pixels, std::int64_t stride,
                          const std::int32_t* index, hn::Vec<D> (&taps)[Taps][Taps]) {
  constexpr int lanes = lanes_of<D>;
  constexpr int run = std::min({Taps, lanes, static_cast<int>(16 / sizeof(*pixels))});
#pragma GCC unroll 4
  for (int x = 0; x < Taps; ++x) {
    hn::Vec<D> rows[Taps];
    load_runs<run, lanes>(d, pixels + x / run * run, stride, index + x % run * lanes / run, rows);
    for (int y = 0; y < Taps; ++y) taps[y][x] = rows[y];
  }
#if HWY_TARGET != HWY_SCALAR
  // Each round sorts the even pixels of the runs from the odd ones.
#pragma GCC unroll 4
  for (auto& row : taps) {
    for (int round = 1; round < run; round *= 2) {
      hn::Vec<D> sorted[Taps];
      for (int x = 0; x < Taps; x += 2) {
        const int even = x / run * run + x % run / 2;
        sorted[even] = hn::ConcatEven(d, row[x + 1], row[x]);
        sorted[even + run / 2] = hn::ConcatOdd(d, row[x + 1], row[x]);
      }
      for (int x = 0; x < Taps; ++x) row[x] = sorted[x];
    }
  }
#endif
}

// The same for integers of 8 or 16 bits, of which both taps of a row fit in one lane of float.
template <class D, std::integral Pixel>
HWY_INLINE void load_taps(D d, const Pixel* pixels, std::int64_t stride, const std::int32_t* index,
                          hn::Vec<D> (&taps)[2][2]) {
  constexpr int bits = 8 * sizeof(Pixel);
  const hn::RebindToSigned<D> whole;
  const hn::Rebind<std::conditional_t<std::is_signed_v<Pixel>, std::int32_t, std::uint32_t>, D>
      words;
  const auto highest = [&](auto word) HWY_ATTR {
    return hn::ConvertTo(d, hn::BitCast(whole, hn::ShiftRight<32 - bits>(word)));
  };
  hn::Vec<D> rows[2];
  load_runs<1, lanes_of<D>>(d, pixels, stride, index, rows);
  for (int y = 0; y < 2; ++y) {
    taps[y][0] = highest(hn::ShiftLeft<32 - bits>(hn::BitCast(words, rows[y])));
    taps[y][1] = highest(hn::ShiftLeft<32 - 2 * bits>(hn::BitCast(words, rows[y])));
  }
}

// The weights along one axis. At a whole position the pixel there is selected, not blended: it
// comes back exactly, and a NaN beside it does not. A spline's taps are coefficients, which all
// count.
template <int Taps, class D, bool Spline = false>
class Weights {
 public:
  using V = hn::Vec<D>;

  HWY_INLINE Weights(V fraction, hn::TFromD<D> nudge)
      : whole_(hn::Le(fraction, hn::Set(D(), 2 * nudge))) {
    const D d;
    // A nudge is too small to show in float32.
    if constexpr (sizeof(nudge) == 8) fraction = hn::Sub(fraction, hn::Set(d, nudge));
    const V one = hn::Set(d, 1);
    const V rest = hn::Sub(one, fraction);
    if constexpr (Taps == 1) {
      weights_[0] = fraction;
    } else if constexpr (Taps == 2) {
      weights_[0] = rest;
      weights_[1] = fraction;
    } else if constexpr (Spline) {
      // As portable::spline_weights, but for the second, which `blend` does not need.
      const V sixth = hn::Set(d, hn::TFromD<D>{1} / 6);
      weights_[0] = hn::Mul(hn::Mul(rest, rest), hn::Mul(rest, sixth));
      weights_[2] = hn::MulAdd(hn::Mul(rest, rest), hn::MulSub(rest, hn::Set(d, 0.5), one),
                               hn::Set(d, hn::TFromD<D>{2} / 3));
      weights_[3] = hn::Mul(hn::Mul(fraction, fraction), hn::Mul(fraction, sixth));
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
    } else if constexpr (Spline) {
      V sum = taps[1];  // So a constant stays exact.
      for (const int i : {0, 2, 3}) sum = hn::MulAdd(weights_[i], hn::Sub(taps[i], taps[1]), sum);
      return sum;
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
template <int Taps, bool Spline = false, class Real, class Pixel>
HWY_NOINLINE void interpolate(Located<Real, Pixel> points, Size size, Real* out,
                              std::int64_t out_stride) {
  using D = hn::ScalableTag<Real>;
  const D d;
  if (size.cols == out_stride && size.cols == points.point_stride)
    size = {1, size.rows * size.cols};
  const std::int64_t next_tile_bytes = size.cols * sizeof(Real);
  for (std::int64_t y = 0; y < size.rows; ++y, out += out_stride) {
    for (std::int64_t x = 0; x < size.cols; x += lanes_of<D>) {
      const std::int64_t first = y * points.point_stride + x;
      prefetch(out + x, next_tile_bytes);
      hn::Vec<D> taps[Taps][Taps];
      load_taps(d, points.pixels, points.pixel_stride, points.index + first, taps);
      hn::Vec<D> rows[Taps] = {taps[0][0]};
      if constexpr (Taps > 1) {
        const Weights<Taps, D, Spline> along(hn::LoadU(d, points.fraction_x + first),
                                             points.nudge.x);
        for (int row = 0; row < Taps; ++row) rows[row] = along.blend(taps[row]);
      }
      const Weights<Taps, D, Spline> down(hn::LoadU(d, points.fraction_y + first), points.nudge.y);
      store_at_most(down.blend(rows), d, out + x, size.cols - x);
    }
  }
}

// For points in rows and columns. `index` and `fraction_x` are those of one row, and `tops` and
// `fraction_y` those of one column, in a window of `window_rows`.
template <int Taps, class Real>
HWY_NOINLINE void interpolate_scaled(Located<Real> points, const std::int32_t* tops,
                                     std::int64_t window_rows, Size size, Real* out,
                                     std::int64_t out_stride) {
  using D = hn::ScalableTag<Real>;
  const D d;
  const std::int64_t pitch = round_up(size.cols, lanes_of<D>);
  const Scratch<Real> blended(window_rows * pitch);
  for (std::int64_t x = 0; x < size.cols; x += lanes_of<D>) {
    const Weights<Taps, D> along(hn::Load(d, points.fraction_x + x), points.nudge.x);
    for (std::int64_t next = 0; next < window_rows; next += Taps) {
      const std::int64_t y = std::min(next, window_rows - Taps);
      hn::Vec<D> taps[Taps][Taps];
      load_taps(d, points.pixels + y * points.pixel_stride, points.pixel_stride, points.index + x,
                taps);
      for (int row = 0; row < Taps; ++row)
        hn::Store(along.blend(taps[row]), d, &blended[(y + row) * pitch + x]);
    }
  }
  const std::int64_t next_tile_bytes = size.cols * sizeof(Real);
  for (std::int64_t y = 0; y < size.rows; ++y, out += out_stride) {
    const Weights<Taps, D> down(hn::Set(d, points.fraction_y[y]), points.nudge.y);
    const Real* const top = &blended[tops[y] * pitch];
    for (std::int64_t x = 0; x < size.cols; x += lanes_of<D>) {
      prefetch(out + x, next_tile_bytes);
      hn::Vec<D> rows[Taps];
      for (int row = 0; row < Taps; ++row) rows[row] = hn::Load(d, top + row * pitch + x);
      store_at_most(down.blend(rows), d, out + x, size.cols - x);
    }
  }
}

// For points that lie as the pixels do, and so share their fractions. `pixels` is the first tap of
// the first point.
template <int Taps, class Real>
HWY_NOINLINE void interpolate_shifted(const Real* pixels, std::int64_t stride,
                                      portable::Xy<Real> fraction, portable::Xy<Real> nudge,
                                      Size size, Real* out, std::int64_t out_stride) {
  with_fitting_tag<Real>(size.cols, [=](auto d) HWY_ATTR {
    using D = decltype(d);
    const Weights<Taps, D> along(hn::Set(d, fraction.x), nudge.x);
    const Weights<Taps, D> down(hn::Set(d, fraction.y), nudge.y);
    const std::int64_t next_tile_bytes = size.cols * sizeof(Real);
    for (std::int64_t y = 0; y < size.rows; ++y) {
      for (std::int64_t next = 0; next < size.cols; next += lanes_of<D>) {
        const std::int64_t x = std::min(next, size.cols - lanes_of<D>);
        const Real* first = pixels + y * stride + x;
        prefetch(first + (Taps - 1) * stride, next_tile_bytes);
        prefetch(out + y * out_stride + x, next_tile_bytes);
        hn::Vec<D> rows[Taps];
        for (int row = 0; row < Taps; ++row) {
          hn::Vec<D> taps[Taps];
          for (int col = 0; col < Taps; ++col) taps[col] = hn::LoadU(d, first + row * stride + col);
          rows[row] = along.blend(taps);
        }
        hn::StoreU(down.blend(rows), d, out + y * out_stride + x);
      }
    }
  });
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
