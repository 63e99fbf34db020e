// Walking a run of values, whose last vector may reach into the slack. Included once for each
// target.
#if defined(TILEWISE_CPU_SCANS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_SCANS_INL
#undef TILEWISE_CPU_SCANS_INL
#else
#define TILEWISE_CPU_SCANS_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "cpu/simd/slide-inl.hpp"
#include "cpu/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// The first `count` lanes from `from`, and `other` in the rest.
template <class T, class V>
HWY_INLINE V load_or(const T* from, std::int64_t count, V other) {
  using Real = hn::TFromV<V>;
  const hn::ScalableTag<Real> d;
  const auto values = load_widened(d, from);
  if (HWY_LIKELY(count >= full_lanes<Real>)) return values;
  return hn::IfThenElse(hn::FirstN(d, static_cast<std::size_t>(count)), values, other);
}

// Calls `body(chain, vector)` for a run of values. Chains take turns, to hide an addition's
// latency.
constexpr int chains = 4;

template <class T, class Real, class Body>
HWY_INLINE void for_each_vector(const T* values, std::int64_t count, Real neutral,
                                const Body& body) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  std::int64_t i = 0;
  for (; i + chains * lanes <= count; i += chains * lanes) {
#pragma GCC unroll 4
    for (int chain = 0; chain < chains; ++chain)
      body(chain, load_widened(d, values + i + chain * lanes));
  }
  for (; i < count; i += lanes) body(0, load_or(values + i, count - i, hn::Set(d, neutral)));
}

template <class Real>
Real largest(const Real* values, std::int64_t count) {
  const hn::ScalableTag<Real> d;
  Vector<Real> most[chains];
  for (auto& chain : most) chain = hn::Zero(d);
  for_each_vector(values, count, Real{0}, [&](int chain, auto value) HWY_ATTR {
    most[chain] = hn::Max(most[chain], hn::Abs(value));
  });
  return hn::GetLane(
      hn::MaxOfLanes(d, hn::Max(hn::Max(most[0], most[1]), hn::Max(most[2], most[3]))));
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
