// Refines shifts by the template's gradients (core/portable/motion/gradient.hpp).
//
// A block is one warp, and takes one item, a piece of the template at a time. Lanes turn columns
// and then rows of the region into spline coefficients. Then each walks down a column of the
// template with the 5 x 5 coefficients around it, and all the correlations, in registers.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/motion/parameters.hpp"

namespace tilewise::device {

constexpr RefineShape shape = TILEWISE_CONSTANTS;
using Real = TypeOf<shape.real>;
using Pair = portable::Xy<Real>;
using portable::region_margin;
using portable::spline_run_in;
using portable::spline_taps;
using portable::template_margin;

// Folds once, which is right wherever the spline has weight.
TILEWISE_DEVICE int mirrored(int index, int size) {
  return max(size - 1 - abs(size - 1 - abs(index)), 0);
}

// Stores the image's pixel at `row_of(y)` and `col_of(x)`, less the pivot, as to[y * pitch + x]. A
// lane takes whole columns, with many loads in flight.
template <int rows, int cols, int pitch, Access access, class RowOf, class ColOf>
TILEWISE_DEVICE void load_piece(Real* to, const Reader<access>& reader,
                                const TypeOf<access.type>* image, Real pivot, const RowOf& row_of,
                                const ColOf& col_of) {
  constexpr int own_cols = divide_up(cols, warp_size);
  constexpr int at_once = divide_up(rows, divide_up(rows * own_cols, 32));
  TILEWISE_UNROLL_BY(1)
  for (int top = 0; top < rows; top += at_once) {
    TypeOf<access.type> pixels[at_once * own_cols];
    TILEWISE_UNROLL
    for (int k = 0; k < at_once * own_cols; ++k) {
      const int x = smaller(thread_index() + k % own_cols * warp_size, cols - 1);
      pixels[k] = image[reader.offset(row_of(top + k / own_cols), col_of(x))];
    }
    TILEWISE_UNROLL
    for (int k = 0; k < at_once * own_cols; ++k) {
      const int y = top + k / own_cols;
      const int x = thread_index() + k % own_cols * warp_size;
      if (y < rows && x < cols) to[y * pitch + x] = convert<Real>(pixels[k]) - pivot;
    }
  }
}

// Replaces a line of pixels by their spline coefficients, less those of the run-in at either end.
template <int count, int stride>
TILEWISE_DEVICE void filter_line(Real* pixels) {
  constexpr auto pole = static_cast<Real>(portable::spline_pole);
  constexpr auto start = static_cast<Real>(portable::spline_start);
  Real line[count];
  TILEWISE_UNROLL
  for (int i = 0; i < count; ++i) line[i] = pixels[i * stride];
  line[0] *= start;
  TILEWISE_UNROLL
  for (int i = 1; i < count; ++i) line[i] += pole * line[i - 1];
  line[count - 1] *= start;
  TILEWISE_UNROLL
  for (int i = count - 2; i >= spline_run_in; --i) {
    line[i] += pole * line[i + 1];
    if (i < count - spline_run_in) pixels[(i - spline_run_in) * stride] = line[i];
  }
}

class Refiner {
 public:
  TILEWISE_DEVICE Refiner(const LocateArguments& arguments, const Pair& shift)
      : search_(arguments.search),
        regions_(arguments.regions),
        templates_(arguments.templates),
        corner_(portable::nearest_position(shift, search_)) {}

  // Returns the 5 x 5 correlations, in shared memory.
  TILEWISE_DEVICE const Pair* correlate() {
    scale_ = 1 / size_of_pattern();
    const portable::Blinding<Real> blinding(sum_gradients(), search_);
    Pair sums[spline_taps][spline_taps] = {};
    for_each_piece([&](int top, int left) {
      if constexpr (shape.one_piece == 0) load_pattern(top, left);
      load_spline(top, left);
      add_piece(top, left, blinding, sums);
    });
    return join_lanes(sums);
  }

 private:
  TILEWISE_DEVICE static Real* pattern() { return shared_at<Real>(0); }
  TILEWISE_DEVICE static Real* spline() {
    return pattern() + shape.pattern_rows() * shape.pattern_cols();
  }
  // Spare lanes repeat the last column.
  TILEWISE_DEVICE static int own_column() { return smaller(thread_index(), shape.piece_cols - 1); }

  template <class Body>
  TILEWISE_DEVICE void for_each_piece(const Body& body) const {
    if constexpr (shape.one_piece != 0) {
      body(0, 0);
    } else {
      for (int top = 0; top < search_.template_rows; top += shape.piece_rows) {
        for (int left = 0; left < search_.template_cols; left += shape.piece_cols) body(top, left);
      }
    }
  }

  // Both loads subtract one pixel, which keeps an offset out of the sums.
  TILEWISE_DEVICE void load_pattern(int top, int left) const {
    const auto* first = templates_.item(block_index());
    const auto clamped = [](int index, int size) { return min(max(index, 0), size - 1); };
    sync_block();
    load_piece<shape.pattern_rows(), shape.pattern_cols(), shape.pattern_cols()>(
        pattern(), templates_, first, convert<Real>(*first),
        [&](int y) { return clamped(top + y - template_margin, search_.template_rows); },
        [&](int x) { return clamped(left + x - template_margin, search_.template_cols); });
    sync_block();
  }

  TILEWISE_DEVICE void load_spline(int top, int left) const {
    const auto* first = regions_.item(block_index());
    load_piece<shape.region_rows(), shape.region_cols(), shape.spline_pitch()>(
        spline(), regions_, first, convert<Real>(first[regions_.offset(corner_.y, corner_.x)]),
        [&](int y) { return mirrored(corner_.y + top + y - region_margin, search_.region_rows()); },
        [&](int x) {
          return mirrored(corner_.x + left + x - region_margin, search_.region_cols());
        });
    // A lane filters the columns that it has loaded.
    TILEWISE_UNROLL_BY(1)
    for (int x = thread_index(); x < shape.region_cols(); x += warp_size) {
      filter_line<shape.region_rows(), shape.spline_pitch()>(spline() + x);
    }
    sync_block();
    TILEWISE_UNROLL_BY(1)
    for (int y = thread_index(); y < shape.spline_rows(); y += warp_size) {
      filter_line<shape.region_cols(), 1>(spline() + y * shape.spline_pitch());
    }
    sync_block();
  }

  // Calls `body(y, pixel, gradient)` down this lane's column, as far as the template goes.
  template <class Body>
  TILEWISE_DEVICE void for_each_pixel(int top, int left, const Body& body) const {
    if (thread_index() >= smaller(search_.template_cols - left, shape.piece_cols)) return;
    const int rows = shape.one_piece != 0 ? shape.piece_rows
                                          : smaller(search_.template_rows - top, shape.piece_rows);
    TILEWISE_UNROLL_BY(spline_taps)
    for (int y = 0; y < rows; ++y) {
      const Real* pixel =
          pattern() + (y + template_margin) * shape.pattern_cols() + template_margin + own_column();
      const auto gradient = [pixel](int step) {
        return portable::near_difference_weight * (pixel[step] - pixel[-step]) +
               (pixel[2 * step] - pixel[-2 * step]);
      };
      body(y, *pixel * scale_, Pair{gradient(1), gradient(shape.pattern_cols())} * scale_);
    }
  }

  // A template of one piece stays loaded from here on.
  TILEWISE_DEVICE Real size_of_pattern() const {
    Real size = 0;
    for_each_piece([&](int top, int left) {
      load_pattern(top, left);
      for_each_pixel(top, left, [&](int, Real pixel, const Pair&) { size += fabs(pixel); });
    });
    return sum_over_lanes<warp_size>(size);
  }

  TILEWISE_DEVICE portable::GradientSums<Real> sum_gradients() const {
    portable::GradientSums<Real> sums;
    for_each_piece([&](int top, int left) {
      if constexpr (shape.one_piece == 0) load_pattern(top, left);
      for_each_pixel(top, left, [&](int, Real pixel, const Pair& gradient) {
        sums = {sums.pixels + pixel, sums.squares + pixel * pixel, sums.gradients + gradient,
                sums.products + gradient * pixel};
      });
    });
    const auto join = [](Real term) { return sum_over_lanes<warp_size>(term); };
    return {join(sums.pixels),
            join(sums.squares),
            {join(sums.gradients.x), join(sums.gradients.y)},
            {join(sums.products.x), join(sums.products.y)}};
  }

  TILEWISE_DEVICE void add_piece(int top, int left, const portable::Blinding<Real>& blinding,
                                 Pair (&sums)[spline_taps][spline_taps]) const {
    Real around[spline_taps][spline_taps] = {};
    const auto push_row = [&](int y) {
      TILEWISE_UNROLL
      for (int j = 0; j < spline_taps; ++j) {
        TILEWISE_UNROLL
        for (int i = 1; i < spline_taps; ++i) around[i - 1][j] = around[i][j];
        around[spline_taps - 1][j] = spline()[y * shape.spline_pitch() + own_column() + j];
      }
    };
    TILEWISE_UNROLL
    for (int y = 0; y < spline_taps - 1; ++y) push_row(y);
    for_each_pixel(top, left, [&](int y, Real pixel, const Pair& gradient) {
      push_row(y + spline_taps - 1);
      const Pair blind = gradient - (blinding.gain * pixel + blinding.offset);
      TILEWISE_UNROLL
      for (int i = 0; i < spline_taps; ++i) {
        TILEWISE_UNROLL
        for (int j = 0; j < spline_taps; ++j) sums[i][j] = sums[i][j] + blind * around[i][j];
      }
    });
  }

  // Through shared memory, where a lane adds up one sum instead of taking part in all of them.
  TILEWISE_DEVICE static const Pair* join_lanes(const Pair (&sums)[spline_taps][spline_taps]) {
    constexpr int pitch = RefineShape::terms_pitch;
    Real* const totals = shared_at<Real>(0);
    Real* const terms = totals + RefineShape::correlations;
    sync_block();
    TILEWISE_UNROLL
    for (int k = 0; k < spline_taps * spline_taps; ++k) {
      terms[2 * k * pitch + thread_index()] = sums[k / spline_taps][k % spline_taps].x;
      terms[(2 * k + 1) * pitch + thread_index()] = sums[k / spline_taps][k % spline_taps].y;
    }
    sync_block();
    for (int k = thread_index(); k < RefineShape::correlations; k += warp_size) {
      Real total = 0;
      TILEWISE_UNROLL
      for (int lane = 0; lane < shape.piece_cols; ++lane) total += terms[k * pitch + lane];
      totals[k] = total;
    }
    sync_block();
    return shared_at<Pair>(0);
  }

  const portable::Search& search_;
  const Reader<shape.regions> regions_;
  const Reader<shape.templates> templates_;
  const portable::Xy<int> corner_;
  Real scale_ = 1;
};

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(warp_size, shape.bounds.resident_blocks)
refine(TILEWISE_PARAMETER LocateArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  wait_for_previous_kernel();
  if (!arguments.findings.has_peak(block_index())) return;
  Pair& shift = arguments.findings.shift<Real>(block_index());
  const Pair start = shift;
  const Pair* correlations = Refiner(arguments, start).correlate();
  if (thread_index() == 0) {
    shift = tilewise::portable::refined_shift(start, arguments.search, correlations);
  }
}
