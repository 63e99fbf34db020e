// A tile's pixels, and what they tell of the support of its outputs.
#pragma once

#include <cstdint>

#include "core/transform.hpp"
#include "cpu/transform/marks.hpp"
#include "cpu/transform/plan.hpp"
#include "cpu/transform/scans.hpp"

namespace tilewise::cpu {

template <class Real>
class TilePixels {
 public:
  TilePixels(const TransformProblem& problem, const TransformPlan& plan);

  // Pixels that are not finite give way to 0, or for the scores to a finite one.
  void load(std::int64_t item, const Rect& outputs);

  // Zeros follow it to the end of a line.
  [[nodiscard]] Plane<const Real> plane() const { return {values_.data(), size_.rows, size_.cols}; }
  [[nodiscard]] std::int64_t area() const { return size_.rows * size_.cols; }
  [[nodiscard]] const Rect& outputs() const { return outputs_; }

  // What the pixels go into a transform less of, and their totals then.
  [[nodiscard]] Real pivot() const { return pivot_; }
  [[nodiscard]] const Totals& totals() const { return totals_; }

  // The outputs whose windows held a pixel that was not finite, if any did.
  [[nodiscard]] const Marks* spoilt() const { return is_spoilt_ ? &spoilt_ : nullptr; }

  // The tile as a problem of one item, under the mask at that offset.
  [[nodiscard]] TransformProblem alone(std::int64_t mask_offset) const;

  // Its outputs in the problem's core, and the capped weights that meet pixels in all of them.
  [[nodiscard]] Rect core() const;
  [[nodiscard]] double capped(const portable::MaskMeasures& mask) const;

  [[nodiscard]] double most_dimness(double level) const;  // No window has more.
  [[nodiscard]] Real least_lit() const;

  // Clears the doubts for which a few terms are support enough.
  void probe(const Real* weights, double threshold, Marks& doubts) const;

  // Clears the doubts of sums that have few terms, and computes them unless they have support.
  void settle_short_sums(const Real* weights, double threshold, Marks& doubts,
                         const Plane<Real>& out) const;

  // These stop once they have `enough`. Σ |terms| of one output, or infinity if it is mostly
  // padding:
  [[nodiscard]] double support_at(Size output, const Real* weights, double enough) const;

  // and Σ (pixel - mean)² of its window, where `mean` may be null for the window's own.
  [[nodiscard]] double spread_at(Size output, const double* mean, double enough) const;

 private:
  [[nodiscard]] Size window() const { return {problem_.masks.rows, problem_.masks.cols}; }
  [[nodiscard]] Rect weights_met(Size output) const;
  void set_aside_spoilt();

  const TransformProblem& problem_;
  Size size_;
  std::int64_t length_;
  Line<Real> values_;
  std::int64_t offset_ = 0;
  Rect outputs_;
  Rect inside_;  // The pixels that are not zero padding.
  Real pivot_ = 0;
  Totals totals_;
  bool is_spoilt_ = false;
  Marks spoilt_;
};

}  // namespace tilewise::cpu
