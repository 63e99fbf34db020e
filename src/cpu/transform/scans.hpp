// The passes over a tile before and after its transform, in the chosen SIMD target.
#pragma once

#include <cstdint>
#include <functional>

#include "core/portable/trust.hpp"
#include "cpu/match/variances.hpp"
#include "cpu/transform/marks.hpp"
#include "cpu/transform/plane.hpp"

namespace tilewise::cpu {

using portable::Totals;

// Looks for support among some terms of the sums in doubt.
template <class Real>
struct Probe {
  Plane<const Real> pixels;
  Rect inside;  // The pixels that are not zero padding.
  Plane<const Real> weights;
  std::int64_t most_terms;
  Real threshold;
};

template <class Real>
struct Scans {
  Real (*largest)(const Real* values, std::int64_t count);    // In size.
  Real (*least_lit)(const Real* values, std::int64_t count);  // In size, but not 0.

  // Marks the values whose size is not within [least, most].
  void (*mark)(const Plane<const Real>& values, Real least, Real most,
               const Plane<Marks::Word>& marks);

  // Sums the dimness in each cell, whose columns are whole vectors.
  void (*dimness)(const Plane<const Real>& pixels, Real level, Size cell, const Plane<float>& sums);

  // Σ |weight · pixel|, or some of that if it is `enough`.
  Real (*support)(const Plane<const Real>& pixels, const Plane<const Real>& weights, Real enough);

  // Clears the marks of the `outputs` that have support. It gives up where many have none.
  void (*probe)(const Probe<Real>& probe, const Rect& outputs, const Plane<Marks::Word>& doubts);
};

// What turns sums of products into scores.
template <class Real>
struct Scoring {
  Windows<Real> windows;
  portable::MaskMeasures pattern;
  portable::Promise promise;
  portable::Verdict verdict;
  double terms;
  bool skips_flat;
};

// Between `Out`, the type of the pixels and the result, and the type of a transform.
template <class Out, class Real>
struct Conversions {
  void (*prepare)(const Out* pixels, std::int64_t count, Real pivot, const portable::Split& split,
                  Real* line);

  // Writes a mask's weights as they are transformed, times `scale`.
  void (*weigh)(const Plane<const Out>& values, const portable::MaskMeasures& mask,
                const portable::Split& split, double scale, const Plane<Real>& line);

  // Of values less `pivot`, summed in `Real`.
  Totals (*total)(const Out* values, std::int64_t count, Real pivot);

  void (*add_split)(const portable::Split& split, const Real* sums, std::int64_t count,
                    Real* totals);

  // Gives the least size of a sum. Those no larger than `zero` become 0.
  Real (*deliver)(const Plane<const Real>& sums, bool is_whole, Real zero, const Plane<Out>& out);

  // Of a part of the outputs. Leaves 0 in `sums` unless a score is in doubt, and gives whether one
  // is.
  bool (*score)(const Scoring<Real>& scoring, const Rect& part, const Plane<Real>& sums,
                const Plane<Out>& out);
};

template <class Real>
const Scans<Real>& scans();

template <class Out, class Real>
const Conversions<Out, Real>& conversions();

// Some of those for a whole buffer, whose parts threads may share.

template <class Out, class Real>
Totals total_of(const Out* values, std::int64_t count, Real pivot) {
  const auto total = conversions<Out, Real>().total;
  return join_parts(
      {1, count}, [&](const Rect& part) { return total(values + part.left, part.cols, pivot); },
      std::plus());
}

template <class Real>
Real largest_of(const Real* values, std::int64_t count) {
  const auto largest = scans<Real>().largest;
  return join_parts(
      {1, count}, [&](const Rect& part) { return largest(values + part.left, part.cols); },
      larger<Real, Real>);
}

template <class Real>
void mark_beyond(const Plane<const Real>& values, double least, double most, Marks& marks) {
  marks.reset(values.size());
  for_each_part(values.size(), [&](const Rect& part, std::int64_t) {
    scans<Real>().mark(values.part(part), static_cast<Real>(least), static_cast<Real>(most),
                       marks.words(part));
  });
}

}  // namespace tilewise::cpu
