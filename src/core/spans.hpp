// A range of an extended axis, of any length, as the image's own pixels and how often each counts.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/portable/boundary.hpp"

namespace tilewise {

// Pixels that count `times` over. The fill is the pixel -1.
struct Span {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t times = 0;
};

// The spans do not overlap, and none is empty.
class Spans {
 public:
  Spans(std::int64_t first, std::int64_t count, std::int64_t size, Boundary boundary) {
    const std::int64_t end = first + count;
    // The count changes only at the image's ends and at the range's.
    const std::int64_t from = std::max<std::int64_t>(extended_index(first, size, boundary), 0);
    const std::int64_t to = std::max<std::int64_t>(extended_index(end, size, boundary), 0);
    std::array<std::int64_t, 9> cuts{-1, 0, 1, from, from + 1, to, to + 1, size - 1, size};
    std::ranges::sort(cuts);
    for (std::size_t i = 1; i < cuts.size(); ++i) {
      const std::int64_t pixel = cuts[i - 1];
      append({pixel, cuts[i] - pixel, times_within(pixel, first, end, size, boundary)});
    }
  }

  [[nodiscard]] const Span* begin() const { return spans_.data(); }
  [[nodiscard]] const Span* end() const { return spans_.data() + count_; }

 private:
  void append(const Span& span) {
    if (span.count == 0 || span.times == 0) return;
    Span& last = spans_[std::max(count_ - 1, 0)];
    const bool continues = last.first >= 0 && last.first + last.count == span.first;
    if (continues && last.times == span.times) {
      last.count += span.count;
    } else {
      spans_[count_++] = span;
    }
  }

  static std::int64_t times_within(std::int64_t pixel, std::int64_t first, std::int64_t end,
                                   std::int64_t size, Boundary boundary) {
    const std::int64_t period = period_of(size, boundary);
    if (period == 0) {
      const std::int64_t before = std::clamp<std::int64_t>(-first, 0, end - first);
      const std::int64_t after = std::clamp<std::int64_t>(end - size, 0, end - first);
      const std::int64_t own = pixel >= std::max<std::int64_t>(first, 0) && pixel < end ? 1 : 0;
      return own + (pixel == extended_index<std::int64_t>(-1, size, boundary) ? before : 0) +
             (pixel == extended_index(size, size, boundary) ? after : 0);
    }
    if (pixel < 0) return 0;
    const auto times_at = [&](std::int64_t phase) {
      const std::int64_t next = first + ((phase - first) % period + period) % period;
      return next < end ? divide_up(end - next, period) : 0;
    };
    const std::int64_t reflection = (period - pixel - (boundary == Boundary::reflect)) % period;
    const bool comes_twice = boundary != Boundary::wrap && reflection != pixel;
    return times_at(pixel) + (comes_twice ? times_at(reflection) : 0);
  }

  std::array<Span, 8> spans_{};
  int count_ = 0;
};

}  // namespace tilewise
