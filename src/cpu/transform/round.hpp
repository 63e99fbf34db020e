// What the tiles of one round of transforms share. `Out` is the result's type, and `Real` that of
// the transforms.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "core/transform.hpp"
#include "cpu/fourier/fourier.hpp"
#include "cpu/transform/plan.hpp"

namespace tilewise::cpu {

// The second round of a float64 result is split; the others have one transform.
template <class Real>
struct Round {
  Round(const TransformProblem& whole, const TransformPlan& cut, bool is_second);

  const TransformProblem& problem;
  const TransformPlan& plan;
  std::shared_ptr<const Fourier<Real>> fourier;
  portable::Promise promise;
  std::span<const int> splits;
  bool is_first;
  bool is_last;
};

template <class Out, class Real>
struct Mask {
  Out* weights = nullptr;   // Room for them, dense.
  Real* spectra = nullptr;  // Room for a line for each of the round's splits.
  std::int64_t offset = 0;
  bool is_finite = true;
  portable::MaskMeasures measures;
  std::array<double, 3> gains{};

  void prepare(const Round<Real>& round, std::int64_t item);
};

}  // namespace tilewise::cpu
