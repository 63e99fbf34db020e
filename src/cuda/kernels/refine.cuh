// Refines shifts by the template's gradients (core/portable/gradient.hpp).
//
// A block is one warp, and takes one item, a piece of the template at a time. Lanes turn columns
// and then rows of the region into spline coefficients. Then each walks down a column of the
// template with the 5 x 5 coefficients around it, and all the correlations, in registers.
#pragma once

#include "indexing.cuh"
#include "motion_parameters.hpp"
#include "sums.cuh"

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

// Stores the spline coefficients of `pixel(0)` to `pixel(count - 1)`, less those of the run-in.
template <int count, int stride, class Pixel>
TILEWISE_DEVICE void filter_line(Real* to, const Pixel& pixel) {
  constexpr auto pole = static_cast<Real>(portable::spline_pole);
  constexpr auto start = static_cast<Real>(portable::spline_start);
  Real line[count];
  TILEWISE_UNROLL
  for (int i = 0; i < count; ++i) line[i] = pixel(i);
  line[0] *= start;
  TILEWISE_UNROLL
  for (int i = 1; i < count; ++i) line[i] += pole * line[i - 1];
  line[count - 1] *= start;
  TILEWISE_UNROLL
  for (int i = count - 2; i >= spline_run_in; --i) {
    line[i] += pole * line[i + 1];
    if (i < count - spline_run_in) to[(i - spline_run_in) * stride] = line[i];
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
  TILEWISE_DEVICE const Pair* correlate() const {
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
    const Real pivot = convert<Real>(*first);
    const int rows = shape.one_piece != 0 ? shape.piece_rows : search_.template_rows;
    sync_block();
    TILEWISE_UNROLL_BY(1)
    for (int x = thread_index(); x < shape.pattern_cols(); x += warp_size) {
      const int col = min(max(left + x - template_margin, 0), search_.template_cols - 1);
      Real column[shape.pattern_rows()];
      TILEWISE_UNROLL
      for (int y = 0; y < shape.pattern_rows(); ++y) {
        const int row = min(max(top + y - template_margin, 0), rows - 1);
        column[y] = convert<Real>(first[templates_.offset(row, col)]);
      }
      TILEWISE_UNROLL
      for (int y = 0; y < shape.pattern_rows(); ++y) {
        pattern()[y * shape.pattern_cols() + x] = column[y] - pivot;
      }
    }
    sync_block();
  }

  TILEWISE_DEVICE void load_spline(int top, int left) const {
    const auto* first = regions_.item(block_index());
    const Real pivot = convert<Real>(first[regions_.offset(corner_.y, corner_.x)]);
    TILEWISE_UNROLL_BY(1)
    for (int x = thread_index(); x < shape.region_cols(); x += warp_size) {
      const int col = mirrored(corner_.x + left + x - region_margin, search_.region_cols());
      filter_line<shape.region_rows(), shape.spline_pitch()>(spline() + x, [&](int y) {
        const int row = mirrored(corner_.y + top + y - region_margin, search_.region_rows());
        return convert<Real>(first[regions_.offset(row, col)]) - pivot;
      });
    }
    sync_block();
    TILEWISE_UNROLL_BY(1)
    for (int y = thread_index(); y < shape.spline_rows(); y += warp_size) {
      Real* row = spline() + y * shape.spline_pitch();
      filter_line<shape.region_cols(), 1>(row, [row](int x) { return row[x]; });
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
      body(y, *pixel, Pair{gradient(1), gradient(shape.pattern_cols())});
    }
  }

  TILEWISE_DEVICE portable::GradientSums<Real> sum_gradients() const {
    portable::GradientSums<Real> sums;
    for_each_piece([&](int top, int left) {
      load_pattern(top, left);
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
};

}  // namespace tilewise::device

using namespace tilewise::device;

TILEWISE_KERNEL(warp_size, shape.bounds.resident_blocks)
refine(TILEWISE_PARAMETER LocateArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  wait_for_previous_kernel();
  if (arguments.findings.status(block_index()) != tilewise::portable::statuses::ok) return;
  Pair& shift = arguments.findings.shift<Real>(block_index());
  const Pair start = shift;
  const Pair* correlations = Refiner(arguments, start).correlate();
  if (thread_index() == 0) {
    shift = tilewise::portable::refined_shift(start, arguments.search, correlations);
  }
}
