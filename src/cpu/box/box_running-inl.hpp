// Box sums of integers with long dense rows. Nothing rounds, so a sum may gain the pixels that
// enter its window and lose those that leave: first down the columns, straight from the image, and
// then along the row. Included once for each target.
#if defined(TILEWISE_CPU_BOX_RUNNING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_BOX_RUNNING_INL
#undef TILEWISE_CPU_BOX_RUNNING_INL
#else
#define TILEWISE_CPU_BOX_RUNNING_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/dispatch.hpp"
#include "core/portable/boundary.hpp"
#include "cpu/box/box_rows-inl.hpp"
#include "cpu/simd/transpose-inl.hpp"
#include "cpu/simd/writer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// Gives each lane the sum of those up to it, on top of `total`, which gains them all. Vectors have
// at most two blocks, since shuffles across blocks are slow.
template <class D>
HWY_INLINE hn::Vec<D> running_sums([[maybe_unused]] D d, hn::Vec<D> values, hn::Vec<D>& total) {
#if HWY_TARGET == HWY_SCALAR
  return total = hn::Add(total, values);
#else
  constexpr int side = block_lanes<hn::TFromD<D> >;
  values = hn::Add(values, hn::ShiftLeftLanes<1>(d, values));
  if constexpr (side == 4) values = hn::Add(values, hn::ShiftLeftLanes<2>(d, values));
  auto blocks = hn::Broadcast<side - 1>(values);
  if constexpr (lanes_of<D> > side) {
    const auto others = hn::SwapAdjacentBlocks(blocks);
    values = hn::Add(values, hn::IfThenZeroElse(hn::FirstN(d, side), others));
    blocks = hn::Add(blocks, others);
  }
  return hn::Add(values, std::exchange(total, hn::Add(total, blocks)));
#endif
}

template <class D, class Out>
HWY_INLINE void store_widened(hn::Vec<D> values, D d, Out* to, std::int64_t count) {
  if constexpr (std::is_same_v<hn::TFromD<D>, Out>) {
    store_at_most(values, d, to, count);
  } else if constexpr (lanes_of<D> <= full_lanes<Out>) {
    const hn::Rebind<Out, D> wide;
    store_at_most(hn::PromoteTo(wide, values), wide, to, count);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const hn::Half<D> half;
    constexpr std::int64_t lanes = lanes_of<D> / 2;
    store_widened(hn::LowerHalf(half, values), half, to, count);
    if (count > lanes) store_widened(hn::UpperHalf(half, values), half, to + lanes, count - lanes);
#endif
  }
}

// Narrower pixels need sums of 64 bits only in windows of over 30,000.
template <class Pixel, class T>
constexpr bool has_running_sums =
    is_tuned<Pixel> && std::is_integral_v<Pixel> && (sizeof(T) == 4 || sizeof(Pixel) == 4);

// The padding is filled in pixel by pixel, and the columns' sums should stay in a near cache.
template <class T>
bool suits_running_sums(const BoxProblem& problem) {
  const Operand& images = problem.images;
  const bool has_type = with_element_type(images.dtype, []<class Pixel>(std::type_identity<Pixel>) {
    return has_running_sums<Pixel, T>;
  });
  return has_type && images.col_stride == 1 && images.cols >= 64 && images.cols <= 1 << 14 &&
         problem.window.cols <= images.cols / 4;
}

// Sums bands of whole rows in T, for a result of Out.
template <class T, class Out>
class RunningSums {
 public:
  explicit RunningSums(const BoxProblem& problem)
      : problem_(problem),
        left_(round_up(problem.padding.left + 1, lanes)),
        size_(left_ + problem.images.cols + problem.window.cols + lanes),
        columns_(size_),
        writer_(problem.batch, problem.result, problem.result.cols) {}

  void sum(std::int64_t item, const Rect& band, std::int64_t first_output) {
    const std::int64_t offset = problem_.batch.offset(problem_.images.batch_strides, item);
    const std::int64_t height = problem_.window.rows;
    const std::int64_t top = band.top - problem_.padding.top;
    const auto row = [&](std::int64_t y) {
      return extended_index(y, problem_.images.rows, problem_.extension.boundary);
    };
    // The window starts full of fill, whose rows are those of index -1.
    std::fill_n(columns_.data(), size_, multiplied(fill_as<T>(problem_.extension), height));
    for (std::int64_t i = 0; i < height - 1 + band.rows; ++i) {
      const std::int64_t entering = row(top + i);
      const std::int64_t leaving = i < height ? -1 : row(top + i - height);
      with_element_type(problem_.images.dtype, [&]<class Pixel>(
                                                   std::type_identity<Pixel>) HWY_ATTR {
        if constexpr (has_running_sums<Pixel, T>)
          move_down(static_cast<const Pixel*>(problem_.images.data) + offset, entering, leaving);
      });
      if (i < height - 1) continue;
      pad();
      sum_along(writer_.run(first_output, band.cols));
      first_output += band.cols;
    }
  }

 private:
  using Tag = hn::ScalableTag<T>;
  static constexpr std::int64_t lanes = lanes_of<Tag>;

  template <class Pixel>
  HWY_NOINLINE void move_down(const Pixel* image, std::int64_t entering, std::int64_t leaving) {
    const Tag d;
    const std::int64_t cols = problem_.images.cols;
    const std::int64_t pitch = problem_.images.row_stride;
    const auto fill = hn::Set(d, fill_as<T>(problem_.extension));
    T* const columns = &columns_[left_];
    const auto moved = [&](std::int64_t x) HWY_ATTR {
      const auto at = [&](std::int64_t y) HWY_ATTR {
        return y < 0 ? fill : load_widened(d, image + y * pitch + x);
      };
      prefetch(image, ((entering + 1) * pitch + x) * std::int64_t{sizeof(Pixel)});
      return hn::Add(hn::LoadU(d, columns + x), hn::Sub(at(entering), at(leaving)));
    };
    const auto last = moved(cols - lanes);  // It may overlap the one before.
    for (std::int64_t x = 0; x < cols - lanes; x += lanes) hn::Store(moved(x), d, columns + x);
    hn::StoreU(last, d, columns + cols - lanes);
  }

  // Constant padding stays as it started.
  void pad() {
    const Boundary boundary = problem_.extension.boundary;
    if (boundary == Boundary::constant) return;
    const std::int64_t cols = problem_.images.cols;
    const std::int64_t end =
        problem_.result.cols + problem_.window.cols - 1 - problem_.padding.left;
    T* const columns = &columns_[left_];
    for (std::int64_t x = -problem_.padding.left; x < 0; ++x)
      columns[x] = columns[extended_index(x, cols, boundary)];
    for (std::int64_t x = cols; x < end; ++x)
      columns[x] = columns[extended_index(x, cols, boundary)];
  }

  // From the window before the first, whose own first column cancels whatever it holds.
  void sum_along(Out* out) const {
    const hn::CappedTag<T, 32 / sizeof(T)> d;
    constexpr std::int64_t step = lanes_of<decltype(d)>;
    const std::int64_t width = problem_.window.cols;
    const std::int64_t cols = problem_.result.cols;
    const T* const leaving = &columns_[left_ - problem_.padding.left - 1];
    auto before = hn::Zero(d);
    for (std::int64_t x = 0; x < width; x += step) {
      const auto is_inside = hn::FirstN(d, static_cast<std::size_t>(std::min(width - x, step)));
      before = hn::Add(before, hn::IfThenElseZero(is_inside, hn::LoadU(d, leaving + x)));
    }
    before = hn::SumOfLanes(d, before);
    for (std::int64_t x = 0; x < cols; x += step) {
      const auto changes = hn::Sub(hn::LoadU(d, leaving + x + width), hn::LoadU(d, leaving + x));
      store_widened(running_sums(d, changes, before), d, out + x, cols - x);
    }
  }

  const BoxProblem& problem_;
  std::int64_t left_;  // Where the image's own columns start.
  std::int64_t size_;
  Scratch<T> columns_;
  Writer<Out> writer_;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
