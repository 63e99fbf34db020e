// Moments go down the columns, and then along the rows of those results with a row in each lane.
//
// For float32 pixels, as many windows as one is long share an element. Sums of the others less that
// one are kept in float64, which has digits to spare, and nothing is taken out of them. Float64
// pixels need the care of SlidingMoments.
#include "cpu/match/variances.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/interrupt.hpp"
#include "core/portable/sliding_moments.hpp"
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

// Of the columns of one band of windows.
struct Columns {
  Plane<double> means;
  Plane<double> variances;
};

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
                              const Plane<Real>& variances, const Plane<double>& means) {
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
  const auto least = hn::Set(wide, std::numeric_limits<Real>::min());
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
          // One that underflowed would pass for flat.
          store_part(hn::IfThenElseZero(hn::Gt(variance, hn::Zero(wide)), hn::Max(variance, least)),
                     out_variances + (left + x) * full_lanes<Real>, part);
        });
  }
  deinterleave(out_variances, outputs, variances.data, rows_of<Real>(variances, 0));
  for (int part = 0; part < parts && wants_means; ++part) {
    deinterleave(out_means.at(part, 0), outputs, means.data, rows_of<double>(means, part * lanes));
  }
}

template <class Real>
void slide_bands(const Plane<const float>& pixels, Size window, const Windows<Real>& out) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  const Plane<Real>& variances = out.variances;
  if (pixels.rows == 1 && lanes > 1) {
    // Parts of a single row fill the lanes. The last reaches into the slack.
    const std::int64_t part = divide_up(variances.cols, lanes);
    return slide_bands<Real>({pixels.data, lanes, part + window.cols - 1, part}, window,
                             {{variances.data, lanes, part}, {out.means.data, lanes, part}, {}});
  }
  // Short windows fill the lanes with several bands.
  const std::int64_t most_rows =
      std::min(variances.rows, window.rows * divide_up(4 * lanes, window.rows));
  const std::int64_t strips = divide_up(pixels.cols, lanes);
  const std::int64_t pitch = (divide_up(strips * lanes, 8) | 1) * 8;  // An odd number of lines.
  const Scratch<double> buffer(2 * most_rows * pitch);
  for (std::int64_t top = 0; top < variances.rows; top += most_rows) {
    const std::int64_t rows = std::min(most_rows, variances.rows - top);
    const Columns columns{{buffer.data(), rows, pixels.cols, pitch},
                          {&buffer[most_rows * pitch], rows, pixels.cols, pitch}};
    const auto part_of = [&](const Rect& rect) {
      return Columns{columns.means.part(rect), columns.variances.part(rect)};
    };
    parallel_for(strips, 4.0 * static_cast<double>(rows + window.rows),
                 [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                   for (std::int64_t y = 0; y < rows; y += window.rows) {
                     slide_down<Real>(pixels.part({top + y}), window.rows,
                                      part_of({y, 0, std::min(window.rows, rows - y)}),
                                      begin * lanes, end * lanes);
                   }
                 });
    const Tiling runs{{rows, variances.cols}, {lanes, round_up(run_outputs, window.cols)}};
    parallel_for(runs.per_item(), 8.0 * static_cast<double>(std::min(pixels.cols, runs.tile.cols)),
                 [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                   for (TileCursor cursor(runs, begin); begin < end; ++begin, cursor.advance()) {
                     Rect rect = cursor.rect();
                     const Columns own = part_of(rect);
                     rect.top += top;
                     slide_across(own, window.cols, variances.part(rect),
                                  out.means.data != nullptr ? out.means.part(rect) : out.means);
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

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {
namespace {

HWY_EXPORT(slide_to_float);
HWY_EXPORT(slide_to_double);

using Summary = portable::Summary<double>;

// Calls `emit(line, i, summary)` for each window of each line, whose elements are `read(line, i)`.
template <class Read, class Emit>
void slide_lines(std::int64_t lines, std::int64_t outputs, std::int64_t window, const Read& read,
                 const Emit& emit) {
  parallel_for(
      lines, 20.0 * static_cast<double>(outputs), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t line = begin; line < end; ++line) {
          const auto element = [&](std::int64_t i) { return read(line, i); };
          portable::SlidingMoments<double, decltype(element)> moments(element, 0,
                                                                      static_cast<int>(window));
          for (std::int64_t i = 0; i < outputs; ++i) {
            if (i % part_pixels == part_pixels - 1) stop_if_interrupted();
            emit(line, i,
                 moments.next(element(i + window - 1), element(std::max<std::int64_t>(i - 1, 0))));
          }
        }
      });
}

}  // namespace

void measure_windows(const Plane<const float>& pixels, Size window, const Windows<float>& out) {
  TILEWISE_DISPATCH(slide_to_float)(pixels, window, out);
}

void measure_windows(const Plane<const float>& pixels, Size window, const Windows<double>& out) {
  TILEWISE_DISPATCH(slide_to_double)(pixels, window, out);
}

void measure_windows(const Plane<const double>& pixels, Size window, const Windows<double>& out) {
  const Plane<double>& variances = out.variances;
  const Scratch<Summary> buffer(variances.rows * pixels.cols);
  const Plane<Summary> columns{buffer.data(), variances.rows, pixels.cols};
  slide_lines(
      pixels.cols, variances.rows, window.rows,
      [&](std::int64_t x, std::int64_t y) { return Summary{pixels.row(y)[x]}; },
      [&](std::int64_t x, std::int64_t y, const Summary& column) { columns.row(y)[x] = column; });
  slide_lines(
      variances.rows, variances.cols, window.cols,
      [&](std::int64_t y, std::int64_t x) { return columns.row(y)[x]; },
      [&](std::int64_t y, std::int64_t x, const Summary& whole) {
        variances.row(y)[x] = portable::square_of(whole.deviation);
        if (out.means.data == nullptr) return;
        out.means.row(y)[x] = whole.mean;
        out.mean_rests.row(y)[x] = whole.mean_rest;
      });
}

}  // namespace tilewise::cpu
#endif
