// Gives each window of a region the root of its sum of squares, in one pass.
//
// A warp slides down a strip. Its lanes keep each column's sums in float64, and a window's sums are
// the difference of two running totals along the row. That loses the digits of a window that is far
// calmer than its strip. If it is not simply flat, window_moments must take over.
#pragma once

#include "cuda/transform/unit.cuh"

namespace tilewise::device {

constexpr ScanShape shape = TILEWISE_CONSTANTS;
constexpr int segments = shape.segments;
constexpr int lane_cols = shape.lane_cols;
constexpr int width = shape.regions.width;
using Element = TypeOf<shape.regions.type>;
using Row = Pack<Element, width>[segments][lane_cols / width];

// Of pixels less the pivot.
struct alignas(16) Sums {
  double plain = 0;
  double squares = 0;

  TILEWISE_DEVICE Sums operator+(const Sums& other) const {
    return {plain + other.plain, squares + other.squares};
  }
  TILEWISE_DEVICE Sums operator-(const Sums& other) const {
    return {plain - other.plain, squares - other.squares};
  }
  TILEWISE_DEVICE Sums of_lane(int lane) const {
    return {shuffle(plain, lane), shuffle(squares, lane)};
  }
};

class Strip {
 public:
  TILEWISE_DEVICE Strip(const ScanArguments& arguments, int item, int left)
      : arguments_(arguments),
        regions_(arguments.regions),
        region_(regions_.item(item)),
        item_(item),
        left_(left),
        lane_(thread_index() % warp_size) {}

  TILEWISE_DEVICE void slide(int begin, int end) {
    const int reach = arguments_.rows - arguments_.out_rows;
    Row entering;
    Row leaving;
    load(begin + reach, entering);
    pivot_ = sum_over_lanes<warp_size>(convert_pack<float>(entering[0][0]).values[0] / warp_size);
    TILEWISE_UNROLL_BY(divide_up(8, segments))
    for (int y = begin; y < begin + reach; ++y) {
      load(y, leaving);
      add<1>(leaving);
    }
    TILEWISE_UNROLL_BY(1)
    for (int y = begin; y < end; ++y) {
      add<1>(entering);
      load(y, leaving);
      if (y + 1 < end) load(y + 1 + reach, entering);
      total_up();
      sync_warp();
      if (any_in_warp(!store(y)) && !store_with_flats(y))
        raise_flag(arguments_.marks->has_doubtful_windows);
      sync_warp();
      add<-1>(leaving);
    }
  }

 private:
  // Of float64's 53 bits. The bound of ssd is the tighter one.
  static constexpr double most_loss = shape.is_about_template != 0 ? 0x1p24 : 0x1p28;

  TILEWISE_DEVICE int own_col(int i) const {
    return lane_ * lane_cols + i / lane_cols * shape.segment_cols + i % lane_cols;
  }

  // Lanes beyond the region repeat its last columns.
  TILEWISE_DEVICE void load(int y, Row& row) const {
    TILEWISE_UNROLL
    for (int i = 0; i < segments * lane_cols; i += width) {
      const int x = left_ + own_col(i);
      row[i / lane_cols][i % lane_cols / width] =
          load_pack<width>(region_ + regions_.offset(y, smaller(x, arguments_.cols - width)));
    }
  }

  template <int sign>
  TILEWISE_DEVICE void add(const Row& row) {
    TILEWISE_UNROLL
    for (int i = 0; i < segments * lane_cols; ++i) {
      const float pixel =
          convert_pack<float>(row[i / lane_cols][i % lane_cols / width]).values[i % width];
      const double offset = pixel - pivot_;
      columns_[i].plain += sign * offset;
      columns_[i].squares += sign * offset * offset;
      if constexpr (sign > 0) {
        equal_rows_[i] = pixel == latest_[i] ? equal_rows_[i] + 1 : 1;
        latest_[i] = pixel;
      }
    }
  }

  TILEWISE_DEVICE static int warp_start() {
    return thread_index() / warp_size * shape.warp_bytes();
  }

  // Of the columns before one.
  TILEWISE_DEVICE static Sums* total_before(int col) {
    return shared_at<Sums>(warp_start()) + shape.slot_of(col);
  }

  TILEWISE_DEVICE void total_up() {
    Sums before;
    TILEWISE_UNROLL
    for (int segment = 0; segment < segments; ++segment) {
      const Sums* own = columns_ + segment * lane_cols;
      const Sums all_own = (own[0] + own[1]) + (own[2] + own[3]);
      Sums total = all_own;
      TILEWISE_UNROLL
      for (int distance = 1; distance < warp_size; distance *= 2) {
        const Sums other = total.of_lane(larger(lane_ - distance, 0));
        if (lane_ >= distance) total = total + other;
      }
      total = total + before;
      before = total.of_lane(warp_size - 1);
      Sums* to = total_before(lane_ * lane_cols) + shape.slot_of(segment * shape.segment_cols);
      TILEWISE_UNROLL
      for (int k = lane_cols - 1; k >= 0; --k) to[k] = total = total - own[k];
    }
    if (lane_ == 0) *total_before(shape.strip_cols()) = before;
    least_spread_ = fmax(least_spread_, before.squares / most_loss);
  }

  TILEWISE_DEVICE int window_cols() const { return arguments_.cols - arguments_.out_cols + 1; }
  TILEWISE_DEVICE int outputs() const {
    return smaller(arguments_.strip_outputs, arguments_.out_cols - left_);
  }

  // `mean` is the window's less `pivot`.
  TILEWISE_DEVICE double about_template(double pivot, double mean) const {
    if constexpr (shape.is_about_template == 0) return -0.0;
    const portable::MaskMeasures& pattern =
        arguments_.mask_states[mask_of(arguments_.order, item_)].measures;
    const double apart = (pivot - pattern.pivot) + (mean - pattern.offset);
    return apart * apart * arguments_.pixels;
  }

  // The window of this lane among 32.
  TILEWISE_DEVICE double spread_of(int group) const {
    const int slot = group * shape.slot_of(warp_size);
    const Sums sums = total_before(lane_ + window_cols())[slot] - total_before(lane_)[slot];
    const double mean = sums.plain * arguments_.share;
    return sums.squares - sums.plain * mean + about_template(pivot_, mean);
  }

  // These three give whether this lane's roots are sure.
  TILEWISE_DEVICE bool store_root(int y, int x, double spread, double least) const {
    const auto narrowed = static_cast<float>(spread);
    (arguments_.roots + (Long{item_} * arguments_.out_rows + y) * arguments_.out_cols + left_)[x] =
        sqrt(narrowed);
    return spread >= least && (spread == 0 || (narrowed > 0x1p-100F && narrowed < 0x1p100F));
  }

  TILEWISE_DEVICE bool store(int y) const {
    bool is_sure = true;
    TILEWISE_UNROLL_BY(2)
    for (int x = lane_, group = 0; x < outputs(); x += warp_size, ++group) {
      is_sure &= store_root(y, x, spread_of(group), least_spread_);
    }
    return is_sure;
  }

  // Goes from the right, where it knows the next column that differs from its neighbour.
  TILEWISE_DEVICE bool store_with_flats(int y) const {
    float* values = shared_at<float>(warp_start() + shape.values_start());
    TILEWISE_UNROLL
    for (int i = 0; i < segments * lane_cols; ++i) {
      const bool is_flat = equal_rows_[i] > arguments_.rows - arguments_.out_rows;
      values[own_col(i)] = is_flat ? latest_[i] : static_cast<float>(nan(""));
    }
    sync_warp();
    bool is_sure = true;
    int last_equal = shape.strip_cols() - 1;
    TILEWISE_UNROLL_BY(1)
    for (int group = shape.strip_cols() / warp_size - 1; group >= 0; --group) {
      const int x = group * warp_size + lane_;
      const float value = values[x];
      const unsigned ends = lanes_where(value != values[smaller(x + 1, shape.strip_cols() - 1)]);
      if (ends >> lane_ != 0) last_equal = x + lowest_bit(ends >> lane_);
      if (x < outputs()) {
        const bool is_flat = isfinite(value) && last_equal - x >= window_cols() - 1;
        is_sure &= store_root(y, x, is_flat ? 0 + about_template(value, 0) : spread_of(group),
                              is_flat ? 0 : least_spread_);
      }
      last_equal = shuffle(last_equal, 0);
    }
    return is_sure;
  }

  const ScanArguments& arguments_;
  Reader<shape.regions> regions_;
  const Element* region_;
  int item_;
  int left_;
  int lane_;
  double pivot_ = 0;
  double least_spread_ = 0;
  Sums columns_[segments * lane_cols];
  float latest_[segments * lane_cols] = {};
  int equal_rows_[segments * lane_cols] = {};  // To the latest.
};

TILEWISE_DEVICE void scan(const ScanArguments& arguments) {
  const int warp = block_index() * (shape.threads / warp_size) + thread_index() / warp_size;
  const Division strip = divide(warp, arguments.strips);
  const Division run = divide(strip.quotient, arguments.runs);
  if (run.quotient >= arguments.items) return;
  const int begin = run.remainder * arguments.run;
  Strip(arguments, run.quotient, strip.remainder * arguments.strip_outputs)
      .slide(begin, smaller(begin + arguments.run, arguments.out_rows));
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.threads, shape.bounds.resident_blocks)
scan_moments(TILEWISE_PARAMETER ScanArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  scan(arguments);
}
