#include "cpu/adjoint/split.hpp"

#include <algorithm>

#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/adjoint/split.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void split_positions(const Splitting& axis, const double* positions, int count,
                     std::int32_t* firsts, double* fractions) {
  const hn::CappedTag<double, 8> d;
  const hn::Rebind<std::int32_t, decltype(d)> ints;
  const auto origin = hn::Set(d, axis.origin);
  const auto nudge = hn::Set(d, axis.nudge);
  const int taps_before = std::max(axis.taps / 2 - 1, 0);
  const auto before = hn::Set(d, taps_before);
  const auto last = hn::Set(d, axis.size - axis.taps);
  const auto rounds_up = hn::Set(d, axis.taps == 1 ? 0.5 : 2);
  const auto one = hn::Set(d, 1);
  for (int k = 0; k < count; k += static_cast<int>(hn::Lanes(d))) {
    const auto position = hn::LoadU(d, positions + k) - origin;
    const auto whole = hn::Floor(position);
    const auto fraction = position - whole;
    const auto first = whole - before + hn::IfThenElseZero(fraction >= rounds_up, one);
    const auto is_inside = hn::And(first >= hn::Zero(d), first <= last);
    hn::StoreU(hn::DemoteTo(ints, hn::IfThenElse(is_inside, first, hn::Neg(one))), ints,
               firsts + k);
    hn::StoreU(hn::IfThenElseZero(fraction > nudge + nudge, fraction - nudge), d, fractions + k);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(split_positions);

void split(const Splitting& axis, const double* positions, int count, std::int32_t* firsts,
           double* fractions) {
  TILEWISE_DISPATCH(split_positions)(axis, positions, count, firsts, fractions);
}

}  // namespace tilewise::cpu
#endif
