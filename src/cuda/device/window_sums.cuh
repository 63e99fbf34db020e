// Sliding sums that never subtract, so that a NaN or a huge value stays in its own windows.
#pragma once

#include "cuda/device/elements.cuh"

namespace tilewise::device {

// Adding -0.0 changes no number, so unlike 0.0 the compiler may drop it.
template <class Sum>
TILEWISE_DEVICE Sum nothing() {
  return is_real<Sum> ? static_cast<Sum>(-0.0) : Sum{};
}

// Through Long, a negative fill wraps into an unsigned sum.
template <class Sum>
TILEWISE_DEVICE Sum fill_as(double fill) {
  return is_real<Sum> ? static_cast<Sum>(fill) : static_cast<Sum>(static_cast<Long>(fill));
}

template <class Result, class Sum>
TILEWISE_DEVICE Result result_of(Sum sum) {
  return static_cast<Result>(static_cast<Either<is_same<Sum, unsigned>, int, Sum>>(sum));
}

template <auto shape, class Sum>
TILEWISE_DEVICE TypeOf<shape.result> finish_window(Sum sum) {
  if constexpr (shape.mean != 0) sum /= shape.window_rows * shape.window_cols;
  return result_of<TypeOf<shape.result>>(sum);
}

// sums[x] = term(x) + ... + term(x + window - 1), at about three additions a term (van Herk, 1992).
// Up to `window` neighbouring sums share a core; each adds to it a suffix of the terms before the
// core and a prefix of those after it.
template <int window, int first = 0, class Sum, int count, class Term>
TILEWISE_DEVICE void sum_windows(Sum (&sums)[count], const Term& term) {
  constexpr int last = smaller(first + window, count) - 1;
  Sum chains[2] = {nothing<Sum>(), nothing<Sum>()};
  TILEWISE_UNROLL
  for (int i = last; i < first + window; ++i) chains[i % 2] += term(i);
  sums[last] = chains[0] + chains[1];
  TILEWISE_UNROLL
  for (int x = last - 1; x >= first; --x) sums[x] = sums[x + 1] + term(x);
  Sum prefix = nothing<Sum>();
  TILEWISE_UNROLL
  for (int x = first + 1; x <= last; ++x) {
    prefix += term(x + window - 1);
    sums[x] += prefix;
  }
  if constexpr (last + 1 < count) sum_windows<window, last + 1>(sums, term);
}

}  // namespace tilewise::device
