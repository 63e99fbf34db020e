// dot. Lanes run along the rows, into four accumulators. Small items are taken in runs along the
// last batch axis, so that a run costs one conversion and one choice of vector width.
//
// A large item is halved until no accumulator takes more than 128 terms, and the halves are added
// pairwise. When there are few items, threads take the nodes of that same tree, so how deep they
// enter it changes no bit.
#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/load.hpp"
#include "cpu/scratch.hpp"
#include "cpu/target.hpp"
#include "cpu/tiling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dot.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/row_ends-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t max_accumulator_terms = 128;
constexpr std::int64_t max_block_pixels = 4096;
constexpr std::int64_t min_task_pixels = 16384;
constexpr std::int64_t wanted_tasks = 256;

// The same block of consecutive items, with dense rows.
template <class Real>
struct Blocks {
  const Real* first;
  std::int64_t item_stride;
  std::int64_t row_stride;
};

template <class Real>
HWY_NOINLINE void dot_blocks(Blocks<Real> a, Blocks<Real> b, std::int64_t items, Size size,
                             Real* out) {
  with_fitting_tag<Real>(size.cols, [=](auto d) HWY_ATTR {
    constexpr std::int64_t lanes = lanes_of<decltype(d)>;
    const std::int64_t last = size.cols - lanes;
    const auto counted = hn::FirstN(d, static_cast<std::size_t>(lanes - size.cols % lanes));
    for (std::int64_t item = 0; item < items; ++item) {
      const Real* a_row = a.first + item * a.item_stride;
      const Real* b_row = b.first + item * b.item_stride;
      const auto add_products = [&](std::int64_t x, auto& sum) HWY_ATTR {
        sum = hn::MulAdd(hn::LoadU(d, a_row + x), hn::LoadU(d, b_row + x), sum);
      };
      hn::Vec<decltype(d)> sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      for (std::int64_t y = 0; y < size.rows; ++y, a_row += a.row_stride, b_row += b.row_stride) {
        std::int64_t x = 0;
        for (; x + 3 * lanes <= last; x += 4 * lanes) {
          for (int i = 0; i < 4; ++i) add_products(x + i * lanes, sums[i]);
        }
        for (int i = 0; i < 3; ++i) {
          if (x > last) break;
          add_products(x, sums[i]);
          x += lanes;
        }
        if (x == size.cols) continue;
        const auto products = hn::Mul(hn::LoadU(d, a_row + last), hn::LoadU(d, b_row + last));
        sums[3] = hn::Add(sums[3], hn::IfThenZeroElse(counted, products));
      }
      const auto total = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
      out[item] = hn::GetLane(hn::SumOfLanes(d, total));
    }
  });
}

// Whether `dot_blocks` may take the rectangle in one piece. A row gives an accumulator one term
// for every four vectors, and one for its end.
template <class Real>
bool is_block(const Rect& rect) {
  return rect.rows * rect.cols <= max_block_pixels &&
         rect.rows * (rect.cols / (4 * full_lanes<Real>)+1) <= max_accumulator_terms;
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
        converted_(max_block_pixels) {}

  // The items lie along the last batch axis, and have at most max_block_pixels in all.
  [[nodiscard]] Blocks<Real> read(std::int64_t item, std::int64_t items, const Rect& rect) const {
    const std::int64_t offset = batch_.offset(operand_.batch_strides, item);
    if (has_rows_of<Real>(operand_)) {
      const auto* data = static_cast<const Real*>(operand_.data);
      return {data + offset + rect.top * operand_.row_stride + rect.left, item_stride_,
              operand_.row_stride};
    }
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
  Scratch<Real> converted_;
};

template <class Real>
struct Pair {
  explicit Pair(const DotProblem& problem)
      : a(problem.batch, problem.a), b(problem.batch, problem.b) {}

  void dot_run(std::int64_t item, std::int64_t items, const Rect& block, Real* out) const {
    dot_blocks(a.read(item, items, block), b.read(item, items, block), items,
               {block.rows, block.cols}, out);
  }

  [[nodiscard]] Real dot(std::int64_t item, const Rect& rect) const {
    Real sum = 0;
    if (is_block<Real>(rect)) {
      dot_run(item, 1, rect, &sum);
      return sum;
    }
    const auto [first, second] = halves(rect);
    sum = dot(item, first);
    return sum + dot(item, second);
  }

  Reader<Real> a;
  Reader<Real> b;
};

double nanoseconds(std::int64_t pixels) { return 4 + 0.3 * static_cast<double>(pixels); }

template <class Real>
void dot_small_items(const DotProblem& problem, const Rect& whole, Real* result) {
  const Batch& batch = problem.batch;
  const std::int64_t extent = batch.rank == 0 ? 1 : batch.extents[batch.rank - 1];
  const std::int64_t max_run = max_block_pixels / problem.a.pixels();
  parallel_for(batch.count(), nanoseconds(problem.a.pixels()),
               [&](std::int64_t item, std::int64_t end) HWY_ATTR {
                 const Pair<Real> pair(problem);
                 while (item < end) {
                   const std::int64_t run = std::min({max_run, end - item, extent - item % extent});
                   pair.dot_run(item, run, whole, result + item);
                   item += run;
                 }
               });
}

template <class Real>
void dot_large_items(const DotProblem& problem, const Rect& whole, Real* result) {
  const std::int64_t items = problem.batch.count();
  int depth = 0;
  while (items << (depth + 1) <= wanted_tasks &&
         problem.a.pixels() >> (depth + 1) >= min_task_pixels) {
    ++depth;
  }
  std::array<Real, wanted_tasks> partial{};
  Real* sums = depth == 0 ? result : partial.data();
  parallel_for(items << depth, nanoseconds(problem.a.pixels() >> depth),
               [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                 const Pair<Real> pair(problem);
                 for (std::int64_t task = begin; task < end; ++task) {
                   Rect node = whole;
                   for (int bit = depth - 1; bit >= 0; --bit) {
                     node = (task >> bit & 1) == 0 ? halves(node).first : halves(node).second;
                   }
                   sums[task] = pair.dot(task >> depth, node);
                 }
               });
  while (depth-- > 0) {
    Real* parents = depth == 0 ? result : sums;
    for (std::int64_t i = 0; i < items << depth; ++i) parents[i] = sums[2 * i] + sums[2 * i + 1];
  }
}

template <class Real>
void dot_as(DotProblem problem) {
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

void run(const DotProblem& problem) { TILEWISE_DISPATCH(run_dot)(problem); }

}  // namespace tilewise::cpu
#endif
