// The correlations that core/portable/motion/gradient.hpp asks for, with lanes along the template's
// rows.
#include "cpu/motion/refine.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "core/interrupt.hpp"
#include "core/portable/motion/gradient.hpp"
#include "cpu/runtime/blocks.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/simd/load.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/motion/refine.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using portable::region_margin, portable::spline_run_in, portable::spline_taps,
    portable::template_margin, portable::Xy;

// One thread's buffers. Their rows are whole vectors, and the gradients' spare lanes are zero.
template <class Real, bool is_large>
class Refiner {
 public:
  explicit Refiner(const LocateProblem& problem)
      : problem_(problem),
        search_(problem.search()),
        rows_(search_.template_rows),
        cols_(search_.template_cols),
        width_(round_up(cols_, lanes)),
        pitch_(round_up(width_ + 2 * region_margin, lanes)),
        pixels_((rows_ + 2 * region_margin) * pitch_),
        by_x_(rows_ * width_),
        by_y_(rows_ * width_) {}

  void refine(std::int64_t item) {
    const Pairs& pairs = problem_.pairs;
    const std::int64_t pattern = pairs.batch.offset(pairs.templates.batch_strides, item);
    if (pattern != loaded_pattern_) take_gradients(pattern);
    loaded_pattern_ = pattern;

    Xy<Real>& shift = problem_.findings.template shift<Real>(item);
    const Xy<int> corner = portable::nearest_position(shift, search_);
    load(pairs.regions, pairs.batch.offset(pairs.regions.batch_strides, item),
         {corner.y - region_margin, corner.x - region_margin, rows_ + 2 * region_margin,
          cols_ + 2 * region_margin},
         {Boundary::mirror});
    filter_columns();
    filter_rows();
    std::array<Xy<Real>, spline_taps * spline_taps> correlations;
    for (int i = 0; i < spline_taps; ++i) correlate(i, &correlations[i * spline_taps]);
    shift = portable::refined_shift(shift, search_, correlations.data());
  }

 private:
  using Tag = hn::ScalableTag<Real>;
  using V = hn::Vec<Tag>;
  static constexpr Tag d{};
  static constexpr std::int64_t lanes = hn::MaxLanes(d);
  static constexpr auto pole = static_cast<Real>(portable::spline_pole);
  static constexpr auto start = static_cast<Real>(portable::spline_start);

  static Real total(V terms) { return hn::GetLane(hn::SumOfLanes(d, terms)); }
  [[nodiscard]] Real* at(std::int64_t y, std::int64_t x) const { return &pixels_[y * pitch_ + x]; }

  // Even a call that is never made would spill a small template's sums.
  static void heed_interrupts() {
    if constexpr (is_large) stop_if_interrupted();
  }

  void load(const Operand& image, std::int64_t offset, const Rect& rect,
            const Extension& extension) const {
    const std::int64_t band = is_large ? 256 : rect.rows;
    for (std::int64_t y = 0; y < rect.rows; y += band) {
      heed_interrupts();
      load_rect(image, offset, {rect.top + y, rect.left, std::min(band, rect.rows - y), rect.cols},
                extension, at(y, 0), pitch_);
    }
  }

  // `value` for the columns from `x` to `end`, and zero for the rest.
  static V up_to(std::int64_t end, std::int64_t x, V value) {
    return hn::IfThenElseZero(hn::FirstN(d, std::clamp<std::int64_t>(end - x, 0, lanes)), value);
  }

  void take_gradients(std::int64_t pattern) {
    load(problem_.pairs.templates, pattern,
         {-template_margin, -template_margin, rows_ + 2 * template_margin,
          cols_ + 2 * template_margin},
         {Boundary::nearest});
    const Real* const first = at(template_margin, template_margin);
    const V pivot = hn::Set(d, *first);
    V sizes = hn::Zero(d);
    for (std::int64_t x = 0; x < width_; x += lanes) {
      heed_interrupts();
      for (std::int64_t y = 0; y < rows_; ++y) {
        const V t = hn::Sub(hn::LoadU(d, first + y * pitch_ + x), pivot);
        sizes = hn::Add(sizes, up_to(cols_, x, hn::Abs(t)));
      }
    }
    const V scale = hn::Set(d, 1 / total(sizes));
    const auto scaled = [&](const Real* pixel, V less) {
      return hn::Mul(hn::Sub(hn::LoadU(d, pixel), less), scale);
    };
    const auto difference = [&](const Real* pixel, std::int64_t step) {
      return scaled(pixel + step, hn::LoadU(d, pixel - step));
    };
    const auto gradient = [&](const Real* pixel, std::int64_t step) {
      return hn::MulAdd(hn::Set(d, portable::near_difference_weight), difference(pixel, step),
                        difference(pixel, 2 * step));
    };

    V pixels = hn::Zero(d), squares = pixels, sum_x = pixels, sum_y = pixels, products_x = pixels,
      products_y = pixels;
    for (std::int64_t x = 0; x < width_; x += lanes) {
      for (std::int64_t y = 0; y < rows_; ++y) {
        if (y % 256 == 0) heed_interrupts();  // The first strip takes all the page faults.
        const Real* const pixel = first + y * pitch_ + x;
        const V t = up_to(cols_, x, scaled(pixel, pivot));
        const V gx = up_to(cols_, x, gradient(pixel, 1));
        const V gy = up_to(cols_, x, gradient(pixel, pitch_));
        hn::Store(gx, d, &by_x_[y * width_ + x]);
        hn::Store(gy, d, &by_y_[y * width_ + x]);
        pixels = hn::Add(pixels, t);
        squares = hn::MulAdd(t, t, squares);
        sum_x = hn::Add(sum_x, gx);
        sum_y = hn::Add(sum_y, gy);
        products_x = hn::MulAdd(gx, t, products_x);
        products_y = hn::MulAdd(gy, t, products_y);
      }
    }
    const portable::Blinding<Real> blinding({total(pixels),
                                             total(squares),
                                             {total(sum_x), total(sum_y)},
                                             {total(products_x), total(products_y)}},
                                            search_);
    for (std::int64_t x = 0; x < width_; x += lanes) {
      heed_interrupts();
      for (std::int64_t y = 0; y < rows_; ++y) {
        const V t = scaled(first + y * pitch_ + x, pivot);
        const auto blind = [&](Real* g, Real gain, Real offset) {
          const V explained = hn::MulAdd(hn::Set(d, gain), t, hn::Set(d, offset));
          hn::Store(up_to(cols_, x, hn::Sub(hn::Load(d, g), explained)), d, g);
        };
        blind(&by_x_[y * width_ + x], blinding.gain.x, blinding.offset.x);
        blind(&by_y_[y * width_ + x], blinding.gain.y, blinding.offset.y);
      }
    }
  }

  // Also subtracts one pixel, which keeps an offset out of the sums, and clears the spare lanes.
  void filter_columns() {
    const std::int64_t rows = rows_ + 2 * region_margin;
    const V pivot = hn::Set(d, *at(region_margin, region_margin));
    for (std::int64_t x = 0; x < pitch_; x += lanes) {
      heed_interrupts();
      const auto pixel = [&](std::int64_t y) {
        return up_to(cols_ + 2 * region_margin, x, hn::Sub(hn::Load(d, at(y, x)), pivot));
      };
      V state = hn::Mul(pixel(0), hn::Set(d, start));
      for (std::int64_t y = 1; y < rows; ++y) {
        state = hn::MulAdd(state, hn::Set(d, pole), pixel(y));
        hn::Store(state, d, at(y, x));
      }
      state = hn::Mul(state, hn::Set(d, start));
      for (std::int64_t y = rows - 2; y >= spline_run_in; --y) {
        state = hn::MulAdd(state, hn::Set(d, pole), hn::Load(d, at(y, x)));
        hn::Store(state, d, at(y, x));
      }
    }
  }

  // Several rows at once hide each step's latency. The last few may be of the run-in.
  void filter_rows() {
    constexpr int together = spline_run_in;
    const std::int64_t cols = cols_ + 2 * region_margin;
    for (std::int64_t y = spline_run_in; y < spline_run_in + rows_ + spline_taps - 1;
         y += together) {
      heed_interrupts();
      Real* const first = at(y, 0);
      Real states[together];
      const auto advance = [&](std::int64_t x) {
        for (int i = 0; i < together; ++i) {
          first[i * pitch_ + x] = states[i] = first[i * pitch_ + x] + pole * states[i];
        }
      };
      for (int i = 0; i < together; ++i) states[i] = first[i * pitch_] * start;
      for (std::int64_t x = 1; x < cols; ++x) advance(x);
      for (Real& state : states) state *= start;
      for (std::int64_t x = cols - 2; x >= spline_run_in; --x) advance(x);
    }
  }

  // One row of the 5 x 5 correlations.
  void correlate(int shift_y, Xy<Real>* correlations) const {
    V sums_x[spline_taps];
    V sums_y[spline_taps];
    for (int j = 0; j < spline_taps; ++j) sums_x[j] = sums_y[j] = hn::Zero(d);
    for (std::int64_t y = 0; y < rows_; ++y) {
      heed_interrupts();
      const Real* const row = at(spline_run_in + shift_y + y, spline_run_in);
      for (std::int64_t x = 0; x < width_; x += lanes) {
        const V gx = hn::Load(d, &by_x_[y * width_ + x]);
        const V gy = hn::Load(d, &by_y_[y * width_ + x]);
#pragma GCC unroll 5
        for (int j = 0; j < spline_taps; ++j) {
          const V coefficients = hn::LoadU(d, row + x + j);
          sums_x[j] = hn::MulAdd(gx, coefficients, sums_x[j]);
          sums_y[j] = hn::MulAdd(gy, coefficients, sums_y[j]);
        }
      }
    }
#pragma GCC unroll 5
    for (int j = 0; j < spline_taps; ++j) correlations[j] = {total(sums_x[j]), total(sums_y[j])};
  }

  const LocateProblem& problem_;
  portable::Search search_;
  std::int64_t rows_;  // Of the template.
  std::int64_t cols_;
  std::int64_t width_;    // Of the gradients' rows.
  std::int64_t pitch_;    // Of the pixels' rows.
  Scratch<Real> pixels_;  // The template's, then the region's, then the spline's coefficients.
  Scratch<Real> by_x_;
  Scratch<Real> by_y_;
  std::int64_t loaded_pattern_ = std::numeric_limits<std::int64_t>::min();  // No item's offset.
};

template <class Real>
void refine_items(const LocateProblem& problem, std::int64_t begin, std::int64_t end) {
  const auto refine_with = [&](auto refiner) HWY_ATTR {
    for (std::int64_t item = begin; item < end; ++item) {
      if (problem.findings.has_peak(item)) refiner.refine(item);
    }
  };
  problem.pairs.templates.pixels() > 1 << 20 ? refine_with(Refiner<Real, true>(problem))
                                             : refine_with(Refiner<Real, false>(problem));
}

}  // namespace

void refine_range(const LocateProblem& problem, std::int64_t begin, std::int64_t end) {
  problem.real == DType::float32 ? refine_items<float>(problem, begin, end)
                                 : refine_items<double>(problem, begin, end);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(refine_range);

void refine_shifts(const LocateProblem& problem, std::int64_t begin, std::int64_t end) {
  TILEWISE_DISPATCH(refine_range)(problem, begin, end);
}

}  // namespace tilewise::cpu
#endif
