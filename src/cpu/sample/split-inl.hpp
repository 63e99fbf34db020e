// From positions to indices and fractions. Included once for each target.
#if defined(TILEWISE_CPU_SPLIT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_SPLIT_INL
#undef TILEWISE_CPU_SPLIT_INL
#else
#define TILEWISE_CPU_SPLIT_INL
#endif

#include <hwy/highway.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cpu/runtime/blocks.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/sample/affine-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

struct Interval {
  double low;
  double high;

  bool operator==(const Interval&) const = default;
};

// Holds all of a tile's positions that are not NaN.
struct Bounds {
  Interval x;
  Interval y;
  bool has_nan = false;
};

// A rectangle of the extended image with dense rows. Its first pixel is the first tap of a point at
// the low bounds, and it spans fewer than 2^31 elements.
struct Window {
  template <class Pixel>
  [[nodiscard]] const Pixel* as() const {
    return static_cast<const Pixel*>(pixels);
  }

  const void* pixels;
  std::int64_t stride;
  DType dtype;
  std::int64_t channels = 1;  // Interleaved.
};

// What a tile's positions need. Each step costs more than the one before.
enum class Care : std::uint8_t {
  none,
  clamp,  // Some lie beyond the bounds.
  full,   // Some may also be NaN, or give a fill that blending would round.
};

// Whether positions are small enough for the Locator's arithmetic to be exact.
template <class Position>
bool can_locate(const Bounds& bounds) {
  constexpr double limit = std::is_same_v<Position, float> ? 0x1p21 : 0x1p30;
  const auto fits = [](const Interval& positions) HWY_ATTR {
    return -limit < positions.low && positions.low <= positions.high && positions.high < limit;
  };
  return fits(bounds.x) && fits(bounds.y);
}

// Turns whole columns and rows into indices of a window. Added to 1.5 times the power of two whose
// last place is 1, a whole number appears in the low bits: cheaper than a saturating conversion.
template <class D>
class Indexer {
 public:
  using V = hn::Vec<D>;

  HWY_INLINE Indexer(const Bounds& bounds, const Window& window)
      : stride_(window.stride),
        channels_(window.channels),
        origin_(static_cast<std::int64_t>(std::floor(bounds.y.low)) * stride_ +
                static_cast<std::int64_t>(std::floor(bounds.x.low)) * channels_) {}

  HWY_INLINE void store(V col, V row, std::int32_t* to) const {
    const D d;
    const hn::Rebind<std::uint32_t, D> du;
    const hn::Rebind<std::int32_t, D> di;
    if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
      constexpr float shifter = 0x1.8p23F;
      const auto bits = [&](V whole) HWY_ATTR {
        return hn::BitCast(du, hn::Add(whole, hn::Set(d, shifter)));
      };
      const auto stride = static_cast<std::uint32_t>(stride_);
      const auto channels = static_cast<std::uint32_t>(channels_);
      const std::uint32_t excess = std::bit_cast<std::uint32_t>(shifter) * (stride + channels) +
                                   static_cast<std::uint32_t>(origin_);
      const auto index = hn::Add(hn::Mul(bits(row), hn::Set(du, stride)),
                                 hn::Mul(bits(col), hn::Set(du, channels)));
      hn::Store(hn::BitCast(di, hn::Sub(index, hn::Set(du, excess))), di, to);
    } else {
      const V shifted = hn::MulAdd(col, hn::Set(d, static_cast<double>(channels_)),
                                   hn::Set(d, 0x1.8p52 - static_cast<double>(origin_)));
      const V index = hn::MulAdd(row, hn::Set(d, static_cast<double>(stride_)), shifted);
      hn::Store(hn::BitCast(di, hn::TruncateTo(du, hn::BitCast(hn::RebindToUnsigned<D>(), index))),
                di, to);
    }
  }

 private:
  std::int64_t stride_;
  std::int64_t channels_;
  std::int64_t origin_;
};

// Splits positions into what `interpolate` takes.
template <class Real>
struct Locator {
  template <class Positions>
  void locate(const Positions& positions, std::int64_t count, Care care, bool nearest) const {
    const auto with_care = [&]<bool Nearest>(std::bool_constant<Nearest>) HWY_ATTR {
      switch (care) {
        case Care::none:
          return split<Care::none, Nearest>(positions, count);
        case Care::clamp:
          return split<Care::clamp, Nearest>(positions, count);
        default:
          return split<Care::full, Nearest>(positions, count);
      }
    };
    nearest ? with_care(std::true_type{}) : with_care(std::false_type{});
  }

  template <Care Needed, bool Nearest, class Positions>
  HWY_NOINLINE void split(const Positions& shared_positions, std::int64_t count) const {
    using D = typename Positions::Tag;
    using V = typename Positions::Vector;
    const D d;
    const hn::Rebind<Real, D> dr;
    const auto set = [&](double value)
                         HWY_ATTR { return hn::Set(d, static_cast<hn::TFromD<D>>(value)); };
    // Copies, which the compiler knows that no store changes.
    const Positions positions = shared_positions;
    const Locator self = *this;
    const Indexer<D> indexer(bounds, window);
    const std::int64_t pixel_bytes = size_of(window.dtype);
    const V low_x = set(bounds.x.low);
    const V low_y = set(bounds.y.low);
    const V high_x = set(bounds.x.high);
    const V high_y = set(bounds.y.high);

    for (std::int64_t i = 0; i < count; i += lanes_of<D>) {
      V given_x;
      V given_y;
      positions.get(i, given_x, given_y);
      V x = given_x;
      V y = given_y;
      if constexpr (Needed == Care::clamp) {
        x = hn::Clamp(x, low_x, high_x);
        y = hn::Clamp(y, low_y, high_y);
      } else if constexpr (Needed == Care::full) {
        x = hn::IfThenElse(hn::Gt(x, low_x), hn::Min(x, high_x), low_x);
        y = hn::IfThenElse(hn::Gt(y, low_y), hn::Min(y, high_y), low_y);
      }
      V col = hn::Floor(x);
      V row = hn::Floor(y);
      V past_col = hn::Sub(x, col);
      V past_row = hn::Sub(y, row);
      if constexpr (Nearest) {  // Adding 0.5 first could round up.
        col = hn::IfThenElse(hn::Ge(past_col, set(0.5)), hn::Add(col, set(1)), col);
        row = hn::IfThenElse(hn::Ge(past_row, set(0.5)), hn::Add(row, set(1)), row);
        past_row = hn::Zero(d);
      }
      if constexpr (Needed == Care::full) {
        if (self.boundary == Boundary::constant) {
          const auto in_reach = hn::And(hn::Eq(x, given_x), hn::Eq(y, given_y));
          past_col = hn::IfThenElseZero(in_reach, past_col);
          past_row = hn::IfThenElseZero(in_reach, past_row);
        }
        past_row =
            hn::IfThenElse(hn::Or(hn::IsNaN(given_x), hn::IsNaN(given_y)), hn::NaN(d), past_row);
      }
      indexer.store(col, row, self.index + i);
      if constexpr (!Nearest) hn::Store(narrowed<Real>(past_col), dr, self.fraction_x + i);
      hn::Store(narrowed<Real>(past_row), dr, self.fraction_y + i);
      // A turned tile crosses rows in an order that the processor cannot foresee.
      if constexpr (Needed == Care::none) {
        prefetch(self.window.pixels, self.index[i] * pixel_bytes);
        prefetch(self.window.pixels,
                 (self.index[i + lanes_of<D> / 2] + self.window.stride) * pixel_bytes);
      }
      self.next_image.fetch(i);
    }
  }

  Bounds bounds;
  Window window;
  Boundary boundary;
  std::int32_t* index;
  Real* fraction_x;
  Real* fraction_y;
  Upcoming next_image;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
