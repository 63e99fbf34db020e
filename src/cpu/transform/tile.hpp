// One tile's way through a transform, and through the checks of core/portable/trust.hpp.
#pragma once

#include <cstdint>
#include <optional>

#include "cpu/transform/pixels.hpp"
#include "cpu/transform/round.hpp"

namespace tilewise::cpu {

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

  // What a few outputs foretell of a first round.
  struct Forecast {
    double error = 0;
    double doubted = 0;        // The share of the tile that would be summed directly after it.
    double doubted_twice = 0;  // The same after a second round.
  };

  [[nodiscard]] Size window() const { return {problem_.masks.rows, problem_.masks.cols}; }
  [[nodiscard]] Windows<Real> windows() const;
  [[nodiscard]] Forecast foresee(const Mask<Out, Real>& mask);

  const Real* line_of(const portable::Split& split);
  double transform(const Mask<Out, Real>& mask, double first_error);

  // These write the result, and leave `doubts_`. They give whether there may be any.
  bool deliver_sums(const Mask<Out, Real>& mask, double error, const Plane<Out>& out);
  bool deliver_scores(const Mask<Out, Real>& mask, double error, const Plane<Out>& out);

  void doubt_all();

  const Round<Real>& round_;
  const TransformProblem& problem_;
  std::int64_t length_;  // Of a line.
  bool keeps_spectrum_;
  TilePixels<Out> pixels_;
  Line<Real> sums_;
  Line<Real> spare_;  // The spectrum that is kept, or one split's sums.
  Scratch<Real> variances_;
  Scratch<double> means_;
  Marks doubts_;
  Marks lit_;

  std::optional<Out> largest_pixel_;
  bool was_transformed_ = false;
  double squares_ = 0;  // Of the last line that was, and the largest part of its spectrum.
  double peak_ = 0;
};

}  // namespace tilewise::cpu
