#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/interrupt.hpp"
#include "core/portable/resize.hpp"
#include "cpu/runtime/scratch.hpp"

namespace tilewise::cpu {

// The pixels and weights of some outputs along one axis, counted from the first of them.
template <class Real>
class ResizeTable {
 public:
  ResizeTable(const portable::ResizeAxis& axis, std::int64_t first, std::int64_t outputs)
      : outputs_(outputs), pitch_(axis.most_taps()), taps_(outputs), weights_(outputs * pitch_) {
    const Scratch<double> exact(pitch_);
    for (std::int64_t i = 0; i < outputs; ++i) {
      if (i % 1024 == 1) stop_if_interrupted();
      const auto output = static_cast<int>(first + i);
      const portable::Taps taps = taps_[i] = axis.taps(output);
      double sum = 0;
      double excess = 0;  // What rounding has added to it.
      for (int tap = 0; tap < taps.count; ++tap) {
        exact[tap] = axis.weight<double>(output, taps.first + tap);
        const double before = std::exchange(sum, sum + (exact[tap] - excess));
        excess = (sum - before) - (exact[tap] - excess);
        has_zeros_ |= exact[tap] == 0;
      }
      for (int tap = 0; tap < pitch_; ++tap) {
        weights_[i * pitch_ + tap] = tap < taps.count ? static_cast<Real>(exact[tap] / sum) : 0;
      }
    }
  }

  [[nodiscard]] std::int64_t pitch() const { return pitch_; }
  [[nodiscard]] bool has_zeros() const { return has_zeros_; }
  [[nodiscard]] const portable::Taps& taps(std::int64_t output) const { return taps_[output]; }
  [[nodiscard]] const Real* weights(std::int64_t output) const {
    return &weights_[output * pitch_];
  }

  // The pixels that `count` outputs from `first` on read.
  [[nodiscard]] portable::Taps span(std::int64_t first, std::int64_t count) const {
    const portable::Taps last = taps_[first + count - 1];
    return {taps_[first].first, last.first + last.count - taps_[first].first};
  }

  // Of the strips that have so many outputs.
  [[nodiscard]] std::int64_t widest_span(std::int64_t count) const {
    int widest = 0;
    for (std::int64_t first = 0; first < outputs_; first += count) {
      widest = std::max(widest, span(first, std::min(count, outputs_ - first)).count);
    }
    return widest;
  }

 private:
  std::int64_t outputs_;
  std::int64_t pitch_;
  bool has_zeros_ = false;
  Scratch<portable::Taps> taps_;
  Scratch<Real> weights_;
};

}  // namespace tilewise::cpu
