#include "cpu/transform/pixels.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "cpu/filter/sliding.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/simd/load.hpp"

namespace tilewise::cpu {
namespace {

// The part of a rectangle of `size` from `first` on that lies in one of `whole` from 0 on.
Rect part_inside(Size first, Size size, Size whole) {
  const auto [top, bottom] = portable::weights_inside(first.rows, static_cast<int>(size.rows),
                                                      static_cast<int>(whole.rows));
  const auto [left, right] = portable::weights_inside(first.cols, static_cast<int>(size.cols),
                                                      static_cast<int>(whole.cols));
  return {top, left, bottom - top, right - left};
}

}  // namespace

template <class Real>
TilePixels<Real>::TilePixels(const TransformProblem& problem, const TransformPlan& plan)
    : problem_(problem),
      size_(plan.tile),
      // A window that goes on beyond the last row finds zeros.
      length_(std::max(2 * plan.points, area() + problem.masks.cols)),
      values_(length_, 0) {
  std::fill(values_.data() + area(), values_.data() + length_ + slack, 0);
}

template <class Real>
void TilePixels<Real>::load(std::int64_t item, const Rect& outputs) {
  const Operand& images = problem_.images;
  const bool is_product = problem_.metric == Metric::product;
  const Size first{outputs.top - problem_.padding.top, outputs.left - problem_.padding.left};
  offset_ = problem_.batch.offset(images.batch_strides, item);
  outputs_ = outputs;
  inside_ = problem_.has_zero_padding() ? part_inside(first, size_, {images.rows, images.cols})
                                        : Rect{0, 0, size_.rows, size_.cols};
  // The last tiles overhang a little, and scores must not see a step there.
  const Extension extension = is_product ? problem_.extension : Extension{Boundary::nearest};
  for_each_part(size_, [&](const Rect& part, std::int64_t) {
    load_rect(images, offset_,
              {first.rows + part.top, first.cols + part.left, part.rows, part.cols}, extension,
              &values_[part.top * size_.cols + part.left], size_.cols);
  });

  const auto measure = [&] {
    pivot_ = is_product ? 0 : values_[0];
    totals_ = total_of(values_.data(), area(), pivot_);
  };
  measure();
  is_spoilt_ = false;
  if (!std::isfinite(totals_.squares)) {
    set_aside_spoilt();
    measure();
  }
  if (is_product) return;
  const double mean = totals_.sum / static_cast<double>(area());
  pivot_ = static_cast<Real>(pivot_ + mean);
  totals_ = {0, std::max(totals_.squares - mean * totals_.sum, 0.0)};
}

template <class Real>
void TilePixels<Real>::set_aside_spoilt() {
  mark_beyond(plane(), 0, std::numeric_limits<Real>::max(), spoilt_);
  is_spoilt_ = spoilt_.count() > 0;
  const auto is_good = [](Real pixel) { return std::isfinite(pixel); };
  const Real stand_in = problem_.metric == Metric::product
                            ? 0
                            : *std::find_if(values_.data(), values_.data() + area(), is_good);
  spoilt_.fill<Real>({values_.data(), size_.rows, size_.cols}, stand_in);
  spoilt_.spread(window(), {outputs_.rows, outputs_.cols});
}

template <class Real>
TransformProblem TilePixels<Real>::alone(std::int64_t mask_offset) const {
  TransformProblem tile = problem_;
  tile.batch = {};
  advance(tile.images, offset_);
  advance(tile.masks, mask_offset);
  tile.padding = {tile.padding.top - outputs_.top, tile.padding.left - outputs_.left};
  return tile;
}

template <class Real>
Rect TilePixels<Real>::core() const {
  const Rect all = core_of(problem_);
  return part_inside({outputs_.top - all.top, outputs_.left - all.left},
                     {outputs_.rows, outputs_.cols}, {all.rows, all.cols});
}

template <class Real>
double TilePixels<Real>::capped(const portable::MaskMeasures& mask) const {
  const bool cuts_rows = inside_.top > 0 || inside_.rows < outputs_.rows + window().rows - 1;
  const bool cuts_cols = inside_.left > 0 || inside_.cols < outputs_.cols + window().cols - 1;
  return mask.capped[cuts_rows ? 1 : 0][cuts_cols ? 1 : 0];
}

// Each window lies within a few cells.
template <class Real>
double TilePixels<Real>::most_dimness(double level) const {
  const auto side = [](std::int64_t window) {
    return std::max<std::int64_t>(
        divide_up(window - 1, std::clamp<std::int64_t>((window - 1) / 6, 1, 4)), 1);
  };
  const Size cell{side(window().rows), round_up(side(window().cols), lane_count(dtype_of<Real>()))};
  const Size cells{divide_up(inside_.rows, cell.rows), divide_up(inside_.cols, cell.cols)};
  const Size span{std::min(1 + divide_up(window().rows - 1, cell.rows), cells.rows),
                  std::min(1 + divide_up(window().cols - 1, cell.cols), cells.cols)};
  const Scratch<float> buffer(cells.rows * cells.cols);
  const Plane<float> sums{buffer.data(), cells.rows, cells.cols};
  parallel_for(
      cells.rows, static_cast<double>(cell.rows * inside_.cols) / 8,
      [&](std::int64_t begin, std::int64_t end) {
        const std::int64_t rows = std::min(end * cell.rows, inside_.rows) - begin * cell.rows;
        scans<Real>().dimness(
            plane().part({inside_.top + begin * cell.rows, inside_.left, rows, inside_.cols}),
            static_cast<Real>(level), cell, sums.part({begin}));
      });
  float most = 0;
  for (std::int64_t y = 0; y + span.rows <= cells.rows; ++y) {
    float* const row = sums.row(y);
    for (std::int64_t i = 1; i < span.rows; ++i)
      std::transform(row, row + cells.cols, sums.row(y + i), row, std::plus());
    for (std::int64_t x = 0; x + span.cols <= cells.cols; ++x) {
      most = std::max(most, std::accumulate(row + x, row + x + span.cols, 0.0F));
    }
  }
  return most;
}

template <class Real>
Real TilePixels<Real>::least_lit() const {
  return join_parts(
      {1, area()},
      [&](const Rect& part) { return scans<Real>().least_lit(&values_[part.left], part.cols); },
      smaller<Real, Real>);
}

template <class Real>
void TilePixels<Real>::probe(const Real* weights, double threshold, Marks& doubts) const {
  const Probe<Real> probe{plane(),
                          inside_,
                          {weights, window().rows, window().cols},
                          problem_.probed_terms(),
                          static_cast<Real>(threshold)};
  for_each_part({outputs_.rows, outputs_.cols}, [&](const Rect& part, std::int64_t) {
    scans<Real>().probe(probe, part, doubts.words(part));
  });
}

template <class Real>
Rect TilePixels<Real>::weights_met(Size output) const {
  return part_inside({output.rows - inside_.top, output.cols - inside_.left}, window(),
                     {inside_.rows, inside_.cols});
}

template <class Real>
void TilePixels<Real>::settle_short_sums(const Real* weights, double threshold, Marks& doubts,
                                         const Plane<Real>& out) const {
  const auto range = [](std::int64_t first, std::int64_t count) {
    return portable::Range{static_cast<int>(first), static_cast<int>(first + count)};
  };
  doubts.remove_if([&](std::int64_t y, std::int64_t x) {
    const Rect met = weights_met({y, x});
    const auto term = [&](int i, int j) {
      return plane().row(y + i)[x + j] * weights[i * window().cols + j];
    };
    return met.rows * met.cols <= max_block_terms &&
           portable::probe(out.row(y)[x], static_cast<Real>(threshold), range(met.top, met.rows),
                           range(met.left, met.cols), {}, max_block_terms, term);
  });
}

template <class Real>
double TilePixels<Real>::support_at(Size output, const Real* weights, double enough) const {
  const Rect met = weights_met(output);
  if (4 * met.rows * met.cols < problem_.masks.pixels())
    return std::numeric_limits<double>::infinity();
  return scans<Real>().support(plane().part({output.rows + met.top, output.cols + met.left}),
                               Plane<const Real>{weights, window().rows, window().cols}.part(met),
                               static_cast<Real>(enough));
}

template <class Real>
double TilePixels<Real>::spread_at(Size output, const double* mean, double enough) const {
  const Plane<const Real> pixels =
      plane().part({output.rows, output.cols, window().rows, window().cols});
  const auto pivot = static_cast<Real>(mean != nullptr ? *mean : *pixels.data);
  Totals totals;
  double spread = 0;
  for (std::int64_t y = 0; y < pixels.rows && !(spread >= enough); ++y) {
    totals = totals + conversions<Real, Real>().total(pixels.row(y), pixels.cols, pivot);
    spread = totals.squares;
    if (mean == nullptr)
      spread -= totals.sum * totals.sum / static_cast<double>((y + 1) * pixels.cols);
  }
  return spread;
}

template class TilePixels<float>;
template class TilePixels<double>;

}  // namespace tilewise::cpu
