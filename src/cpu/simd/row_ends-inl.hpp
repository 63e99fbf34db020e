// Fitting vectors to rows of any length. Included once for each target.
#if defined(TILEWISE_CPU_ROW_ENDS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_ROW_ENDS_INL
#undef TILEWISE_CPU_ROW_ENDS_INL
#else
#define TILEWISE_CPU_ROW_ENDS_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
constexpr auto lanes_of = static_cast<std::int64_t>(hn::MaxLanes(D()));

template <class T>
constexpr std::int64_t full_lanes = lanes_of<hn::ScalableTag<T>>;

// Calls `visitor` with the tag of a vector that is no longer than `cols`: a full one, or one of
// four lanes, or of one. A row's last vector can then overlap the one before it.
template <class T, class Visitor>
HWY_INLINE void with_fitting_tag(std::int64_t cols, const Visitor& visitor) {
  if (cols >= full_lanes<T>) {
    visitor(hn::ScalableTag<T>());
  } else if (cols >= 4) {
    visitor(hn::CappedTag<T, 4>());
  } else {
    visitor(hn::CappedTag<T, 1>());
  }
}

// Stores the first `count` lanes, at least one and at most all, and touches nothing beyond them.
template <class D>
HWY_INLINE void store_at_most(hn::Vec<D> values, D d, hn::TFromD<D>* to, std::int64_t count) {
  if (HWY_LIKELY(count >= lanes_of<D>)) {
    hn::StoreU(values, d, to);
    return;
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(values, hn::FirstN(d, static_cast<std::size_t>(count)), d, to);
#elif HWY_TARGET != HWY_SCALAR
  // Elsewhere BlendedStore is slow, or writes back elements that belong to another thread.
  if constexpr (constexpr std::int64_t half = lanes_of<D> / 2; half > 0) {
    const hn::Half<D> dh;
    store_at_most(hn::LowerHalf(dh, values), dh, to, count);
    if (count > half) store_at_most(hn::UpperHalf(dh, values), dh, to + half, count - half);
  }
#endif
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
