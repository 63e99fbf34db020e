// Loading a vector from narrower elements. Included once for each target.
#if defined(TILEWISE_CPU_WIDEN_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_WIDEN_INL
#undef TILEWISE_CPU_WIDEN_INL
#else
#define TILEWISE_CPU_WIDEN_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The element types that load_widened reads.
template <class T>
constexpr bool is_tuned = std::is_same_v<T, std::uint8_t> || std::is_same_v<T, std::uint16_t> ||
                          std::is_same_v<T, std::int16_t> || std::is_same_v<T, std::int32_t> ||
                          std::is_floating_point_v<T>;

// Reads Lanes(d) elements from any address and converts them to the lanes' type.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_widened(D d, const T* from) {
  using Real = hn::TFromD<D>;
  if constexpr (std::is_same_v<T, Real>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_integral_v<Real> && sizeof(Real) == 8 && sizeof(T) < 4) {
    return hn::PromoteTo(d, load_widened(hn::Rebind<std::int32_t, D>(), from));
  } else if constexpr (std::is_integral_v<Real>) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  } else if constexpr (std::is_same_v<T, double>) {
    // Highway's DemoteTo may clamp where a cast overflows to infinity, and takes half as many
    // lanes.
    HWY_ALIGN Real lanes[hn::MaxLanes(D())];
    for (std::size_t lane = 0; lane < hn::MaxLanes(d); ++lane)
      lanes[lane] = static_cast<Real>(from[lane]);
    return hn::Load(d, lanes);
  } else if constexpr (sizeof(T) == 4 && sizeof(Real) == 8) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  } else if constexpr (sizeof(T) == 4) {
    return hn::ConvertTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  } else if constexpr (sizeof(Real) == 8) {
    return hn::PromoteTo(
        d, hn::PromoteTo(hn::Rebind<std::int32_t, D>(), hn::LoadU(hn::Rebind<T, D>(), from)));
  } else {
    return hn::ConvertTo(
        d, hn::PromoteTo(hn::Rebind<std::int32_t, D>(), hn::LoadU(hn::Rebind<T, D>(), from)));
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
