// The means and spreads that `zncc` and `zssd` need, for images side by side in the lanes. They are
// kept in double, of pixels less a pivot that comes from inside the window. The sum of squares is
// then at most n + 1 times the spread that is left of it, and exactly 0 for a flat window. Included
// once for each target.
#if defined(TILEWISE_CPU_MOMENTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_MOMENTS_INL
#undef TILEWISE_CPU_MOMENTS_INL
#else
#define TILEWISE_CPU_MOMENTS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/portable/scores.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/lanes-inl.hpp"
#include "cpu/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// Vectors of double, with the lanes of one vector of Real between them.
constexpr hn::ScalableTag<double> wide;

template <class Real>
constexpr int wide_parts = full_lanes<Real> / full_lanes<double>;

template <class Real>
HWY_INLINE Vector<double> load_part(const Real* vector, int part) {
  return load_widened(wide, vector + part * full_lanes<double>);
}

template <class Real>
HWY_INLINE void store_part(Vector<double> values, Real* vector, int part) {
  const hn::Rebind<Real, decltype(wide)> narrow;
  if constexpr (std::is_same_v<Real, double>) {
    hn::Store(values, narrow, vector);
  } else {
    hn::Store(hn::DemoteTo(narrow, values), narrow, vector + part * full_lanes<double>);
  }
}

// Σ d and Σ d² in each lane.
template <class Real>
struct Moments {
  Vector<double> sum[wide_parts<Real>];
  Vector<double> squares[wide_parts<Real>];

  HWY_INLINE Moments() {
    for (int part = 0; part < wide_parts<Real>; ++part) sum[part] = squares[part] = hn::Zero(wide);
  }

  HWY_INLINE void add(int part, Vector<double> value) {
    sum[part] = hn::Add(sum[part], value);
    squares[part] = hn::MulAdd(value, value, squares[part]);
  }

  HWY_INLINE void add(const Moments& other) {
    for (int part = 0; part < wide_parts<Real>; ++part) {
      sum[part] = hn::Add(sum[part], other.sum[part]);
      squares[part] = hn::Add(squares[part], other.squares[part]);
    }
  }

  // Σ (d - mean)², given 1 / n.
  [[nodiscard]] HWY_INLINE Vector<double> spread(int part, Vector<double> per_pixel) const {
    return hn::NegMulAdd(hn::Mul(sum[part], per_pixel), sum[part], squares[part]);
  }
};

// Adds the moments of `centre(part, pixel)` over `pixels`. Two sums take turns, since each
// multiply-add must wait for the one before.
template <class Real, class Centre>
HWY_INLINE void add_pixels(const LaneImage<Real>& pixels, const Centre& centre,
                           Moments<Real>& moments) {
  const auto add = [&](const Real* pixel, Moments<Real>& to) HWY_ATTR {
    for (int part = 0; part < wide_parts<Real>; ++part)
      to.add(part, centre(part, load_part(pixel, part)));
  };
  if (pixels.cols == 1) {
    for (std::int64_t y = 0; y < pixels.rows; ++y) add(pixels.at(y, 0), moments);
    return;
  }
  Moments<Real> odd;
  for (std::int64_t y = 0; y < pixels.rows; ++y) {
    std::int64_t x = 0;
    for (; x + 1 < pixels.cols; x += 2) {
      add(pixels.at(y, x), moments);
      add(pixels.at(y, x + 1), odd);
    }
    if (x < pixels.cols) add(pixels.at(y, x), moments);
  }
  moments.add(odd);
}

template <class Real>
HWY_INLINE auto is_measurable(Vector<double> spread) {
  return hn::And(hn::Gt(spread, hn::Set(wide, portable::least_spread<Real>)),
                 hn::Lt(spread, hn::Set(wide, portable::greatest_spread<Real>)));
}

// A power of two within a factor of 2 of 1 / √value: the exponent, halved and negated.
HWY_INLINE Vector<double> near_inverse_root(Vector<double> value) {
  const hn::RebindToUnsigned<decltype(wide)> bits;
  const auto half_exponent = hn::ShiftRight<53>(hn::BitCast(bits, value));
  return hn::BitCast(wide, hn::ShiftLeft<52>(hn::Sub(hn::Set(bits, 1023 + 511), half_exponent)));
}

// With no more than window + 1 outputs, a window is the tail of the first one and a run of the
// terms after that. So nothing is subtracted, and each term is seen once: `restart()` begins a
// running sum, `add_terms(first, count)` extends it, and `emit(i, is_tail)` hands it to output i.
template <class Restart, class AddTerms, class Emit>
HWY_INLINE void slide_sums(std::int64_t outputs, std::int64_t window, const Restart& restart,
                           const AddTerms& add_terms, const Emit& emit) {
  restart();
  add_terms(outputs - 1, window - outputs + 1);  // Those that all windows share.
  emit(outputs - 1, true);
  for (std::int64_t i = outputs - 2; i >= 0; --i) {
    add_terms(i, 1);
    emit(i, true);
  }
  restart();
  for (std::int64_t i = 1; i < outputs; ++i) {
    add_terms(window - 1 + i, 1);
    emit(i, false);
  }
}

// The mean of the pixels, which is exact where they are all equal.
template <class Real>
Vector<Real> mean_of(const LaneImage<Real>& pixels) {
  const hn::ScalableTag<Real> d;
  const auto first = hn::Load(d, pixels.data);
  auto sum = hn::Zero(d);
  for (std::int64_t y = 0; y < pixels.rows; ++y) {
    for (std::int64_t x = 0; x < pixels.cols; ++x)
      sum = hn::Add(sum, hn::Sub(hn::Load(d, pixels.at(y, x)), first));
  }
  return hn::MulAdd(sum, hn::Set(d, 1 / static_cast<Real>(pixels.rows * pixels.cols)), first);
}

// Writes the moments of every window to a dense `out`.
template <class Real>
HWY_FLATTEN void measure_windows(const LaneImage<Real> pixels, Size window, Moments<Real>* out) {
  const Size outputs{pixels.rows - window.rows + 1, pixels.cols - window.cols + 1};
  const Scratch<Moments<Real>> scratch(outputs.cols);
  Moments<Real>* const of_rows = scratch.data();  // For each column of outputs, so far.
  const auto add_rows = [&](std::int64_t top, std::int64_t rows) HWY_ATTR {
    Moments<Real> running;
    slide_sums(
        outputs.cols, window.cols, [&]() HWY_ATTR { running = Moments<Real>(); },
        [&](std::int64_t left, std::int64_t cols) HWY_ATTR {
          add_pixels<Real>(
              {pixels.at(top, left), rows, cols, pixels.pitch},
              [](int, auto v) HWY_ATTR { return v; }, running);
        },
        [&](std::int64_t x, bool /*is_tail*/) HWY_ATTR { of_rows[x].add(running); });
  };
  slide_sums(
      outputs.rows, window.rows,
      [&]() HWY_ATTR {
        for (std::int64_t x = 0; x < outputs.cols; ++x) of_rows[x] = Moments<Real>();
      },
      add_rows,
      [&](std::int64_t y, bool is_tail) HWY_ATTR {
        for (std::int64_t x = 0; x < outputs.cols; ++x) {
          Moments<Real> sum = of_rows[x];
          if (!is_tail) sum.add(out[y * outputs.cols + x]);
          out[y * outputs.cols + x] = sum;
        }
      });
}

// Turns templates into ones of mean 0 and norm 1; a flat one becomes all zeros. Give their first
// pixel to `start`, `add` what `measure` gives for each piece, `finish`, and `apply` to each piece.
template <class Real>
class Normaliser {
 public:
  explicit Normaliser(std::int64_t pixel_count)
      : per_pixel_(1 / static_cast<double>(pixel_count)) {}

  void start(const Real* first_pixel) {
    moments_ = Moments<Real>();
    for (int part = 0; part < parts; ++part) pivot_[part] = load_part(first_pixel, part);
  }

  [[nodiscard]] Moments<Real> measure(Real* pixels, std::int64_t count) const {
    Moments<Real> piece;
    add_pixels<Real>(
        {pixels, 1, count}, [&](int part, auto v) HWY_ATTR { return hn::Sub(v, pivot_[part]); },
        piece);
    return piece;
  }

  void add(const Moments<Real>& piece) { moments_.add(piece); }

  void finish() {
    const auto per_pixel = hn::Set(wide, per_pixel_);
    for (int part = 0; part < parts; ++part) {
      spread_[part] = moments_.spread(part, per_pixel);
      norm_[part] = hn::Sqrt(spread_[part]);
      store_part(hn::IfThenElseZero(is_defined(part), hn::Div(hn::Set(wide, 1), norm_[part])),
                 scale_, part);
      const auto mean_less_pivot = hn::Mul(moments_.sum[part], per_pixel);
      store_part(hn::Add(pivot_[part], mean_less_pivot), mean_, part);
      store_part(hn::Add(hn::Sub(pivot_[part], load_part(mean_, part)), mean_less_pivot),
                 mean_rest_, part);
    }
  }

  void apply(Real* pixels, std::int64_t count) const {
    const hn::ScalableTag<Real> d;
    const auto mean = hn::Load(d, mean_);
    const auto mean_rest = hn::Load(d, mean_rest_);
    const auto scale = hn::Load(d, scale_);
    for (std::int64_t i = 0; i < count; ++i, pixels += full_lanes<Real>) {
      hn::Store(hn::Mul(hn::Sub(hn::Sub(hn::Load(d, pixels), mean), mean_rest), scale), d, pixels);
    }
  }

  // √Σ (t - mean)²
  [[nodiscard]] Vector<double> norm(int part) const { return norm_[part]; }
  [[nodiscard]] auto is_defined(int part) const { return is_measurable<Real>(spread_[part]); }

 private:
  static constexpr int parts = wide_parts<Real>;

  Moments<Real> moments_;
  Vector<double> pivot_[parts];
  Vector<double> spread_[parts];
  Vector<double> norm_[parts];
  HWY_ALIGN Real mean_[full_lanes<Real>];
  HWY_ALIGN Real mean_rest_[full_lanes<Real>];  // What rounding the mean to Real has left out.
  HWY_ALIGN Real scale_[full_lanes<Real>];
  double per_pixel_;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
