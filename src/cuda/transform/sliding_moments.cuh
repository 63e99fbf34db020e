// The mean and variance of every window of a line, at a cost that does not grow with the window.
// Done down the columns and then along the rows of those results, it gives them for 2-D windows.
#pragma once

#include "core/portable/arithmetic.hpp"
#include "core/portable/scores.hpp"

namespace tilewise::device {

using portable::CarefulSum;
using portable::square_of;

// Of a set of pixels. The mean has twice the digits of a pixel, since it is subtracted from others.
template <class Real>
struct SummaryOf {
  Real mean;
  Real mean_rest = -Real{0};  // Unlike 0, the compiler may leave this out of a sum.
  Real deviation = 0;  // The root of the variance: 0 if all are equal, NaN if one is not finite.
};

// Sums of the elements less a pivot slide by adding and subtracting, in float64. Once the variance
// is small against the largest sum of squares so far, as when a bright pixel has left, they start
// again from the window's own mean. So no residue stays, and a flat window gives exactly 0.
template <class Real, class Read>
class SlidingMoments {
 public:
  // `read(i)` gives the summary of element i. The first window starts at element `start`.
  SlidingMoments(const Read& read, int start, int window)
      : read_(read), window_(window), share_(1.0 / window), start_(start), restart_at_(start) {}

  // Moves on to the next window. `entering` and `leaving` are its last element and the one before
  // its first, which the caller can fetch early.
  SummaryOf<Real> next(const SummaryOf<Real>& entering, const SummaryOf<Real>& leaving) {
    const int start = start_++;
    if (!is_finite(entering)) restart_at_ = start + window_;
    if (start > restart_at_) {
      add(entering, 1);
      largest_ = squares_.total() > largest_ ? squares_.total() : largest_;
      add(leaving, -1);
    }
    if (start == restart_at_ || (start > restart_at_ && !(spread() * most_loss >= largest_))) {
      restart(start);
    }
    if (start < restart_at_) return {0, 0, static_cast<Real>(nan(""))};
    const double offset = sum_.total() * share_;
    const auto mean = static_cast<Real>(pivot_ + offset);
    return {mean, static_cast<Real>(pivot_ - mean + offset), root_of(spread() * share_)};
  }

 private:
  static constexpr bool is_wide = sizeof(Real) == 8;
  static constexpr double most_loss = is_wide ? 8 : 0x1p16;

  // Float64 has digits to spare for narrower pixels.
  struct Sum {
    CarefulSum sum;

    void add(double term) {
      if constexpr (is_wide) return sum.add(term);
      sum.rounded += term;
    }
    [[nodiscard]] double total() const { return is_wide ? sum.total() : sum.rounded; }
  };

  static bool is_finite(const SummaryOf<Real>& element) {
    return element.mean * 0 + element.deviation * 0 == 0;
  }

  static Real root_of(double variance) {
    const auto narrowed = static_cast<Real>(variance);
    if (narrowed > 0x1p-100F && narrowed < 0x1p100F) return sqrt(narrowed);
    return variance <= 0 ? 0 : static_cast<Real>(sqrt(variance));
  }

  [[nodiscard]] double spread() const {
    return squares_.total() - sum_.total() * share_ * sum_.total();
  }

  void add(const SummaryOf<Real>& element, double sign) {
    const double offset = element.mean - pivot_ + element.mean_rest;
    const double deviation = element.deviation;
    sum_.add(sign * offset);
    squares_.add(sign * (is_wide ? square_of(offset) + square_of(deviation)
                                 : offset * offset + deviation * deviation));
  }

  void restart(int start) {
    restart_at_ = start;
    // The first element mostly serves as the pivot, and else shows the way to a better one.
    pivot_ = read_(start).mean;
    for (int attempt = 0; attempt < 2; ++attempt) {
      if (attempt > 0) pivot_ += sum_.total() * share_;
      sum_ = squares_ = {};
      constexpr int at_once = 8;  // Their loads overlap.
      int i = start;
      for (; i + at_once <= start + window_; i += at_once) {
        SummaryOf<Real> elements[at_once];
        for (int k = 0; k < at_once; ++k) elements[k] = read_(i + k);
        for (const SummaryOf<Real>& element : elements) add(element, 1);
      }
      for (; i < start + window_; ++i) add(read_(i), 1);
      while (!isfinite(squares_.total()) && i > start && restart_at_ == start) {
        if (!is_finite(read_(--i))) restart_at_ = i + 1;
      }
      largest_ = squares_.total();
      if (!(spread() * sqrt(most_loss) < largest_)) return;
    }
  }

  const Read& read_;
  int window_;
  double share_;
  int start_;
  int restart_at_;  // The windows before it hold an element that is not finite.
  double pivot_ = 0;
  double largest_ = 0;
  Sum sum_;
  Sum squares_;
};

}  // namespace tilewise::device
