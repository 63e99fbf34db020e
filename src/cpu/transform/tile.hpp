// One tile's way through a transform, and through the checks of core/portable/trust.hpp. `Out` is
// the result's type, and `Real` that of the transform.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/transform.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/transform/fourier.hpp"
#include "cpu/transform/marks.hpp"
#include "cpu/transform/plan.hpp"
#include "cpu/transform/scans.hpp"

namespace tilewise::cpu {

// What all tiles share. The second round of a float64 result is split; the others have one
// transform.
template <class Real>
struct Round {
  Round(const TransformProblem& whole, const TransformPlan& cut, bool is_second);

  const TransformProblem& problem;
  const TransformPlan& plan;
  std::shared_ptr<const Fourier<Real>> fourier;
  portable::Promise promise;
  std::span<const int> splits;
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

// One thread's buffers, and the tile that they hold.
template <class Out, class Real>
class Tile {
 public:
  // A tile of a bank keeps its spectrum for all masks.
  Tile(const Round<Real>& round, bool is_of_bank);

  void load(std::int64_t item, const Rect& outputs);

  // Writes the tile's part of an item's result. If that needs another round, gives this one's
  // error, which that round takes as `first_error`.
  std::optional<double> solve(const Mask<Out, Real>& mask, Out* result, double first_error);

 private:
  using Measures = portable::TileMeasures<Real>;

  [[nodiscard]] Size window() const { return {problem_.masks.rows, problem_.masks.cols}; }
  [[nodiscard]] Plane<const Out> pixels() const;
  [[nodiscard]] Windows<Real> windows() const;

  void set_aside_spoilt();
  const Real* line_of(const portable::Split& split);
  double transform(const Mask<Out, Real>& mask, double first_error);

  // These write the result, and leave `doubts_`. They give whether there may be any.
  bool deliver_sums(const Mask<Out, Real>& mask, double error, const Plane<Out>& out);
  bool deliver_scores(const Mask<Out, Real>& mask, double error, const Plane<Out>& out);

  [[nodiscard]] double most_dimness(double level) const;
  void probe(const Mask<Out, Real>& mask, double threshold, Marks& doubts) const;
  [[nodiscard]] bool deserves_another_round(const Mask<Out, Real>& mask, double error) const;

  const Round<Real>& round_;
  const TransformProblem& problem_;
  std::int64_t length_;  // Of a line.
  std::int64_t area_;    // Of a tile, which zeros follow in its line.
  bool keeps_spectrum_;
  Scratch<Out> pixels_;
  Scratch<Real> sums_;
  Scratch<Real> spare_;  // The spectrum that is kept, or one split's sums.
  Scratch<Real> variances_;
  Scratch<double> means_;

  std::int64_t offset_ = 0;
  Rect outputs_;
  Rect inside_;  // The pixels that are not zero padding.
  Out pivot_ = 0;
  double squares_ = 0;  // Of the last line that was transformed.
  bool is_spoilt_ = false;
  Marks spoilt_;  // The outputs whose windows hold a pixel that is not finite.
  Marks doubts_;
  Marks lit_;
};

}  // namespace tilewise::cpu
