// What the derivatives of sampling share: the positions and taps of a run of samples.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/adjoint/problems.hpp"
#include "cpu/adjoint/split.hpp"
#include "cpu/simd/load.hpp"

namespace tilewise::cpu::samples {

using Positions = SampleAdjointProblem::Positions;
using portable::Xy;

inline constexpr std::int64_t run_samples = 256;
inline constexpr double tap_nanoseconds = 0.7;

template <class T>
using Each = std::array<T, run_samples>;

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

// The samples of one tile.
class Run {
 public:
  // `offset` is that of the points or the mapping.
  Run(const SampleAdjointProblem& problem, std::int64_t offset, const Rect& tile)
      : problem_(problem), tile_(tile) {
    find_positions(offset);
    const auto [sides, origin] = problem.sampled();
    const int taps = portable::tap_count(problem.interpolation);
    const auto along = [&](Each<double>& positions, double nudge, int side, Each<int>& firsts,
                           Each<double>& fractions) {
      std::fill(positions.begin() + size(), positions.begin() + round_up(size(), 8), 0);
      split({static_cast<double>(origin), nudge, taps, side}, positions.data(), size(),
            firsts.data(), fractions.data());
    };
    along(positions_.x, mapping_.nudge.x, sides.x, firsts_.x, fractions_.x);
    along(positions_.y, mapping_.nudge.y, sides.y, firsts_.y, fractions_.y);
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

  // Of a sample that has only pixels as its taps.
  template <int count>
  [[nodiscard]] Taps<count> inner_taps(int k) const {
    const auto along = [this](int first, double fraction) {
      portable::AxisTaps<double, count> axis;
      axis.first = first;
      for (int i = 0; i < count; ++i) axis.pixels[i] = first + i;
      axis.weigh(fraction, problem_.interpolation == Interpolation::spline);
      return axis;
    };
    return {along(firsts_.x[k], fractions_.x[k]), along(firsts_.y[k], fractions_.y[k])};
  }

  // Calls `body(k, taps, is_inner)` for each sample that has a pixel among its taps.
  template <int count, class Body>
  void for_each_taps(const Body& body) const {
    const portable::Sampled image = problem_.sampled();
    const Boundary boundary = problem_.extension.boundary;
    const bool is_spline = problem_.interpolation == Interpolation::spline;
    const auto is_near = [&image](double position, int side) {
      return position - image.origin > -count && position - image.origin < side + count;
    };
    for (int k = 0, end = size(); k < end; ++k) {
      if ((firsts_.x[k] | firsts_.y[k]) >= 0) {
        body(k, inner_taps<count>(k), std::true_type{});
      } else if (boundary != Boundary::constant || (is_near(positions_.x[k], image.size.x) &&
                                                    is_near(positions_.y[k], image.size.y))) {
        Taps<count> taps;
        if (taps.find(sample(k), image, boundary, is_spline)) body(k, taps, std::false_type{});
      }
    }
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
  Xy<Each<int>> firsts_;
  Xy<Each<double>> fractions_;
};

void images_adjoint(const SampleAdjointProblem& problem);

}  // namespace tilewise::cpu::samples
