#include "cpu/motion/known.hpp"

#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/motion/known.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/row_ends-inl.hpp"
#include "cpu/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// Pixels go one at a time up to the first that is known, which is the pivot, and at the rows' ends.
template <class T>
portable::KnownPixels sum_known_as(const Plane<const T>& window, const Plane<const T>& pattern) {
  const hn::ScalableTag<double> d;
  constexpr std::int64_t lanes = full_lanes<double>;
  portable::KnownPixels known;
  double* const totals[] = {&known.count,     &known.sums.x,   &known.sums.y,   &known.squares.x,
                            &known.squares.y, &known.products, &known.distances};
  hn::Vec<decltype(d)> sums[std::size(totals)];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (std::int64_t y = 0; y < window.rows; ++y) {
    const T* const own = window.row(y);
    const T* const other = pattern.row(y);
    std::int64_t x = 0;
    for (; x + lanes <= window.cols; x += lanes) {
      const auto a = load_widened(d, own + x);
      const auto b = load_widened(d, other + x);
      const auto is_known = hn::Eq(hn::Sub(a, a), hn::Sub(b, b));
      if (known.count == 0) {
        if (hn::AllFalse(d, is_known)) continue;
        for (std::int64_t i = x; i < x + lanes; ++i) known.add({own[i], other[i]});
        continue;
      }
      const auto p = hn::IfThenElseZero(is_known, hn::Sub(a, hn::Set(d, known.first.x)));
      const auto q = hn::IfThenElseZero(is_known, hn::Sub(b, hn::Set(d, known.first.y)));
      sums[0] = hn::Add(sums[0], hn::IfThenElseZero(is_known, hn::Set(d, 1)));
      sums[1] = hn::Add(sums[1], p);
      sums[2] = hn::Add(sums[2], q);
      sums[3] = hn::MulAdd(p, p, sums[3]);
      sums[4] = hn::MulAdd(q, q, sums[4]);
      sums[5] = hn::MulAdd(p, q, sums[5]);
      sums[6] = hn::Add(sums[6], hn::IfThenElseZero(is_known, hn::Abs(hn::Sub(a, b))));
    }
    for (; x < window.cols; ++x) known.add({own[x], other[x]});
  }
  for (std::size_t k = 0; k < std::size(totals); ++k)
    *totals[k] += hn::GetLane(hn::SumOfLanes(d, sums[k]));
  return known;
}

}  // namespace

portable::KnownPixels sum_known_floats(const Plane<const float>& window,
                                       const Plane<const float>& pattern) {
  return sum_known_as(window, pattern);
}

portable::KnownPixels sum_known_doubles(const Plane<const double>& window,
                                        const Plane<const double>& pattern) {
  return sum_known_as(window, pattern);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(sum_known_floats);
HWY_EXPORT(sum_known_doubles);

portable::KnownPixels sum_known(const Plane<const float>& window,
                                const Plane<const float>& pattern) {
  return TILEWISE_DISPATCH(sum_known_floats)(window, pattern);
}

portable::KnownPixels sum_known(const Plane<const double>& window,
                                const Plane<const double>& pattern) {
  return TILEWISE_DISPATCH(sum_known_doubles)(window, pattern);
}

}  // namespace tilewise::cpu
#endif
