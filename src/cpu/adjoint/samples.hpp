// What the derivatives of sampling share: the positions and taps of a run of samples.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "core/adjoint/problems.hpp"
#include "cpu/adjoint/linear.hpp"
#include "cpu/simd/load.hpp"

namespace tilewise::cpu::samples {

using Positions = SampleAdjointProblem::Positions;

inline constexpr double tap_nanoseconds = 0.7;

template <int count>
using Taps = portable::SampleTaps<double, count>;

inline Tiling runs_of(const SampleAdjointProblem& problem) {
  return Tiling::runs(problem.samples, run_samples);
}

inline double nanoseconds_a_run(const SampleAdjointProblem& problem, std::int64_t images) {
  const int count = portable::tap_count(problem.interpolation);
  return tap_nanoseconds *
         static_cast<double>(runs_of(problem).tile_pixels() * count * count * (images + 3));
}

// Whether linear.hpp takes images of the problem's size whose rows lie so far apart.
inline bool suits_vectors(const SampleAdjointProblem& problem, std::int64_t row_stride) {
  const Operand& images = problem.images;
  return problem.interpolation == Interpolation::linear && problem.real == DType::float32 &&
         std::min(images.rows, images.cols) > 1 &&
         images.rows * std::abs(row_stride) + images.cols < std::int64_t{1} << 31;
}

// The samples of one tile.
class Run {
 public:
  // `offset` is that of the points or the mapping.
  Run(const SampleAdjointProblem& problem, std::int64_t offset, const Rect& tile)
      : problem_(problem), tile_(tile) {
    find_positions(offset);
    constexpr int widest_vector = 16;
    for (Each<double>* axis : {&positions_.x, &positions_.y}) {
      std::fill(axis->begin() + size(), axis->begin() + round_up(size(), widest_vector), 0);
    }
  }

  [[nodiscard]] int size() const { return static_cast<int>(tile_.rows * tile_.cols); }
  [[nodiscard]] const portable::Mapping& mapping() const { return mapping_; }
  [[nodiscard]] portable::Sample sample(int k) const {
    return {{positions_.x[k], positions_.y[k]}, mapping_.nudge};
  }

  // Of an operand that has an element for each sample.
  template <class Real>
  void load(const Operand& operand, std::int64_t offset, Each<Real>& values) const {
    load_rect(operand, offset, tile_, {}, values.data(), tile_.cols);
  }

  // Calls `body(k, x, y)` with each sample's number and its place in the result.
  template <class Body>
  void for_each_place(const Body& body) const {
    const auto left = static_cast<int>(tile_.left);
    const auto cols = static_cast<int>(tile_.cols);
    for (int row = 0; row < tile_.rows; ++row) {
      const auto y = static_cast<double>(tile_.top + row);
      for (int col = 0; col < cols; ++col) body(row * cols + col, left + col, y);
    }
  }

  // False if the sample has no pixel among its taps.
  template <int count>
  bool find(int k, Taps<count>& taps) const {
    const bool is_spline = problem_.interpolation == Interpolation::spline;
    return taps.find(sample(k), problem_.sampled(), problem_.extension.boundary, is_spline) &&
           std::ranges::max(taps.x.pixels) >= 0 && std::ranges::max(taps.y.pixels) >= 0;
  }

  void locate(std::int64_t row_stride, InnerSamples& inner) const {
    inner.count = size();
    inner.row_stride = static_cast<std::int32_t>(row_stride);
    samples::locate(positions_, mapping_.nudge, problem_.sampled(), problem_.extension.boundary,
                    inner);
  }

 private:
  void find_positions(std::int64_t offset) {
    const Operand& coordinates = problem_.coordinates;
    if (problem_.positions == Positions::points) {
      load(coordinates, offset, positions_.x);
      load(coordinates, offset + coordinates.plane_stride, positions_.y);
      return;
    }
    std::memcpy(&mapping_, static_cast<const double*>(coordinates.data) + offset, sizeof(mapping_));
    if (problem_.positions == Positions::perspective) {
      for_each_place(
          [&](int k, double x, double y) { place(k, mapping_.at<true>(x, y).position); });
      return;
    }
    // Without FMA instructions `Affine::at` is slow. The nudge covers these two more roundings.
    const portable::AffineRow to_x = mapping_.matrix.x;
    const portable::AffineRow to_y = mapping_.matrix.y;
    for_each_place([&](int k, double x, double y) {
      place(k, {to_x.per_x * x + (to_x.per_y * y + to_x.constant),
                to_y.per_x * x + (to_y.per_y * y + to_y.constant)});
    });
  }

  void place(int k, const Xy<double>& position) {
    positions_.x[k] = position.x;
    positions_.y[k] = position.y;
  }

  const SampleAdjointProblem& problem_;
  Rect tile_;
  portable::Mapping mapping_{};
  Xy<Each<double>> positions_;
};

void images_adjoint(const SampleAdjointProblem& problem);

}  // namespace tilewise::cpu::samples
