// dot. Lanes run along the rows. Four items of the last batch axis go together, which keeps more
// streams of memory in flight and finds a shared operand in the first-level cache. Small items are
// taken in runs, so that a run costs one conversion and one choice of vector width.
//
// A large item is halved until no accumulator takes more than 200 terms, and the halves are added
// pairwise. When there are few items, threads take the nodes of that same tree.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/target.hpp"
#include "cpu/runtime/tiling.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/sums/sums.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sums/dot.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/row_ends-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int group_items = 4;
constexpr std::int64_t max_accumulator_terms = 200;
constexpr std::int64_t max_block_pixels = 4096;
constexpr std::int64_t min_task_pixels = 16384;
constexpr std::int64_t max_nodes = 512;

// The same block of consecutive items, with dense rows.
template <class Real>
struct Blocks {
  const Real* first;
  std::int64_t item_stride;
  std::int64_t row_stride;
};

// Count items that lie `spacing` apart, from `item` on. An item's own arithmetic is the same for
// any Count.
template <int Count, class D, class Real>
HWY_INLINE void dot_group(D d, const Blocks<Real>& a, const Blocks<Real>& b, std::int64_t item,
                          std::int64_t spacing, Size size, Real* out) {
  constexpr std::int64_t lanes = lanes_of<D>;
  const std::int64_t last = size.cols - lanes;
  const auto counted = hn::FirstN(d, static_cast<std::size_t>(lanes - size.cols % lanes));
  const std::int64_t a_gap = spacing * a.item_stride;
  const std::int64_t b_gap = spacing * b.item_stride;
  const Real* a_row = a.first + item * a.item_stride;
  const Real* b_row = b.first + item * b.item_stride;
  const auto add_products = [&](std::int64_t x, hn::Vec<D>* sums) HWY_ATTR {
    for (int i = 0; i < Count; ++i) {
      sums[i] = hn::MulAdd(hn::LoadU(d, a_row + i * a_gap + x), hn::LoadU(d, b_row + i * b_gap + x),
                           sums[i]);
    }
  };
  hn::Vec<D> even[Count];
  hn::Vec<D> odd[Count];
  for (int i = 0; i < Count; ++i) even[i] = odd[i] = hn::Zero(d);
  for (std::int64_t y = 0; y < size.rows; ++y, a_row += a.row_stride, b_row += b.row_stride) {
    std::int64_t x = 0;
    for (; x + lanes <= last; x += 2 * lanes) {
      add_products(x, even);
      add_products(x + lanes, odd);
    }
    if (x <= last) add_products(x, even);
    if (size.cols % lanes == 0) continue;
    for (int i = 0; i < Count; ++i) {
      const auto products =
          hn::Mul(hn::LoadU(d, a_row + i * a_gap + last), hn::LoadU(d, b_row + i * b_gap + last));
      odd[i] = hn::Add(odd[i], hn::IfThenZeroElse(counted, products));
    }
  }
  for (int i = 0; i < Count; ++i) {
    out[item + i * spacing] = hn::GetLane(hn::SumOfLanes(d, hn::Add(even[i], odd[i])));
  }
}

template <class Real>
HWY_NOINLINE void dot_blocks(Blocks<Real> a, Blocks<Real> b, std::int64_t items, Size size,
                             Real* out) {
  with_fitting_tag<Real>(size.cols, [=](auto d) HWY_ATTR {
    const std::int64_t groups = items / group_items;
    for (std::int64_t i = 0; i < groups; ++i) dot_group<group_items>(d, a, b, i, groups, size, out);
    for (std::int64_t i = groups * group_items; i < items; ++i)
      dot_group<1>(d, a, b, i, 0, size, out);
  });
}

// Whether `dot_blocks` may take the rectangle in one piece. A row gives an accumulator one term
// for every two vectors and one for its end, or two if it is shorter than a vector.
template <class Real>
bool is_block(const Rect& rect) {
  constexpr std::int64_t lanes = full_lanes<Real>;
  const std::int64_t row_terms = rect.cols < lanes ? 2 : rect.cols / (2 * lanes) + 1;
  return rect.rows * rect.cols <= max_block_pixels &&
         rect.rows * row_terms <= max_accumulator_terms;
}

std::pair<Rect, Rect> halves(const Rect& rect) {
  if (rect.rows > 1) {
    const std::int64_t rows = rect.rows / 2;
    return {{rect.top, rect.left, rows, rect.cols},
            {rect.top + rows, rect.left, rect.rows - rows, rect.cols}};
  }
  const std::int64_t cols = round_up(rect.cols / 2, 64);
  return {{rect.top, rect.left, 1, cols}, {rect.top, rect.left + cols, 1, rect.cols - cols}};
}

// One operand's blocks, in place or converted.
template <class Real>
class Reader {
 public:
  Reader(const Batch& batch, const Operand& operand)
      : batch_(batch),
        operand_(operand),
        item_stride_(batch.rank == 0 ? 0 : operand.batch_strides[batch.rank - 1]),
        is_one_value_(operand.rows == 1 && operand.col_stride == 0 && batch.count() == 1),
        converted_(group_items * max_block_pixels) {
    if (!is_one_value_) return;
    const std::int64_t cols = std::min(operand.cols, max_block_pixels);
    load_rect(operand, 0, {.rows = 1, .cols = 1}, {}, converted_.data(), 1);
    std::fill_n(&converted_[1], cols - 1, converted_[0]);
  }

  // The items lie along the last batch axis, and are no more than a group of the largest blocks.
  [[nodiscard]] Blocks<Real> read(std::int64_t item, std::int64_t items, const Rect& rect) const {
    const std::int64_t offset = batch_.offset(operand_.batch_strides, item);
    if (has_rows_of<Real>(operand_)) {
      const auto* data = static_cast<const Real*>(operand_.data);
      return {data + offset + rect.top * operand_.row_stride + rect.left, item_stride_,
              operand_.row_stride};
    }
    if (is_one_value_) return {converted_.data(), 0, rect.cols};
    const std::int64_t pixels = rect.rows * rect.cols;
    if (item_stride_ == 0) items = 1;
    if (operand_.rows == 1) {
      Operand item_per_row = operand_;
      item_per_row.rows = items;
      item_per_row.row_stride = item_stride_;
      load_rect(item_per_row, offset, {0, rect.left, items, rect.cols}, {}, converted_.data(),
                pixels);
    } else {
      for (std::int64_t i = 0; i < items; ++i) {
        load_rect(operand_, offset + i * item_stride_, rect, {}, &converted_[i * pixels],
                  rect.cols);
      }
    }
    return {converted_.data(), item_stride_ == 0 ? 0 : pixels, rect.cols};
  }

 private:
  const Batch& batch_;
  const Operand& operand_;
  std::int64_t item_stride_;
  bool is_one_value_;  // As in a plain sum. All its blocks are the same.
  Scratch<Real> converted_;
};

template <class Real>
struct Pair {
  using Sums = std::array<Real, group_items>;

  explicit Pair(const DotProblem& problem)
      : a(problem.batch, problem.a), b(problem.batch, problem.b) {}

  void dot_run(std::int64_t item, std::int64_t items, const Rect& block, Real* out) const {
    dot_blocks(a.read(item, items, block), b.read(item, items, block), items,
               {block.rows, block.cols}, out);
  }

  // For at most one group of items.
  [[nodiscard]] Sums dot(std::int64_t item, std::int64_t items, const Rect& rect) const {
    Sums sums{};
    if (is_block<Real>(rect)) {
      dot_run(item, items, rect, sums.data());
      return sums;
    }
    if (rect.rows * rect.cols > 1 << 20) stop_if_interrupted();
    const auto [first, second] = halves(rect);
    sums = dot(item, items, first);
    const Sums rest = dot(item, items, second);
    for (int i = 0; i < group_items; ++i) sums[i] += rest[i];
    return sums;
  }

  Reader<Real> a;
  Reader<Real> b;
};

double nanoseconds(std::int64_t pixels) { return 4 + 0.3 * static_cast<double>(pixels); }

std::int64_t last_extent(const Batch& batch) {
  return batch.rank == 0 ? 1 : batch.extents[batch.rank - 1];
}

template <class Real>
void dot_small_items(const DotProblem& problem, const Rect& whole, Real* result) {
  const std::int64_t extent = last_extent(problem.batch);
  const bool in_place = has_rows_of<Real>(problem.a) && has_rows_of<Real>(problem.b);
  const std::int64_t max_run =
      in_place ? extent
               : round_up(divide_up(max_block_pixels / 2, problem.a.pixels()), group_items);
  const auto dot_items = [&](std::int64_t item, std::int64_t end) HWY_ATTR {
    const Pair<Real> pair(problem);
    while (item < end) {
      const std::int64_t run = std::min({max_run, end - item, extent - item % extent});
      pair.dot_run(item, run, whole, result + item);
      item += run;
    }
  };
  parallel_for(problem.batch.count(), nanoseconds(problem.a.pixels()), dot_items);
}

template <class Real>
void dot_large_items(const DotProblem& problem, const Rect& whole, Real* result) {
  const std::int64_t items = problem.batch.count();
  const std::int64_t extent = last_extent(problem.batch);
  const Tiling groups{.item = {1, extent}, .tile = {1, group_items}};
  int depth = 0;
  while (items << (depth + 1) <= max_nodes &&
         problem.a.pixels() >> (depth + 1) >= min_task_pixels) {
    ++depth;
  }
  std::array<Real, max_nodes> partial{};
  Real* sums = depth == 0 ? result : partial.data();
  const auto dot_nodes = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    const Pair<Real> pair(problem);
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t path = task % (1 << depth);
      Rect node = whole;
      for (int bit = depth - 1; bit >= 0; --bit) {
        node = (path >> bit & 1) == 0 ? halves(node).first : halves(node).second;
      }
      const TileCursor group(groups, task >> depth);
      const std::int64_t first = group.first_pixel();
      const auto group_sums = pair.dot(first, group.rect().cols, node);
      for (int i = 0; i < group.rect().cols; ++i)
        sums[((first + i) << depth) + path] = group_sums[i];
    }
  };
  parallel_for(
      items / extent * groups.per_item() << depth,
      nanoseconds(std::min<std::int64_t>(extent, group_items) * problem.a.pixels() >> depth),
      dot_nodes);
  while (depth-- > 0) {
    Real* parents = depth == 0 ? result : sums;
    for (std::int64_t i = 0; i < items << depth; ++i) parents[i] = sums[2 * i] + sums[2 * i + 1];
  }
}

bool is_column_major(const Operand& operand) {
  return std::abs(operand.row_stride) < std::abs(operand.col_stride);
}

template <class Real>
void dot_as(DotProblem problem) {
  if (is_column_major(problem.a) && is_column_major(problem.b)) {
    problem.a = transposed(problem.a);
    problem.b = transposed(problem.b);
  }
  if (flattened(problem.a).rows == 1 && flattened(problem.b).rows == 1) {
    problem.a = flattened(problem.a);
    problem.b = flattened(problem.b);
  }
  const Rect whole{.rows = problem.a.rows, .cols = problem.a.cols};
  auto* result = static_cast<Real*>(problem.result.data);
  if (is_block<Real>(whole)) {
    dot_small_items(problem, whole, result);
  } else {
    dot_large_items(problem, whole, result);
  }
}

}  // namespace

void run_dot(const DotProblem& problem) {
  if (problem.result.dtype == DType::float32) {
    dot_as<float>(problem);
  } else {
    dot_as<double>(problem);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_dot);

void sum_products(const DotProblem& problem) { TILEWISE_DISPATCH(run_dot)(problem); }

}  // namespace tilewise::cpu
#endif
