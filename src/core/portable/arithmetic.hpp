// The files of this folder are compiled into the library and also embedded for NVRTC, so they
// include only each other and the public enumerations.
#pragma once

#ifndef __CUDA_ARCH__
#include <algorithm>
#include <cmath>
#endif

namespace tilewise {

using Long = long long;  // NOLINT(google-runtime-int): kernels have no <cstdint>.

template <class A, class B>
constexpr auto smaller(A a, B b) {
  return b < a ? b : a;
}

template <class A, class B>
constexpr auto larger(A a, B b) {
  return a < b ? b : a;
}

template <class A, class B>
constexpr auto divide_up(A value, B divisor) {
  return (value + divisor - 1) / divisor;
}

template <class A, class B>
constexpr auto round_up(A value, B multiple) {
  return divide_up(value, multiple) * multiple;
}

// The length of as few and as equal parts as have at most `most`. Parts of nearly equal size tend
// to share a plan, and so a compiled kernel.
template <class Length>
constexpr Length part_length(Long total, Length most) {
  return static_cast<Length>(divide_up(total, divide_up(total, most)));
}

namespace portable {

#ifndef __CUDA_ARCH__
using std::exp, std::fabs, std::floor, std::fma, std::ilogb, std::isfinite, std::isnan, std::log,
    std::max, std::min, std::nan, std::rint, std::scalbn, std::sqrt;
#endif

template <class Real>
struct Xy {
  Real x;
  Real y;

  Xy operator+(const Xy& other) const { return {x + other.x, y + other.y}; }
  Xy operator-(const Xy& other) const { return {x - other.x, y - other.y}; }
  Xy operator*(const Real& factor) const { return {x * factor, y * factor}; }
  [[nodiscard]] Real squared() const { return x * x + y * y; }
};

}  // namespace portable
}  // namespace tilewise
