#include "ops/call/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <span>

#include "ops/call/layout.hpp"

namespace tilewise::ops {
namespace {

// An axis as a set of distances: 0, stride, ..., steps * stride.
struct Term {
  std::int64_t stride = 0;
  std::int64_t steps = 0;
};

// The axes of one or two views, longest stride first.
class Terms {
 public:
  void add(Term term) {
    if (term.steps == 0) return;
    std::size_t at = count_++;
    for (; at > 0 && terms_[at - 1].stride < term.stride; --at) terms_[at] = terms_[at - 1];
    terms_[at] = term;
  }

  void add_axes(const ConstView& view) {
    for (int axis = 0; axis < view.shape.size(); ++axis) {
      add({std::abs(view.strides[axis]) * size_of(view.dtype), view.shape[axis] - 1});
    }
  }

  [[nodiscard]] std::span<const Term> all() const { return {terms_.data(), count_}; }

 private:
  std::array<Term, 2 * Dims::capacity + 1> terms_{};
  std::size_t count_ = 0;
};

std::int64_t reach(std::span<const Term> terms) {
  std::int64_t distance = 0;
  for (const Term& term : terms) distance += term.stride * term.steps;
  return distance;
}

// Whether one distance from each term can add up to `target`. The problem is hard in general, so
// the search gives up, with true, when `budget` is spent.
bool can_reach(std::span<const Term> terms, std::int64_t target, int& budget) {
  if (terms.empty() || terms.front().stride == 0) return target == 0;
  Term first = terms.front();
  for (terms = terms.subspan(1); !terms.empty() && terms.front().stride == first.stride;
       terms = terms.subspan(1)) {
    first.steps += terms.front().steps;
  }
  std::int64_t divisor = first.stride;
  for (const Term& term : terms) divisor = std::gcd(divisor, term.stride);
  if (target % divisor != 0) return false;

  const std::int64_t rest = reach(terms);
  for (std::int64_t steps = std::min(first.steps, target / first.stride);
       steps >= 0 && target - steps * first.stride <= rest; --steps) {
    if (--budget < 0 || can_reach(terms, target - steps * first.stride, budget)) return true;
  }
  return false;
}

}  // namespace

Extremes extremes(const ConstView& view) {
  const auto first = reinterpret_cast<std::intptr_t>(view.data);
  Extremes bytes{first, first + size_of(view.dtype) - 1};
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    const std::int64_t distance = (view.shape[axis] - 1) * view.strides[axis] * size_of(view.dtype);
    (distance < 0 ? bytes.low : bytes.high) += distance;
  }
  return bytes;
}

bool overlap(const ConstView& a, const ConstView& b) {
  if (a.device != b.device || a.shape.product() == 0 || b.shape.product() == 0) return false;
  const Extremes in_a = extremes(a);
  const Extremes in_b = extremes(b);
  if (in_a.high < in_b.low || in_b.high < in_a.low) return false;

  // The views may still interleave, as two halves of an image do. They share a byte if steps up
  // from a's lowest and down from b's highest can meet.
  Terms terms;
  terms.add_axes(a);
  terms.add_axes(b);
  terms.add({1, size_of(a.dtype) + size_of(b.dtype) - 2});
  int budget = 100'000;
  return can_reach(terms.all(), in_b.high - in_a.low, budget);
}

bool overlaps_itself(const ConstView& view) {
  if (is_dense(view)) return false;
  Terms terms;
  terms.add_axes(view);
  for (auto rest = terms.all(); !rest.empty(); rest = rest.subspan(1)) {
    if (rest.front().stride <= reach(rest.subspan(1))) return true;
  }
  return false;
}

}  // namespace tilewise::ops
