#include "cpu/transform/round.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/interrupt.hpp"
#include "core/portable/motion/basics.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/transform/scans.hpp"

namespace tilewise::cpu {
namespace {

using portable::Split;
namespace splits = portable::splits;

struct OneThread : portable::Solo {
  static double least(double value) { return value; }
};

}  // namespace

template <class Real>
Round<Real>::Round(const TransformProblem& whole, const TransformPlan& cut, bool is_second)
    : problem(whole),
      plan(cut),
      fourier(Fourier<Real>::of(cut.points)),
      promise(whole.promise(static_cast<int>(std::bit_width(std::uint64_t(cut.points) - 1)))),
      is_first(!is_second),
      is_last(is_second ||
              (whole.result.dtype == DType::float64 && whole.metric != Metric::product)) {
  static constexpr int all[] = {splits::none, splits::coarse_both, splits::fine_pixels,
                                splits::fine_weights};
  const bool is_wide = whole.result.dtype == DType::float64;
  promise.points = static_cast<double>(cut.points);
  splits = is_second && is_wide ? std::span(all).subspan(1) : std::span(all).first(1);
}

template <class Out, class Real>
void Mask<Out, Real>::prepare(const Round<Real>& round, std::int64_t item) {
  const TransformProblem& problem = round.problem;
  const Operand& masks = problem.masks;
  const Plane<const Out> dense{weights, masks.rows, masks.cols};
  offset = problem.batch.offset(masks.batch_strides, item);
  for_each_part(dense.size(), [&](const Rect& part, std::int64_t) {
    load_rect(masks, offset, part, {}, weights + part.top * masks.cols + part.left, masks.cols);
  });
  const auto for_each = [&](const auto& body) {
    const Tiling parts = Tiling::runs(dense.size(), 64 * part_pixels);
    for (TileCursor cursor(parts, 0); cursor.item() == 0; cursor.advance()) {
      stop_if_interrupted();
      const auto [top, left, rows, cols] = cursor.rect();
      for (auto i = static_cast<int>(top); i < top + rows; ++i) {
        for (auto j = static_cast<int>(left); j < left + cols; ++j) body(i, j, dense.row(i)[j]);
      }
    }
  };
  const auto terms = static_cast<double>(masks.pixels());
  if (problem.metric == Metric::product) {
    const Rect core = core_of(problem);
    const auto rims = [](auto... sizes) { return portable::Rims::of(static_cast<int>(sizes)...); };
    measures = portable::measure_mask(
        OneThread(), for_each,
        rims(problem.padding.top - core.top, core.rows, masks.rows, problem.images.rows),
        rims(problem.padding.left - core.left, core.cols, masks.cols, problem.images.cols));
  } else if constexpr (sizeof(Out) == 4) {
    const auto totals_about = [&](double pivot) {
      return total_of(weights, masks.pixels(), pivot);
    };
    measures = portable::measure_template(totals_about, *weights, terms);
  } else {
    measures = portable::measure_template(OneThread(), for_each, *weights, terms);
  }
  is_finite =
      std::isfinite(measures.norm + measures.root_spread) || cpu::is_finite<Out>(masks, offset);
  if (!is_finite) return;

  const std::int64_t length = 2 * round.plan.points;
  const double share = 1 / round.promise.points;
  for (std::size_t k = 0; k < round.splits.size(); ++k) {
    const Split split = Split::of(round.splits[k], measures, 0);
    const Plane<Real> line{spectra + k * length, masks.rows, masks.cols, round.plan.tile.cols};
    for_each_part({1, length}, [&](const Rect& part, std::int64_t) {
      std::fill_n(line.data + part.left, part.cols, 0);
    });
    for_each_part(dense.size(), [&](const Rect& part, std::int64_t) {
      conversions<Out, Real>().weigh(dense.part(part), measures, split, share, line.part(part));
    });
    gains[k] = round.fourier->transform(line.data, line.data) / share;
  }
}

template struct Round<float>;
template struct Round<double>;
template struct Mask<float, float>;
template struct Mask<float, double>;
template struct Mask<double, double>;

}  // namespace tilewise::cpu
