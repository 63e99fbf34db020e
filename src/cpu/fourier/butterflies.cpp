#include "cpu/fourier/butterflies.hpp"

#include <bit>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "cpu/runtime/target.hpp"

// The shared butterflies take vectors outside any target's code, but are always inlined into it.
#pragma GCC diagnostic ignored "-Wpsabi"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fourier/butterflies.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.hpp"
#include "cpu/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using portable::backwards;
using portable::Complex;
using portable::forwards;

// The compiler's own vectors, whose operators are not tied to a target as Highway's are.
using Floats [[gnu::vector_size(sizeof(Vector<float>))]] = float;
using Doubles [[gnu::vector_size(sizeof(Vector<double>))]] = double;

template <class Real>
struct Steps {
  static constexpr int lanes = full_lanes<Real>;
  static constexpr int side = block_lanes<Real>;

  using Lanes = std::conditional_t<sizeof(Real) == 4, Floats, Doubles>;
  using Value = Complex<Lanes>;

  template <class To, class From>
  static HWY_INLINE To copy_of(const From* from) {
    To to;
    std::memcpy(static_cast<void*>(&to), from, sizeof(To));
    return to;
  }

  static HWY_INLINE Value load(const Real* from, std::int64_t points) {
    return {copy_of<Lanes>(from), copy_of<Lanes>(from + points)};
  }

  static HWY_INLINE void store(const Value& value, Real* to, std::int64_t points) {
    hn::Store(copy_of<Vector<Real>>(&value.re), hn::ScalableTag<Real>(), to);
    hn::Store(copy_of<Vector<Real>>(&value.im), hn::ScalableTag<Real>(), to + points);
  }

  // exp(2πi step / radix)
  static constexpr Complex<double> odd_root(int radix, int step) {
    constexpr Complex<double> roots[3][4] = {{{1, 0}, {-0.5, 0.86602540378443864676}},
                                             {{1, 0},
                                              {0.30901699437494742410, 0.95105651629515357212},
                                              {-0.80901699437494742410, 0.58778525229247312917}},
                                             {{1, 0},
                                              {0.62348980185873353053, 0.78183148246802980871},
                                              {-0.22252093395631440429, 0.97492791218182360702},
                                              {-0.90096886790241912624, 0.43388373911755812048}}};
    step %= radix;
    const Complex<double> root = roots[radix / 2 - 1][2 * step < radix ? step : radix - step];
    return {root.re, 2 * step < radix ? root.im : -root.im};
  }

  // Values k and radix - k meet conjugate roots, so their sum takes the cosines and their
  // difference the sines.
  template <int sign, int radix>
  static HWY_INLINE void transform_odd(Value (&values)[radix]) {
    constexpr int half = radix / 2;
    const Value first = values[0];
    Value sums[half];
    Value differences[half];
#pragma GCC unroll 3
    for (int j = 0; j < half; ++j) {
      sums[j] = values[1 + j] + values[radix - 1 - j];
      differences[j] = values[1 + j] - values[radix - 1 - j];
      values[0] = values[0] + sums[j];
    }
#pragma GCC unroll 3
    for (int k = 1; k <= half; ++k) {
      Value even = first;
      Value odd;
#pragma GCC unroll 3
      for (int j = 0; j < half; ++j) {
        const auto cosine = static_cast<Real>(odd_root(radix, (1 + j) * k).re);
        const auto sine = static_cast<Real>(sign * odd_root(radix, (1 + j) * k).im);
        const Value turned{-sine * differences[j].im, sine * differences[j].re};
        even = even + Value{cosine * sums[j].re, cosine * sums[j].im};
        odd = j == 0 ? turned : odd + turned;
      }
      values[k] = even + odd;
      values[radix - k] = even - odd;
    }
  }

  template <int sign, int radix>
  static HWY_INLINE void transform(Value (&values)[radix]) {
    if constexpr (std::has_single_bit(unsigned{radix})) {
      portable::transform<Real, sign, std::countr_zero(unsigned{radix})>(values, 1, values, 1);
    } else {
      transform_odd<sign>(values);
    }
  }

  // Otherwise g++ keeps a pointer for each load and store, and has too few registers for them.
  template <class T>
  static HWY_INLINE T* hidden(T*& pointer) {
    asm("" : "+r"(pointer));
    return pointer;
  }

  template <int sign, int radix>
  static void across_vectors(const Step<Real>& step, std::int64_t stride, std::int64_t length) {
    auto [from, to, points, blocks, twiddles] = step;
    for (; blocks > 0; --blocks, from += radix * stride, to += radix * stride) {
      for (std::int64_t x = 0; x < length; x += lanes) {
        Value values[radix];
        const Real* in = from + x;
#pragma GCC unroll 16
        for (int j = 0; j < radix; ++j, in += stride) {
          values[j] = load(hidden(in), points);
          if (sign == forwards && j > 0) values[j] = values[j].times(twiddles[j - 1]);
        }
        transform<sign>(values);
        Real* out = to + x;
#pragma GCC unroll 16
        for (int j = 0; j < radix; ++j, out += stride) {
          if (sign == backwards && j > 0) values[j] = values[j].template times<-1>(twiddles[j - 1]);
          store(values[j], hidden(out), points);
        }
      }
      twiddles += radix - 1;
    }
  }

  static constexpr LaneOffsets<Real> rows = [] {
    LaneOffsets<Real> offsets{};
    for (int row = 0; row < lanes; ++row) offsets[row] = std::int64_t{row} * lanes;
    return offsets;
  }();

  // Moves `side` columns of a square to one part of as many values, or back.
  static HWY_INLINE void load_columns(const Real* from, Value* values, Lanes Value::* part) {
    const hn::ScalableTag<Real> d;
    Vector<Real> columns[side];
    for (int i = 0; i < side; ++i) columns[i] = load_blocks(d, from, &rows[i]);
    transpose_blocks(d, columns);
    for (int i = 0; i < side; ++i) values[i].*part = copy_of<Lanes>(&columns[i]);
  }

  static HWY_INLINE void store_columns(const Value* values, Lanes Value::* part, Real* to) {
    const hn::ScalableTag<Real> d;
    Vector<Real> columns[side];
    for (int i = 0; i < side; ++i) columns[i] = copy_of<Vector<Real>>(&(values[i].*part));
    transpose_blocks(d, columns);
    for (int i = 0; i < side; ++i) store_blocks(columns[i], d, to, &rows[i]);
  }

  template <int sign>
  static HWY_INLINE void twiddle_lanes(Value (&values)[lanes], const Real* square,
                                       const Complex<Real>* twiddles) {
#pragma GCC unroll 16
    for (int j = 1; j < lanes; ++j) {
      values[j] = values[j].template times<-sign>(
          load(square + j * lanes, lanes * lanes).times(twiddles[j - 1]));
    }
  }

  static Real lanes_forwards(const Step<Real>& step, const Real* square) {
    const hn::ScalableTag<Real> d;
    const auto size = [](const Lanes& part)
                          HWY_ATTR { return hn::Abs(copy_of<Vector<Real>>(&part)); };
    auto peak = hn::Zero(d);
    auto [from, to, points, blocks, twiddles] = step;
    for (std::int64_t at = 0; blocks > 0; --blocks, at += lanes * lanes, twiddles += lanes - 1) {
      Value values[lanes];
#pragma GCC unroll 16
      for (int j = 0; j < lanes; j += side) {
        load_columns(from + at + j, &values[j], &Value::re);
        load_columns(from + at + j + points, &values[j], &Value::im);
      }
      twiddle_lanes<forwards>(values, square, twiddles);
      transform<forwards>(values);
#pragma GCC unroll 16
      for (int j = 0; j < lanes; ++j) {
        store(values[j], to + at + j * lanes, points);
        peak = hn::Max(peak, hn::Max(size(values[j].re), size(values[j].im)));
      }
    }
    return hn::GetLane(hn::MaxOfLanes(d, peak));
  }

  static void lanes_backwards(const Step<Real>& step, const Real* square, const Real* mask) {
    auto [from, to, points, blocks, twiddles] = step;
    for (std::int64_t at = 0; blocks > 0; --blocks, at += lanes * lanes, twiddles += lanes - 1) {
      Value values[lanes];
#pragma GCC unroll 16
      for (int j = 0; j < lanes; ++j) {
        values[j] = load(from + at + j * lanes, points)
                        .template times<-1>(load(mask + at + j * lanes, points));
      }
      transform<backwards>(values);
      twiddle_lanes<backwards>(values, square, twiddles);
#pragma GCC unroll 16
      for (int j = 0; j < lanes; j += side) {
        store_columns(&values[j], &Value::re, to + at + j);
        store_columns(&values[j], &Value::im, to + at + j + points);
      }
    }
  }

  template <int... radices>
  static constexpr Butterflies<Real> table() {
    Butterflies<Real> steps{.lanes_forwards = lanes_forwards, .lanes_backwards = lanes_backwards};
    ((steps.forwards[radices] = across_vectors<forwards, radices>), ...);
    ((steps.backwards[radices] = across_vectors<backwards, radices>), ...);
    return steps;
  }

  static constexpr Butterflies<Real> all() { return table<2, 3, 4, 5, 7, 8, std::max(lanes, 8)>(); }
};

}  // namespace

const std::tuple<Butterflies<float>, Butterflies<double>>& all_butterflies() {
  static constexpr std::tuple tables{Steps<float>::all(), Steps<double>::all()};
  return tables;
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(all_butterflies);

template <class Real>
const Butterflies<Real>& butterflies() {
  return std::get<Butterflies<Real>>(TILEWISE_DISPATCH(all_butterflies)());
}

template const Butterflies<float>& butterflies();
template const Butterflies<double>& butterflies();

}  // namespace tilewise::cpu
#endif
