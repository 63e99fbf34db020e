#include "cpu/transform/tile.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>

#include "core/portable/basics.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/transform/patches.hpp"

namespace tilewise::cpu {
namespace {

using portable::Range;
using portable::Split;
using portable::Verdict;
namespace splits = portable::splits;

template <class Real>
constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();

struct OneThread : portable::Solo {
  static double least(double value) { return value; }
};

template <class Real>
Totals total_of(const Real* values, std::int64_t count, Real pivot) {
  return join_parts(
      {1, count},
      [&](const Rect& part) { return scans<Real>().total(values + part.left, part.cols, pivot); },
      std::plus());
}

template <class Real>
Real largest_of(const Real* values, std::int64_t count) {
  return join_parts(
      {1, count},
      [&](const Rect& part) { return scans<Real>().largest(values + part.left, part.cols); },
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

}  // namespace

template <class Real>
Round<Real>::Round(const TransformProblem& whole, const TransformPlan& cut, bool is_second)
    : problem(whole),
      plan(cut),
      fourier(Fourier<Real>::of(cut.points)),
      promise(whole.promise(static_cast<int>(std::bit_width(std::uint64_t(cut.points) - 1)))) {
  static constexpr int all[] = {splits::none, splits::coarse_both, splits::fine_pixels,
                                splits::fine_weights};
  const bool is_wide = whole.result.dtype == DType::float64;
  promise.points = static_cast<double>(cut.points);
  splits = is_second && is_wide ? std::span(all).subspan(1) : std::span(all).first(1);
  is_last = is_second || (is_wide && whole.metric != Metric::product);
}

template <class Out, class Real>
void Mask<Out, Real>::prepare(const Round<Real>& round, std::int64_t item) {
  const TransformProblem& problem = round.problem;
  const Operand& masks = problem.masks;
  const Plane<Out> dense{weights, masks.rows, masks.cols};
  offset = problem.batch.offset(masks.batch_strides, item);
  load_rect(masks, offset, {0, 0, masks.rows, masks.cols}, {}, weights, masks.cols);
  const auto for_each = [&](const auto& body) {
    for (int i = 0; i < dense.rows; ++i) {
      for (int j = 0; j < dense.cols; ++j) body(i, j, dense.row(i)[j]);
    }
  };
  if (problem.metric == Metric::product) {
    const auto rims = [](auto... sizes) { return portable::Rims::of(static_cast<int>(sizes)...); };
    measures = portable::measure_mask(
        OneThread(), for_each,
        rims(problem.padding.top, problem.result.rows, masks.rows, problem.images.rows),
        rims(problem.padding.left, problem.result.cols, masks.cols, problem.images.cols));
  } else {
    measures = portable::measure_template(OneThread(), for_each, *weights,
                                          static_cast<double>(masks.pixels()));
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
    for_each([line, split, share, own = measures](int i, int j, double value) {
      line.row(i)[j] = static_cast<Real>(split.weight(own.weight_of(value)) * share);
    });
    round.fourier->transform(line.data, line.data);
    gains[k] = largest_of(line.data, length) / share;
  }
}

template <class Out, class Real>
Tile<Out, Real>::Tile(const Round<Real>& round, bool is_of_bank)
    : round_(round),
      problem_(round.problem),
      length_(2 * round.plan.points),
      area_(round.plan.tile.rows * round.plan.tile.cols),
      keeps_spectrum_(is_of_bank && round.splits.size() == 1),
      // A window that goes on beyond the last row finds zeros.
      pixels_(std::max(length_, area_ + problem_.masks.cols) + slack),
      sums_(length_ + slack),
      spare_(is_of_bank || round.splits.size() > 1 ? length_ : 0),
      variances_(problem_.metric == Metric::product ? 0 : round.plan.outputs.tile_pixels()),
      means_(problem_.metric == Metric::ssd ? round.plan.outputs.tile_pixels() * (sizeof(Out) / 4)
                                            : 0) {
  std::fill(&pixels_[area_], &pixels_[std::max(length_, area_ + problem_.masks.cols) + slack], 0);
}

template <class Out, class Real>
Plane<const Out> Tile<Out, Real>::pixels() const {
  return {pixels_.data(), round_.plan.tile.rows, round_.plan.tile.cols};
}

template <class Out, class Real>
Windows<Real> Tile<Out, Real>::windows() const {
  const auto [rows, cols] = round_.plan.outputs.tile;
  if (problem_.metric != Metric::ssd) return {{variances_.data(), rows, cols}, {}, {}};
  return {{variances_.data(), rows, cols},
          {means_.data(), rows, cols},
          {means_.data() + rows * cols, rows, cols}};
}

template <class Out, class Real>
void Tile<Out, Real>::load(std::int64_t item, const Rect& outputs) {
  const Operand& images = problem_.images;
  const Size size = round_.plan.tile;
  const bool is_product = problem_.metric == Metric::product;
  const std::int64_t top = outputs.top - problem_.padding.top;
  const std::int64_t left = outputs.left - problem_.padding.left;
  offset_ = problem_.batch.offset(images.batch_strides, item);
  outputs_ = outputs;
  inside_ = {0, 0, size.rows, size.cols};
  if (problem_.has_zero_padding()) {
    const Range rows =
        portable::weights_inside(top, static_cast<int>(size.rows), static_cast<int>(images.rows));
    const Range cols =
        portable::weights_inside(left, static_cast<int>(size.cols), static_cast<int>(images.cols));
    inside_ = {rows.begin, cols.begin, rows.size(), cols.size()};
  }
  // The last tiles overhang a little, and must not see a step there.
  const Extension extension = is_product ? problem_.extension : Extension{Boundary::nearest};
  for_each_part(size, [&](const Rect& part, std::int64_t) {
    load_rect(images, offset_, {top + part.top, left + part.left, part.rows, part.cols}, extension,
              &pixels_[part.top * size.cols + part.left], size.cols);
  });

  const auto first = [&] { return is_product ? 0 : pixels_[0]; };
  Totals totals = total_of(pixels_.data(), area_, first());
  is_spoilt_ = false;
  if (!std::isfinite(totals.squares)) {
    set_aside_spoilt();
    totals = total_of(pixels_.data(), area_, first());
  }
  squares_ = totals.squares;
  if (!is_product) {
    pivot_ = static_cast<Out>(first() + totals.sum / static_cast<double>(area_));
    measure_windows(pixels(), window(), windows());
  }
  if (keeps_spectrum_) round_.fourier->transform(line_of({}), spare_.data());
}

template <class Out, class Real>
void Tile<Out, Real>::set_aside_spoilt() {
  mark_beyond(pixels(), 0, std::numeric_limits<Out>::max(), spoilt_);
  is_spoilt_ = spoilt_.any();
  Out* const end = &pixels_[area_];
  const Out* const good =
      problem_.metric == Metric::product
          ? end
          : std::find_if(pixels_.data(), end, [](Out pixel) { return std::isfinite(pixel); });
  spoilt_.fill<Out>({pixels_.data(), pixels().rows, pixels().cols}, *good);
  spoilt_.spread(window(), {outputs_.rows, outputs_.cols});
}

template <class Out, class Real>
const Real* Tile<Out, Real>::line_of(const Split& split) {
  if constexpr (std::is_same_v<Out, Real>) {
    if (problem_.metric == Metric::product && split.split == splits::none) return pixels_.data();
  }
  Real* const line = split.split == splits::none ? sums_.data() : spare_.data();
  squares_ = join_parts(
      {1, area_},
      [&](const Rect& part) {
        conversions<Out, Real>().prepare(&pixels_[part.left], part.cols, pivot_, split,
                                         line + part.left);
        return scans<Real>().total(line + part.left, part.cols, 0).squares;
      },
      std::plus());
  std::fill(line + area_, line + length_, 0);
  return line;
}

// Leaves the sums, and gives their error.
template <class Out, class Real>
double Tile<Out, Real>::transform(const Mask<Out, Real>& mask, double first_error) {
  double error = 0;
  for (std::size_t k = 0; k < round_.splits.size(); ++k) {
    const Split split = Split::of(round_.splits[k], mask.measures, first_error);
    Real* const sums = split.split == splits::none ? sums_.data() : spare_.data();
    if (keeps_spectrum_) {
      round_.fourier->correlate_spectra(spare_.data(), mask.spectra, sums);
    } else {
      round_.fourier->correlate(line_of(split), mask.spectra + k * length_, sums);
    }
    const Measures tile{.squares = static_cast<Real>(squares_),
                        .largest_sum = largest_of(sums, length_)};
    const double norm = split.norm(mask.measures, static_cast<double>(problem_.masks.pixels()));
    error = split.total_error(round_.promise.error_of(tile, norm, mask.gains[k]), error);
    if (split.split == splits::none) break;
    for_each_part({1, area_}, [&](const Rect& part, std::int64_t) {
      for (std::int64_t i = part.left; i < part.left + part.cols; ++i) {
        sums_[i] = static_cast<Real>(split.total(sums[i], [&] { return sums_[i]; }));
      }
    });
  }
  return error;
}

// No window has more. Each lies within a few cells, whose sums slide.
template <class Out, class Real>
double Tile<Out, Real>::most_dimness(double level) const {
  const auto side = [](std::int64_t window) {
    return std::max<std::int64_t>(
        divide_up(window - 1, std::clamp<std::int64_t>((window - 1) / 6, 1, 4)), 1);
  };
  const Size cell{side(window().rows), round_up(side(window().cols), lane_count(dtype_of<Out>()))};
  const Size cells{divide_up(inside_.rows, cell.rows), divide_up(inside_.cols, cell.cols)};
  const Size span{std::min(1 + divide_up(window().rows - 1, cell.rows), cells.rows),
                  std::min(1 + divide_up(window().cols - 1, cell.cols), cells.cols)};
  const Scratch<float> buffer(cells.rows * cells.cols);
  const Plane<float> sums{buffer.data(), cells.rows, cells.cols};
  parallel_for(
      cells.rows, static_cast<double>(cell.rows * inside_.cols) / 8,
      [&](std::int64_t begin, std::int64_t end) {
        const std::int64_t rows = std::min(end * cell.rows, inside_.rows) - begin * cell.rows;
        scans<Out>().dimness(
            pixels().part({inside_.top + begin * cell.rows, inside_.left, rows, inside_.cols}),
            static_cast<Out>(level), cell, sums.part({begin}));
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

template <class Out, class Real>
void Tile<Out, Real>::probe(const Mask<Out, Real>& mask, double threshold, Marks& doubts) const {
  const Probe<Out> probe{pixels(),
                         inside_,
                         {mask.weights, window().rows, window().cols},
                         problem_.probed_terms(),
                         static_cast<Out>(threshold)};
  for_each_part({outputs_.rows, outputs_.cols}, [&](const Rect& part, std::int64_t) {
    scans<Out>().probe(probe, part, doubts.words(part));
  });
}

template <class Out, class Real>
bool Tile<Out, Real>::deliver_sums(const Mask<Out, Real>& mask, double error,
                                   const Plane<Out>& out) {
  const portable::Promise& promise = round_.promise;
  const Plane<const Real> sums{sums_.data(), out.rows, out.cols, pixels().cols};
  const auto deliver = [&](double zero) {
    return join_parts(
        out.size(),
        [&](const Rect& part) {
          return conversions<Out, Real>().deliver(sums.part(part), promise.is_whole != 0,
                                                  static_cast<Real>(zero), out.part(part));
        },
        smaller<Real, Real>);
  };
  const auto is_cut = [](std::int64_t first, std::int64_t inside, std::int64_t reach) {
    return first > 0 || inside < reach;
  };
  const double capped =
      mask.measures.capped[is_cut(inside_.top, inside_.rows, out.rows + window().rows - 1)]
                          [is_cut(inside_.left, inside_.cols, out.cols + window().cols - 1)];
  Measures tile{.least_pixel = 0, .least_support = deliver(0)};
  const auto judge = [&] { return Verdict::of(promise, error, tile, mask.measures, capped); };
  if (judge().passes) return false;

  // Each further measure costs a pass, so it waits until it is needed.
  const double threshold = judge().threshold;
  const double level = 2 * threshold / capped;
  if (level * level * static_cast<double>(area_) < squares_ || round_.splits.size() > 1) {
    tile.level = static_cast<Out>(level);
    tile.dimness = static_cast<Real>(most_dimness(level));
    if (judge().passes) return false;
  }
  tile.least_pixel = join_parts(
      {1, area_},
      [&](const Rect& part) { return scans<Out>().least_lit(&pixels_[part.left], part.cols); },
      smaller<Out, Out>);
  if (judge().has_no_small_terms) {
    deliver(error);
    return false;
  }

  mark_beyond(sums, threshold, std::numeric_limits<Real>::max(), doubts_);
  if (is_spoilt_) doubts_.remove(spoilt_);
  mark_beyond(pixels(), 0, 0, lit_);
  lit_.spread(window(), out.size());
  doubts_.keep_only(lit_);
  lit_.invert();
  lit_.fill<Out>(out, 0);
  probe(mask, threshold, doubts_);
  return true;
}

template <class Out, class Real>
bool Tile<Out, Real>::deliver_scores(const Mask<Out, Real>& mask, double error,
                                     const Plane<Out>& out) {
  const Plane<Real> sums{sums_.data(), out.rows, out.cols, pixels().cols};
  if (std::isnan(error)) {
    // The variances may be out of range as well.
    doubts_.reset(out.size());
    doubts_.invert();
  } else {
    const Scoring<Real> scoring{windows(),
                                mask.measures,
                                round_.promise,
                                Verdict::of(round_.promise, error, Measures{}, mask.measures, 0),
                                static_cast<double>(problem_.masks.pixels()),
                                problem_.skips_flat};
    const auto score = [&](const Rect& part) {
      return conversions<Out, Real>().score(scoring, part, sums, out);
    };
    if (!join_parts(out.size(), score, std::logical_or())) return false;
    mark_beyond<Real>({sums.data, sums.rows, sums.cols, sums.pitch}, 0, 0, doubts_);
  }
  if (is_spoilt_) doubts_.remove(spoilt_);
  return true;
}

template <class Out, class Real>
bool Tile<Out, Real>::deserves_another_round(const Mask<Out, Real>& mask, double error) const {
  constexpr bool is_wide = sizeof(Out) == 8;
  if (round_.is_last || (is_wide && std::isnan(error))) return false;
  const double round = (is_wide ? 4 : 2) * round_.plan.tile_cycles;
  const double direct = cycles_to_patch(problem_, doubts_);
  if (direct <= round) return false;
  const bool risks_little =
      8 * round < cycles_to_patch(problem_, Size{outputs_.rows, outputs_.cols});
  if (risks_little || problem_.metric != Metric::product || std::isnan(error)) return true;
  Marks left = doubts_;
  probe(mask, error * (is_wide ? 0x1p-18 : 0x1p-29) / round_.promise.tolerance, left);
  return round + cycles_to_patch(problem_, left) < direct;
}

template <class Out, class Real>
std::optional<double> Tile<Out, Real>::solve(const Mask<Out, Real>& mask, Out* result,
                                             double first_error) {
  const Plane<Out> out =
      Plane<Out>{result, problem_.result.rows, problem_.result.cols}.part(outputs_);
  if (!mask.is_finite) {
    for (std::int64_t y = 0; y < out.rows; ++y)
      std::fill_n(out.row(y), out.cols, not_a_number<Out>);
    return std::nullopt;
  }
  const double error = transform(mask, first_error);
  const bool has_doubts = problem_.metric == Metric::product ? deliver_sums(mask, error, out)
                                                             : deliver_scores(mask, error, out);
  if (has_doubts) {
    if (deserves_another_round(mask, error)) return error;
    TransformProblem tile = problem_;
    advance(tile.images, offset_);
    advance(tile.masks, mask.offset);
    tile.padding = {tile.padding.top - outputs_.top, tile.padding.left - outputs_.left};
    sum_patches(tile, doubts_, out);
  }
  if (is_spoilt_) spoilt_.fill(out, not_a_number<Out>);
  return std::nullopt;
}

template struct Round<float>;
template struct Round<double>;
template struct Mask<float, float>;
template struct Mask<float, double>;
template struct Mask<double, double>;
template class Tile<float, float>;
template class Tile<float, double>;
template class Tile<double, double>;

}  // namespace tilewise::cpu
