// The parts of a transposition. Each row gives or takes 16 bytes at a time, which are placed in the
// vectors by loads and stores; only the square of four floats or two doubles within each 16 bytes
// is transposed by shuffles. Included once for each target.
#if defined(TILEWISE_CPU_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_TRANSPOSE_INL
#undef TILEWISE_CPU_TRANSPOSE_INL
#else
#define TILEWISE_CPU_TRANSPOSE_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "cpu/simd/row_ends-inl.hpp"
#include "cpu/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

template <class Real>
constexpr int block_lanes = std::min<int>(full_lanes<Real>, 16 / sizeof(Real));

// Block b of the vector comes from offsets[b * block_lanes].
template <class D, class T>
HWY_INLINE hn::Vec<D> load_blocks(D d, const T* from, const std::int64_t* offsets) {
#if HWY_MAX_BYTES > 16
  if constexpr (hn::MaxLanes(D()) > block_lanes<hn::TFromD<D>>) {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from, offsets + hn::MaxLanes(half)),
                       load_blocks(half, from, offsets));
  }
#endif
  return load_widened(d, from + *offsets);
}

template <class D, class Real>
HWY_INLINE void store_blocks(hn::Vec<D> vector, D d, Real* to, const std::int64_t* offsets) {
#if HWY_MAX_BYTES > 16
  if constexpr (hn::MaxLanes(D()) > block_lanes<Real>) {
    const hn::Half<D> half;
    store_blocks(hn::LowerHalf(half, vector), half, to, offsets);
    store_blocks(hn::UpperHalf(half, vector), half, to, offsets + hn::MaxLanes(half));
    return;
  }
#endif
  hn::StoreU(vector, d, to + *offsets);
}

template <class D, int Side>
HWY_INLINE void transpose_blocks([[maybe_unused]] D d, [[maybe_unused]] hn::Vec<D> (&v)[Side]) {
#if HWY_TARGET != HWY_SCALAR
  // Each round weaves the first half of the vectors with the second.
  for (int round = 1; round < Side; round *= 2) {
    hn::Vec<D> woven[Side];
    for (int i = 0; i < Side / 2; ++i) {
      woven[2 * i] = hn::InterleaveLower(d, v[i], v[i + Side / 2]);
      woven[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + Side / 2]);
    }
    for (int i = 0; i < Side; ++i) v[i] = woven[i];
  }
#endif
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
