// Floats become the common narrow types a vector at a time, and all else one by one.
#include "cpu/simd/store.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/dispatch.hpp"
#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/store.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/narrow-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// A float that then rounds to a narrower type as the double itself would: if it is inexact, its
// last bit is set.
HWY_INLINE float sticky(double value) {
  const auto near = static_cast<float>(value);
  const auto bits = std::bit_cast<std::uint32_t>(near);
  if (near == value || std::isnan(near) || bits % 2 == 1) return near;
  return std::bit_cast<float>(std::abs(near) > std::abs(value) ? bits - 1 : bits + 1);
}
HWY_INLINE float sticky(float value) { return value; }

// Drops so many low bits, half to even.
template <int Bits>
HWY_INLINE std::uint32_t shortened(std::uint32_t bits) {
  return (bits + (1U << (Bits - 1)) - 1 + (bits >> Bits & 1)) >> Bits;
}

HWY_INLINE std::uint16_t bfloat16_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>((bits & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FC0
                                                                       : shortened<16>(bits));
}

HWY_INLINE std::uint16_t float16_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t size = bits & 0x7FFFFFFFU;
  // Floats from 0.5 on are spaced as the subnormal halves are, so adding rounds to those.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::abs(value) + 0.5F) - 0x3F000000U;
  const std::uint32_t normal = std::min(shortened<13>(size - (112U << 23)), 0x7C00U);
  const std::uint32_t half = size > 0x7F800000U ? 0x7E00U : size < 113U << 23 ? subnormal : normal;
  return static_cast<std::uint16_t>(half | (bits >> 16 & 0x8000U));
}

template <class T, class Real>
HWY_INLINE T rounded(Real value) {
  if constexpr (std::is_same_v<T, Boolean>) {
    return {value != 0 && !std::isnan(value)};
  } else if constexpr (std::is_same_v<T, Float16>) {
    return {float16_bits(sticky(value))};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return {bfloat16_bits(sticky(value))};
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value);
  } else {
    using Range = std::numeric_limits<T>;
    const double near =
        std::clamp<double>(std::isnan(value) ? 0 : value, Range::min(), Range::max());
    return static_cast<T>(std::nearbyint(near));
  }
}

// Returns how many it has stored. The last four vectors overlap those before them.
template <class T>
HWY_INLINE std::int64_t store_vectors(const float* from, std::int64_t count, T* to) {
  [[maybe_unused]] const hn::ScalableTag<float> d;
  constexpr std::int64_t lanes = full_lanes<float>;
  if constexpr (std::is_same_v<T, std::uint8_t> || (std::is_integral_v<T> && sizeof(T) == 2)) {
    if (count < 4 * lanes) return 0;
    for (std::int64_t next = 0; next < count; next += 4 * lanes) {
      const std::int64_t x = std::min(next, count - 4 * lanes);
      Floats values[4];
      for (int i = 0; i < 4; ++i) values[i] = hn::LoadU(d, from + x + i * lanes);
      store_four(values, to + x);
    }
    return count;
  }
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3  // Elsewhere Highway may truncate.
  if constexpr (std::is_same_v<T, Float16>) {
    const hn::Rebind<hwy::float16_t, decltype(d)> halves;
    for (std::int64_t x = 0; x + lanes <= count; x += lanes) {
      hn::StoreU(hn::DemoteTo(halves, hn::LoadU(d, from + x)), halves,
                 reinterpret_cast<hwy::float16_t*>(to + x));
    }
    return count / lanes * lanes;
  }
#endif
  return 0;
}

template <class Real>
struct RectStore {
  const Real* from;
  std::int64_t stride;
  Size size;
  const Place& place;

  template <class T>
  void operator()(std::type_identity<T> /*element*/) const {
    if constexpr (!std::is_integral_v<T> || sizeof(T) < 8) {
      const std::int64_t cols = size.cols;
      for (std::int64_t y = 0; y < size.rows; ++y) {
        const Real* HWY_RESTRICT row = from + y * stride;
        T* HWY_RESTRICT to = static_cast<T*>(place.data) + y * place.row_stride;
        std::int64_t x = 0;
        if constexpr (std::is_same_v<Real, float>) x = store_vectors(row, cols, to);
        for (; x < cols; ++x) to[x] = rounded<T>(row[x]);
      }
    }
  }
};

template <class Real>
void store(const Real* from, std::int64_t stride, Size size, const Place& to) {
  if (stride == size.cols && to.row_stride == size.cols * to.col_stride)
    size = {1, size.rows * size.cols};
  if (to.col_stride == 1)
    return with_element_type(to.dtype, RectStore<Real>{from, stride, size, to});
  constexpr std::int64_t room = 512;
  std::array<double, room> run;  // NOLINT(*-member-init)
  for (std::int64_t y = 0; y < size.rows; ++y) {
    for (std::int64_t x = 0; x < size.cols; x += room) {
      const std::int64_t count = std::min(room, size.cols - x);
      const void* elements = from + y * stride + x;
      if (to.dtype != dtype_of<Real>()) {
        store(from + y * stride + x, count, {1, count}, {run.data(), to.dtype});
        elements = run.data();
      }
      spread(
          elements, 1, count,
          Place::in({to.data, to.dtype}, y * to.row_stride + x * to.col_stride, 0, to.col_stride));
    }
  }
}

}  // namespace

void store_floats(const float* from, std::int64_t stride, Size size, const Place& to) {
  store(from, stride, size, to);
}

void store_doubles(const double* from, std::int64_t stride, Size size, const Place& to) {
  store(from, stride, size, to);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {
namespace {

HWY_EXPORT(store_floats);
HWY_EXPORT(store_doubles);

template <int Bytes>
void spread_as(const std::byte* from, std::int64_t step, std::int64_t count, std::byte* to,
               std::int64_t stride) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * stride * Bytes, from + i * step * Bytes, Bytes);
}

}  // namespace

void store_rect(const float* from, std::int64_t stride, Size size, const Place& to) {
  TILEWISE_DISPATCH(store_floats)(from, stride, size, to);
}

void store_rect(const double* from, std::int64_t stride, Size size, const Place& to) {
  TILEWISE_DISPATCH(store_doubles)(from, stride, size, to);
}

void spread(const void* from, std::int64_t step, std::int64_t count, const Place& to) {
  const int bytes = size_of(to.dtype);
  const auto copy = bytes == 1   ? spread_as<1>
                    : bytes == 2 ? spread_as<2>
                    : bytes == 4 ? spread_as<4>
                                 : spread_as<8>;
  copy(static_cast<const std::byte*>(from), step, count, static_cast<std::byte*>(to.data),
       to.col_stride);
}

}  // namespace tilewise::cpu
#endif
