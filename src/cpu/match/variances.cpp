// Moments go down the columns, and then along the rows of those results with a row in each lane.
//
// As many windows as one is long share an element, and the others are taken less that one. Each
// window is a tail that ends there and a head that follows, so nothing is ever taken out of a sum.
// For float32 pixels these are plain sums in float64, which has digits to spare.
#include "cpu/match/variances.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/match/variances.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/match/moments-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// Of a row, for one thread, unless a window is longer.
constexpr std::int64_t run_outputs = 512;

// Calls `emit(i, part, mean, variance)` for at most `window` windows. `mean_at(i, part)` gives an
// element, and `add_variance(i, part, squares)` adds its own variance.
template <class Real, class MeanAt, class AddVariance, class Emit>
HWY_INLINE void slide_moments(std::int64_t outputs, std::int64_t window, Moments<Real>* tails,
                              const MeanAt& mean_at, const AddVariance& add_variance,
                              const Emit& emit) {
  constexpr int parts = wide_parts<Real>;
  const auto share = hn::Set(wide, 1 / static_cast<double>(window));
  Vector<double> pivot[parts];
  for (int part = 0; part < parts; ++part) pivot[part] = mean_at(window - 1, part);
  Moments<Real> running;
  slide_sums(
      outputs, window, [&]() HWY_ATTR { running = Moments<Real>(); },
      [&](std::int64_t first, std::int64_t count) HWY_ATTR {
        for (std::int64_t i = first; i < first + count; ++i) {
          for (int part = 0; part < parts; ++part) {
            const auto offset = hn::Sub(mean_at(i, part), pivot[part]);
            running.sum[part] = hn::Add(running.sum[part], offset);
            running.squares[part] = add_variance(i, part, offset, running.squares[part]);
          }
        }
      },
      [&](std::int64_t i, bool is_tail) HWY_ATTR {
        if (is_tail && i > 0) {
          tails[i] = running;
          return;
        }
        Moments<Real> whole = running;
        if (!is_tail) whole.add(tails[i]);
        for (int part = 0; part < parts; ++part) {
          emit(i, part, hn::MulAdd(whole.sum[part], share, pivot[part]),
               hn::Mul(whole.spread(part, share), share));
        }
      });
}

// Of a set of float64 pixels. The mean has twice their digits, since it is subtracted from others.
struct Summary {
  Vector<double> mean;
  Vector<double> mean_rest;
  Vector<double> variance;
};

// A mean and the squares around it, by Welford's updates, in which nothing cancels.
struct Scatter {
  Vector<double> mean;
  Vector<double> squares;

  HWY_INLINE void add(const Summary& element, Vector<double> pivot, std::int64_t count) {
    const auto offset = hn::Add(hn::Sub(element.mean, pivot), element.mean_rest);
    const auto change = hn::Sub(offset, mean);
    mean = hn::MulAdd(change, hn::Set(wide, 1 / static_cast<double>(count)), mean);
    // Squares that underflow must not pass for those of a flat window.
    const auto trace = hn::IfThenZeroElse(hn::Eq(offset, hn::Zero(wide)),
                                          hn::Set(wide, std::numeric_limits<double>::min()));
    squares = hn::Add(squares,
                      hn::MulAdd(change, hn::Sub(offset, mean), hn::Add(element.variance, trace)));
  }
};

// Calls `emit(i, summary)` for at most `window` windows of the summaries `element(i)`.
template <class Element, class Emit>
HWY_INLINE void slide_summaries(std::int64_t outputs, std::int64_t window, Scatter* tails,
                                const Element& element, const Emit& emit) {
  const auto pivot = element(window - 1).mean;
  const double share = 1 / static_cast<double>(window);
  const Scatter empty{hn::Zero(wide), hn::Zero(wide)};
  Scatter tail = empty;
  for (std::int64_t i = window - 1; i >= 0; --i) {
    tail.add(element(i), pivot, window - i);
    if (i < outputs) tails[i] = tail;
  }
  Scatter head = empty;
  for (std::int64_t i = 0; i < outputs; ++i) {
    if (i > 0) head.add(element(window - 1 + i), pivot, i);
    const auto gap = hn::Sub(head.mean, tails[i].mean);
    const auto pull = hn::Mul(gap, hn::Set(wide, static_cast<double>(i) * share));
    const auto offset = hn::Add(tails[i].mean, pull);
    const auto squares =
        hn::MulAdd(hn::Mul(gap, pull), hn::Set(wide, static_cast<double>(window - i)),
                   hn::Add(tails[i].squares, head.squares));
    const auto mean = hn::Add(pivot, offset);
    emit(i, Summary{mean, hn::Add(hn::Sub(pivot, mean), offset),
                    hn::Mul(squares, hn::Set(wide, share))});
  }
}

// Of the columns of one band of windows.
using Columns = Windows<double>;

template <class Real>
Windows<Real> part_of(const Windows<Real>& windows, const Rect& rect) {
  const auto if_wanted = [&](const Plane<double>& plane) {
    return plane.data != nullptr ? plane.part(rect) : plane;
  };
  return {windows.variances.part(rect), if_wanted(windows.means), if_wanted(windows.mean_rests)};
}

// One that underflowed would pass for flat.
template <class Real>
HWY_INLINE Vector<double> raised(Vector<double> variance) {
  return hn::IfThenElseZero(hn::Gt(variance, hn::Zero(wide)),
                            hn::Max(variance, hn::Set(wide, std::numeric_limits<Real>::min())));
}

template <class Real>
HWY_FLATTEN void slide_down(const Plane<const float> pixels, std::int64_t window, const Columns out,
                            std::int64_t begin, std::int64_t end) {
  const Scratch<Moments<Real>> tails(out.means.rows);
  for (std::int64_t x = begin; x < end; x += full_lanes<Real>) {
    slide_moments<Real>(
        out.means.rows, window, tails.data(),
        [&](std::int64_t y, int part) HWY_ATTR { return load_part(pixels.row(y) + x, part); },
        [](std::int64_t, int, auto offset, auto squares)
            HWY_ATTR { return hn::MulAdd(offset, offset, squares); },
        [&](std::int64_t y, int part, auto mean, auto variance) HWY_ATTR {
          hn::Store(mean, wide, out.means.row(y) + x + part * full_lanes<double>);
          hn::Store(variance, wide, out.variances.row(y) + x + part * full_lanes<double>);
        });
  }
}

template <class Real>
HWY_FLATTEN void slide_down(const Plane<const double> pixels, std::int64_t window,
                            const Columns out, std::int64_t begin, std::int64_t end) {
  const Scratch<Scatter> tails(out.means.rows);
  for (std::int64_t x = begin; x < end; x += full_lanes<double>) {
    slide_summaries(
        out.means.rows, window, tails.data(),
        [&](std::int64_t y) HWY_ATTR {
          return Summary{hn::LoadU(wide, pixels.row(y) + x), hn::Zero(wide), hn::Zero(wide)};
        },
        [&](std::int64_t y, const Summary& column) HWY_ATTR {
          hn::Store(column.mean, wide, out.means.row(y) + x);
          hn::Store(column.mean_rest, wide, out.mean_rests.row(y) + x);
          hn::Store(column.variance, wide, out.variances.row(y) + x);
        });
  }
}

// One row for each lane from `top` on. Spare lanes repeat the last.
template <class Real, class T>
LaneOffsets<Real> rows_of(const Plane<T>& plane, std::int64_t top) {
  LaneOffsets<Real> offsets;
  for (std::int64_t lane = 0; lane < full_lanes<Real>; ++lane) {
    offsets[lane] = std::min(top + lane, plane.rows - 1) * plane.pitch;
  }
  return offsets;
}

// The planes have at most one row for each lane.
template <class Real>
HWY_FLATTEN void slide_across(const Columns& columns, std::int64_t window,
                              const Windows<Real>& out) {
  const Plane<Real>& variances = out.variances;
  const Plane<double>& means = out.means;
  constexpr std::int64_t lanes = full_lanes<double>;
  constexpr int parts = wide_parts<Real>;
  const std::int64_t outputs = variances.cols;
  const std::int64_t length = outputs + window - 1;
  const Scratch<double> buffer(3 * parts * length * lanes);
  const LaneImage<double> in_means{buffer.data(), parts, length};
  const LaneImage<double> in_variances{in_means.at(parts, 0), parts, length};
  const LaneImage<double> out_means{in_variances.at(parts, 0), parts, length};
  const Scratch<Real> found(outputs * full_lanes<Real>);
  const Scratch<Moments<Real>> tails(std::min(outputs, window));
  for (int part = 0; part < parts; ++part) {
    const LaneOffsets<double> rows = rows_of<double>(columns.means, part * lanes);
    interleave<double>({.data = columns.means.data, .dtype = DType::float64, .row_stride = length},
                       rows, {in_means.at(part, 0), 1, length});
    interleave<double>(
        {.data = columns.variances.data, .dtype = DType::float64, .row_stride = length}, rows,
        {in_variances.at(part, 0), 1, length});
  }
  Real* const out_variances = found.data();
  const bool wants_means = means.data != nullptr;
  for (std::int64_t left = 0; left < outputs; left += window) {
    slide_moments<Real>(
        std::min(window, outputs - left), window, tails.data(),
        [&](std::int64_t x, int part)
            HWY_ATTR { return hn::Load(wide, in_means.at(part, left + x)); },
        [&](std::int64_t x, int part, auto offset, auto squares) HWY_ATTR {
          return hn::Add(
              squares, hn::MulAdd(offset, offset, hn::Load(wide, in_variances.at(part, left + x))));
        },
        [&](std::int64_t x, int part, auto mean, auto variance) HWY_ATTR {
          if (wants_means) hn::Store(mean, wide, out_means.at(part, left + x));
          store_part(raised<Real>(variance), out_variances + (left + x) * full_lanes<Real>, part);
        });
  }
  deinterleave(out_variances, outputs, variances.data, rows_of<Real>(variances, 0));
  for (int part = 0; part < parts && wants_means; ++part) {
    deinterleave(out_means.at(part, 0), outputs, means.data, rows_of<double>(means, part * lanes));
  }
}

// The same for the columns of float64 pixels.
HWY_FLATTEN void slide_summaries_across(const Columns& columns, std::int64_t window,
                                        const Windows<double>& out) {
  const std::int64_t outputs = out.variances.cols;
  const std::int64_t length = outputs + window - 1;
  const Scratch<double> buffer(3 * length * full_lanes<double>);
  const LaneImage<double> lines{buffer.data(), 3, length};
  const Scratch<Scatter> tails(std::min(outputs, window));
  constexpr std::array planes{&Columns::means, &Columns::mean_rests, &Columns::variances};
  for (int k = 0; k < 3; ++k) {
    interleave<double>(
        {.data = (columns.*planes[k]).data, .dtype = DType::float64, .row_stride = length},
        rows_of<double>(columns.means, 0), {lines.at(k, 0), 1, length});
  }
  // A window's summary takes the place of its first element, which no later one reads.
  for (std::int64_t left = 0; left < outputs; left += window) {
    slide_summaries(
        std::min(window, outputs - left), window, tails.data(),
        [&](std::int64_t x) HWY_ATTR {
          return Summary{hn::Load(wide, lines.at(0, left + x)),
                         hn::Load(wide, lines.at(1, left + x)),
                         hn::Load(wide, lines.at(2, left + x))};
        },
        [&](std::int64_t x, const Summary& whole) HWY_ATTR {
          hn::Store(whole.mean, wide, lines.at(0, left + x));
          hn::Store(whole.mean_rest, wide, lines.at(1, left + x));
          hn::Store(raised<double>(whole.variance), wide, lines.at(2, left + x));
        });
  }
  for (int k = 0; k < 3; ++k) {
    const Plane<double>& plane = out.*planes[k];
    if (plane.data != nullptr)
      deinterleave(lines.at(k, 0), outputs, plane.data, rows_of<double>(plane, 0));
  }
}

template <class Pixel, class Real>
void slide_bands(const Plane<const Pixel>& pixels, Size window, const Windows<Real>& out) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  const Plane<Real>& variances = out.variances;
  if (pixels.rows == 1 && lanes > 1) {
    // Parts of a single row fill the lanes. The last reaches into the slack.
    const std::int64_t part = divide_up(variances.cols, lanes);
    return slide_bands<Pixel, Real>({pixels.data, lanes, part + window.cols - 1, part}, window,
                                    {{variances.data, lanes, part},
                                     {out.means.data, lanes, part},
                                     {out.mean_rests.data, lanes, part}});
  }
  // Short windows fill the lanes with several bands.
  const std::int64_t most_rows =
      std::min(variances.rows, window.rows * divide_up(4 * lanes, window.rows));
  const std::int64_t strips = divide_up(pixels.cols, lanes);
  const std::int64_t pitch = (divide_up(strips * lanes, 8) | 1) * 8;  // An odd number of lines.
  constexpr bool has_rests = std::is_same_v<Pixel, double>;
  const Scratch<double> buffer((has_rests ? 3 : 2) * most_rows * pitch);
  for (std::int64_t top = 0; top < variances.rows; top += most_rows) {
    const std::int64_t rows = std::min(most_rows, variances.rows - top);
    const auto plane = [&](int k) {
      return Plane<double>{&buffer[k * most_rows * pitch], rows, pixels.cols, pitch};
    };
    const Columns columns{plane(0), plane(1), has_rests ? plane(2) : Plane<double>{}};
    parallel_for(strips, 4.0 * static_cast<double>(rows + window.rows),
                 [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                   for (std::int64_t y = 0; y < rows; y += window.rows) {
                     slide_down<Real>(pixels.part({top + y}), window.rows,
                                      part_of(columns, {y, 0, std::min(window.rows, rows - y)}),
                                      begin * lanes, end * lanes);
                   }
                 });
    const Tiling runs{{rows, variances.cols}, {lanes, round_up(run_outputs, window.cols)}};
    parallel_for(runs.per_item(), 8.0 * static_cast<double>(std::min(pixels.cols, runs.tile.cols)),
                 [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                   for (TileCursor cursor(runs, begin); begin < end; ++begin, cursor.advance()) {
                     Rect rect = cursor.rect();
                     const Columns own = part_of(columns, rect);
                     rect.top += top;
                     if constexpr (has_rests) {
                       slide_summaries_across(own, window.cols, part_of(out, rect));
                     } else {
                       slide_across(own, window.cols, part_of(out, rect));
                     }
                   }
                 });
  }
}

}  // namespace

void slide_to_float(const Plane<const float>& pixels, Size window, const Windows<float>& out) {
  slide_bands(pixels, window, out);
}

void slide_to_double(const Plane<const float>& pixels, Size window, const Windows<double>& out) {
  slide_bands(pixels, window, out);
}

void slide_doubles(const Plane<const double>& pixels, Size window, const Windows<double>& out) {
  slide_bands(pixels, window, out);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {
namespace {

HWY_EXPORT(slide_to_float);
HWY_EXPORT(slide_to_double);
HWY_EXPORT(slide_doubles);

}  // namespace

void measure_windows(const Plane<const float>& pixels, Size window, const Windows<float>& out) {
  TILEWISE_DISPATCH(slide_to_float)(pixels, window, out);
}

void measure_windows(const Plane<const float>& pixels, Size window, const Windows<double>& out) {
  TILEWISE_DISPATCH(slide_to_double)(pixels, window, out);
}

void measure_windows(const Plane<const double>& pixels, Size window, const Windows<double>& out) {
  TILEWISE_DISPATCH(slide_doubles)(pixels, window, out);
}

}  // namespace tilewise::cpu
#endif
