// Linear interpolation of three or four interleaved bytes, of which one load brings both taps of a
// row. Included once for each target.
#if defined(TILEWISE_CPU_INTERPOLATE_BYTES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_INTERPOLATE_BYTES_INL
#undef TILEWISE_CPU_INTERPOLATE_BYTES_INL
#else
#define TILEWISE_CPU_INTERPOLATE_BYTES_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "cpu/sample/interpolate-inl.hpp"
#include "cpu/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// Writes the colours of whole vectors of points, none of them NaN, as one run of floats, or of
// bytes. It reads 8 bytes at a time, and may write a vector more.
template <int Channels, bool ToBytes>
HWY_NOINLINE void interpolate_bytes(const Located<float, std::uint8_t> points, std::int64_t count,
                                    float* out) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  const hn::Repartition<std::uint8_t, decltype(d)> d8;
  using V = hn::Vec<decltype(d)>;
  constexpr int lanes = full_lanes<float>;
  const auto first_bytes = hn::Add(hn::ShiftLeft<2>(hn::And(hn::Iota(di, 0), hn::Set(di, 3))),
                                   hn::Set(di, static_cast<std::int32_t>(0x80808000U)));
  const auto byte_of = [&](const V(&words)[2], int byte) HWY_ATTR {
    const auto picks = hn::BitCast(d8, hn::Add(first_bytes, hn::Set(di, byte % 4)));
    return hn::ConvertTo(
        d, hn::BitCast(di, hn::TableLookupBytesOr0(hn::BitCast(d8, words[byte / 4]), picks)));
  };
  // No pixel is NaN, so a weight of 0 keeps a whole position exact.
  const auto fraction_of = [&](const float* fractions, float nudge) HWY_ATTR {
    const V fraction = hn::Load(d, fractions);
    return hn::IfThenElseZero(hn::Gt(fraction, hn::Set(d, 2 * nudge)), fraction);
  };

  for (std::int64_t i = 0; i < count; i += lanes) {
    V halves[2][2];
    load_runs<2, lanes>(d, points.pixels, points.pixel_stride, points.index + i, halves[0]);
    load_runs<2, lanes>(d, points.pixels, points.pixel_stride, points.index + i + lanes / 2,
                        halves[1]);
    V words[2][2];
    for (int y = 0; y < 2; ++y) {
      words[y][0] = hn::ConcatEven(d, halves[1][y], halves[0][y]);
      words[y][1] = hn::ConcatOdd(d, halves[1][y], halves[0][y]);
    }
    const V right = fraction_of(points.fraction_x + i, points.nudge.x);
    const V lower = fraction_of(points.fraction_y + i, points.nudge.y);
    const V left = hn::Sub(hn::Set(d, 1), right);
    const V upper = hn::Sub(hn::Set(d, 1), lower);
    V colours[Channels];
#pragma GCC unroll 4
    for (int c = 0; c < Channels; ++c) {
      const auto row = [&](int y) HWY_ATTR {
        return hn::MulAdd(right, byte_of(words[y], Channels + c),
                          hn::Mul(left, byte_of(words[y], c)));
      };
      colours[c] = hn::MulAdd(lower, row(1), hn::Mul(upper, row(0)));
    }

    if constexpr (ToBytes) {
      // Floats from 2^23 on are spaced by 1, so the low byte of such a sum is the rounded value.
      const auto bits = [&](int c) HWY_ATTR {
        return hn::BitCast(di, hn::Add(colours[c], hn::Set(d, 0x1p23F)));
      };
      const auto upper_two = hn::Or(hn::ShiftLeft<8>(bits(1)), hn::ShiftLeft<16>(bits(2)));
      if constexpr (Channels == 4) {
        const auto outer = hn::Or(hn::And(bits(0), hn::Set(di, 0xFF)), hn::ShiftLeft<24>(bits(3)));
        hn::StoreU(hn::BitCast(d, hn::Or(outer, upper_two)), d, out + i);
      } else {
        alignas(16) static constexpr std::uint8_t closed_up[16] = {0, 1, 2,  4,  5,  6,
                                                                   8, 9, 10, 12, 13, 14};
        static constexpr std::int64_t offsets[] = {0, 0, 0, 0, 3, 0, 0, 0, 6, 0, 0, 0, 9};
        const auto pixels = hn::TableLookupBytes(hn::BitCast(d8, hn::Or(bits(0), upper_two)),
                                                 hn::LoadDup128(d8, closed_up));
        store_blocks(hn::BitCast(d, pixels), d, out + i / 4 * 3, offsets);
      }
    } else if constexpr (Channels == 4) {
      hn::StoreInterleaved4(colours[0], colours[1], colours[2], colours[3], d, out + 4 * i);
    } else {
      hn::StoreInterleaved3(colours[0], colours[1], colours[2], d, out + 3 * i);
    }
  }
}
#endif

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
