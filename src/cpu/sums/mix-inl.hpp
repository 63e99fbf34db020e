// Weighted sums of a few terms that lie together, as the colours of a pixel do. Included once for
// each target.
#if defined(TILEWISE_CPU_MIX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_MIX_INL
#undef TILEWISE_CPU_MIX_INL
#else
#define TILEWISE_CPU_MIX_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "cpu/runtime/prefetch.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/lanes-inl.hpp"
#include "cpu/simd/load.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// Up to four terms are sorted into vectors as they are loaded.
template <int Colours, class Real>
void mix_colours(const Real* pixels, std::int64_t cols, const Real* weights, Real* sums) {
  const hn::ScalableTag<Real> d;
  for (std::int64_t next = 0; next < cols; next += full_lanes<Real>) {
    const std::int64_t x = std::min(next, cols - full_lanes<Real>);
    const Real* const from = pixels + x * Colours;
    hn::Vec<decltype(d)> terms[Colours];
    if constexpr (Colours == 2) {
      hn::LoadInterleaved2(d, from, terms[0], terms[1]);
    } else if constexpr (Colours == 3) {
      hn::LoadInterleaved3(d, from, terms[0], terms[1], terms[2]);
    } else {
      hn::LoadInterleaved4(d, from, terms[0], terms[1], terms[2], terms[3]);
    }
    auto sum = hn::Mul(hn::Set(d, weights[0]), terms[0]);
    for (int i = 1; i < Colours; ++i) sum = hn::MulAdd(hn::Set(d, weights[i]), terms[i], sum);
    hn::StoreU(sum, d, sums + x);
  }
}

// With more, each lane takes a run of pixels.
template <class Real>
void mix_in_lanes(Operand row, std::int64_t offset, std::int64_t terms, const Real* weights,
                  Real* sums) {
  const hn::ScalableTag<Real> d;
  constexpr std::int64_t lanes = full_lanes<Real>;
  constexpr std::int64_t run_terms = 192;  // A group then stays in the first-level cache.
  const std::int64_t cols = row.cols / terms;
  const std::int64_t run = std::min(round_up(run_terms / terms, 4), cols / lanes);
  const Scratch<Real> vectors(run * terms * lanes);
  row.cols = run * terms;
  for (std::int64_t x = 0; x < cols; x += run * lanes) {
    LaneOffsets<Real> from;
    LaneOffsets<Real> to;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      to[lane] = std::min(x + lane * run, cols - run);
      from[lane] = offset + to[lane] * terms;
    }
    interleave<Real>(row, from, {vectors.data(), 1, row.cols});
    Prefetcher next = next_group_of<Real>(row, from, run);
    for (std::int64_t i = 0; i < run; ++i) {
      next.step();
      auto sum = hn::Mul(hn::Set(d, weights[0]), hn::Load(d, &vectors[i * terms * lanes]));
      for (std::int64_t k = 1; k < terms; ++k) {
        sum =
            hn::MulAdd(hn::Set(d, weights[k]), hn::Load(d, &vectors[(i * terms + k) * lanes]), sum);
      }
      hn::Store(sum, d, &vectors[i * lanes]);
    }
    deinterleave(vectors.data(), run, sums, to);
  }
}

// Sums `cols` pixels, at least a vector of them, from `offset` on.
template <class Real>
void mix_row(const Operand& stack, std::int64_t offset, std::int64_t cols, const Real* weights,
             Real* sums) {
  const std::int64_t terms = stack.planes;
  const Operand row{.data = stack.data, .dtype = stack.dtype, .cols = cols * terms};
  if (terms > 4) return mix_in_lanes(row, offset, terms, weights, sums);
  const auto mix = terms == 2   ? mix_colours<2, Real>
                   : terms == 3 ? mix_colours<3, Real>
                                : mix_colours<4, Real>;
  if (has_rows_of<Real>(row))
    return mix(static_cast<const Real*>(row.data) + offset, cols, weights, sums);
  const Scratch<Real> converted(row.cols);
  load_rect(row, offset, {.cols = row.cols}, {}, converted.data(), 0);
  mix(converted.data(), cols, weights, sums);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
