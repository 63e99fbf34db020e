// The horizontal half of a box sum. Included once for each target.
#if defined(TILEWISE_CPU_BOX_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_BOX_ROWS_INL
#undef TILEWISE_CPU_BOX_ROWS_INL
#else
#define TILEWISE_CPU_BOX_ROWS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "core/cutting.hpp"
#include "core/interrupt.hpp"
#include "core/portable/boundary.hpp"
#include "core/problem.hpp"
#include "core/spans.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/simd/row_ends-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

inline double row_nanoseconds(std::int64_t cols) { return 5 + 0.4 * static_cast<double>(cols); }

// Turns a window's sum into the result.
template <class T>
struct Finish {
  explicit Finish(const BoxProblem& problem)
      : mean(problem.mean), area(static_cast<T>(problem.window.rows * problem.window.cols)) {}

  template <class V>
  HWY_INLINE V operator()(V sum) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (mean) return hn::Div(sum, hn::Set(hn::DFromV<V>(), area));
    }
    return sum;
  }

  bool mean;
  T area;
};

// Integers wrap.
template <class T>
T multiplied(T value, std::int64_t times) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(value) * static_cast<std::uint64_t>(times));
  } else {
    return value * static_cast<T>(times);
  }
}

// Kahan's step: `excess` is what rounding has added to `sum`, and stays 0 for integers.
template <class V>
HWY_INLINE void add_compensated(V term, V& sum, V& excess) {
  const V corrected = hn::Sub(term, excess);
  const V next = hn::Add(sum, corrected);
  excess = hn::Sub(hn::Sub(next, sum), corrected);
  sum = next;
}

// Sums of a window's width along the rows of a strip of one image. Short rows are loaded and summed
// in groups, as one long row; a small image is one group, so rows that its extension repeats are
// summed once.
template <class T>
class RowSums {
 public:
  // Strips have at most `max_cols` outputs.
  RowSums(const BoxProblem& problem, std::int64_t max_cols)
      : problem_(problem),
        width_(problem.window.cols > max_cols + most_shared_cols ? max_cols : problem.window.cols),
        pitch_(max_cols + width_ - 1),
        group_rows_(group_rows_of(problem, pitch_)),
        pixels_(group_rows_ * pitch_ + 2 * lanes),
        sums_(std::max(group_rows_ * pitch_, group_elements) + 2 * lanes),
        fill_row_(max_cols + lanes) {
    if (width_ < least_strided_width) {
      plan_passes(width_);
    } else {
      plan_strided_passes();
    }
    std::fill_n(fill_row_.data(), max_cols + lanes,
                multiplied(fill_as<T>(problem.extension), problem.window.cols));
  }

  // The strip's first output is column `left` of the result.
  void select(std::int64_t item, std::int64_t left) {
    offset_ = problem_.batch.offset(problem_.images.batch_strides, item);
    left_ = left - problem_.padding.left;
    rows_ = 0;
    rows_in_place_ = count_rows_in_place();
    const std::int64_t next_item = std::min(item + 1, problem_.batch.count() - 1);
    next_offset_ = problem_.batch.offset(problem_.images.batch_strides, next_item);
  }

  // The pixels that take the place of the last row asked for in the next group, which may be the
  // next image's first.
  [[nodiscard]] HWY_INLINE Upcoming upcoming() const { return pixels_of(last_row_ + group_rows_); }

  // The same for a walk upwards.
  [[nodiscard]] HWY_INLINE Upcoming preceding() const { return pixels_of(last_row_ - group_rows_); }

  // The sums of row `y` of the extended image, until the next call. Whole vectors may be read.
  HWY_INLINE const T* row(std::int64_t y) {
    y = extended_index(y, problem_.images.rows, problem_.extension.boundary);
    if (y < 0) return fill_row_.data();
    last_row_ = y;
    if (y < rows_in_place_) {
      return static_cast<const T*>(problem_.images.data) +
             (offset_ + y * problem_.images.row_stride + left_);
    }
    if (y < top_ || y >= top_ + rows_) sum_group(y);
    return (pass_count_ == 0 ? pixels_.data() : sums_.data()) + (y - top_) * pitch_;
  }

 private:
  using Tag = hn::ScalableTag<T>;
  static constexpr std::int64_t lanes = lanes_of<Tag>;
  static constexpr std::int64_t group_elements = 8192 / sizeof(T);
  static constexpr std::int64_t most_shared_cols = 128;
  static constexpr std::int64_t least_strided_width = 128;
  static constexpr std::int64_t most_strided_terms = 64;
  static constexpr int max_terms = 8;

  // Adds `copies` of the last pass's sums, `shift` apart, and then `singles` pixels, `step` apart
  // from `first_single` on.
  struct Pass {
    int copies;
    std::int64_t shift;
    int singles;
    std::int64_t first_single;
    std::int64_t step;
  };

  [[nodiscard]] HWY_INLINE Upcoming pixels_of(std::int64_t y) const {
    const Operand& images = problem_.images;
    const std::int64_t start = y < images.rows
                                   ? offset_ + y * images.row_stride
                                   : next_offset_ + (y - images.rows) * images.row_stride;
    return {images, start + std::max<std::int64_t>(left_, 0) * images.col_stride};
  }

  // Pixels that are their own sums need no copy, as far as a vector stays within the image.
  [[nodiscard]] std::int64_t count_rows_in_place() const {
    const Operand& images = problem_.images;
    const bool is_inside = left_ >= 0 && left_ + pitch_ <= images.cols;
    if (problem_.window.cols > 1 || !has_rows_of<T>(images) || !is_inside) return 0;
    if (left_ + round_up(pitch_, lanes) <= images.cols) return images.rows;
    return images.has_dense_planes() ? images.rows - divide_up(lanes, images.cols) : 0;
  }

  static std::int64_t group_rows_of(const BoxProblem& problem, std::int64_t pitch) {
    const std::int64_t rows = problem.images.rows;
    const bool repeats = problem.padding.top > 0 && period_of(rows, problem.extension.boundary) > 0;
    if (repeats && rows * pitch <= 16 * group_elements) return rows;
    return part_length(rows, std::max<std::int64_t>(group_elements / pitch, 1));
  }

  void plan_passes(std::int64_t width) {
    if (width == 1) return;
    int copies = static_cast<int>(width);
    if (width >= max_terms) {
      copies = 4;
      for (const int other : {5, 3}) {
        if (width % 4 > 1 && width % other < width % copies) copies = other;
      }
    }
    plan_passes(width / copies);
    const int singles = static_cast<int>(width % copies);
    passes_[pass_count_++] = {copies, width / copies, singles, width - singles, 1};
  }

  // After the sums of every `stride_`th pixel, each pass quarters the step between the terms.
  void plan_strided_passes() {
    stride_ = 16;
    while (width_ / stride_ > most_strided_terms) stride_ *= 4;
    for (std::int64_t step = stride_ / 4; step > 0; step /= 4) {
      const int singles = static_cast<int>(width_ / step % 4);
      passes_[pass_count_++] = {4, step, singles, (width_ / step - singles) * step, step};
    }
  }

  HWY_NOINLINE void sum_group(std::int64_t y) {
    top_ = y < group_rows_ ? 0 : y / group_rows_ * group_rows_;
    rows_ = std::min(group_rows_, problem_.images.rows - top_);
    if (width_ == problem_.window.cols) {
      load({top_, left_, rows_, pitch_}, pixels_.data(), pitch_);
    } else {
      load_collapsed();
    }
    const T* narrower = pixels_.data();
    if (stride_ != 0) {
      sum_strided();
      narrower = sums_.data();
    }
    for (int i = 0; i < pass_count_; ++i, narrower = sums_.data()) {
      const Pass& pass = passes_[i];
      std::array<const T*, max_terms> terms{};
      for (int j = 0; j < pass.copies; ++j) terms[j] = narrower + j * pass.shift;
      for (int j = 0; j < pass.singles; ++j) {
        terms[pass.copies + j] = &pixels_[pass.first_single + j * pass.step];
      }
      const std::int64_t last_term = pass.first_single + (pass.singles - 1) * pass.step;
      add_terms<2>(terms, pass.copies + pass.singles, rows_ * pitch_ - last_term);
    }
  }

  // Suffix sums plus prefix sums, as down the columns, with `stride_` pixels for a row.
  void sum_strided() const {
    const Tag d;
    const std::int64_t stride = stride_;
    const std::int64_t reach = (width_ / stride - 1) * stride;
    const std::int64_t length = rows_ * pitch_ - reach;
    const T* pixels = pixels_.data();
    T* sums = sums_.data();
    for (std::int64_t block = 0; block < length; block += reach + stride) {
      for (std::int64_t first = block; first < std::min(block + stride, length); first += lanes) {
        auto suffix = hn::Zero(d);
        for (std::int64_t x = first + reach; x >= first; x -= stride) {
          suffix = hn::Add(suffix, hn::Load(d, pixels + x));
          hn::Store(suffix, d, sums + x);
        }
        auto prefix = hn::Zero(d);
        const std::int64_t end = std::min(first + reach + stride, length);
        for (std::int64_t x = first + stride; x < end; x += stride) {
          prefix = hn::Add(prefix, hn::Load(d, pixels + x + reach));
          hn::Store(hn::Add(hn::Load(d, sums + x), prefix), d, sums + x);
        }
      }
    }
  }

  // In place: a sum is stored behind all that later ones read.
  template <int Count>
  HWY_INLINE void add_terms(std::array<const T*, max_terms> terms, int count,
                            std::int64_t length) const {
    if constexpr (Count < max_terms) {
      if (count > Count) return add_terms<Count + 1>(terms, count, length);
    }
    T* sums = sums_.data();
    for (std::int64_t x = 0; x < length; x += lanes) {
      auto sum = hn::LoadU(Tag(), terms[0] + x);
      for (int i = 1; i < Count; ++i) sum = hn::Add(sum, hn::LoadU(Tag(), terms[i] + x));
      hn::Store(sum, Tag(), sums + x);
    }
  }

  void load(const Rect& rect, T* to, std::int64_t pitch) {
    if (rect.cols > 0) load_rect(problem_.images, offset_, rect, problem_.extension, to, pitch);
    unchecked_pixels_ += rect.rows * rect.cols;
    if (unchecked_pixels_ < 1 << 16) return;
    unchecked_pixels_ = 0;
    stop_if_interrupted();
  }

  // A window wider than the strip: the pixels that all of the strip's windows share are replaced
  // by their sum, which leaves windows of `width_`.
  void load_collapsed() {
    const std::int64_t shared = problem_.window.cols - width_ + 1;
    load({top_, left_, rows_, width_ - 1}, pixels_.data(), pitch_);
    load({top_, left_ + problem_.window.cols, rows_, pitch_ - width_}, &pixels_[width_], pitch_);
    for (std::int64_t y = 0; y < rows_; ++y) pixels_[y * pitch_ + width_ - 1] = 0;
    for (const Span& span :
         Spans(left_ + width_ - 1, shared, problem_.images.cols, problem_.extension.boundary)) {
      add_to_shared(span);
    }
  }

  // A span is loaded for several rows at once if it is short, and in pieces if it is long.
  void add_to_shared(const Span& span) {
    const Tag d;
    const std::int64_t cols = std::min(span.count, group_elements);
    const std::int64_t most_rows = group_elements / cols;
    for (std::int64_t y = 0, row = 0; y < rows_; ++y, row = row + 1 < most_rows ? row + 1 : 0) {
      auto sum = hn::Zero(d);
      auto excess = hn::Zero(d);
      for (std::int64_t done = 0; done < span.count; done += cols) {
        const Rect piece{top_ + y, span.first + done, std::min(most_rows, rows_ - y),
                         std::min(cols, span.count - done)};
        if (row == 0) load(piece, sums_.data(), cols);
        add_run(&sums_[row * cols], piece.cols, sum, excess);
      }
      T& shared = pixels_[y * pitch_ + width_ - 1];
      const T total = multiplied(hn::GetLane(hn::SumOfLanes(d, sum)), span.times);
      shared = hn::GetLane(hn::Add(hn::Set(d, shared), hn::Set(d, total)));
    }
  }

  // Compensation is slow, so it comes once for every few vectors.
  static HWY_INLINE void add_run(const T* terms, std::int64_t count, hn::Vec<Tag>& sum,
                                 hn::Vec<Tag>& excess) {
    const Tag d;
    for (std::int64_t x = 0; x < count;) {
      const std::int64_t end = std::min(x + 16 * lanes, count);
      auto part = hn::Zero(d);
      for (; x + lanes <= end; x += lanes) part = hn::Add(part, hn::LoadU(d, terms + x));
      if (x < end) {
        const auto inside = hn::FirstN(d, static_cast<std::size_t>(end - x));
        part = hn::Add(part, hn::IfThenElseZero(inside, hn::LoadU(d, terms + x)));
      }
      add_compensated(part, sum, excess);
      x = end;
    }
  }

  const BoxProblem& problem_;
  std::int64_t width_;
  std::int64_t pitch_;
  std::int64_t group_rows_;
  Scratch<T> pixels_;
  Scratch<T> sums_;
  Scratch<T> fill_row_;
  std::array<Pass, 16> passes_{};
  int pass_count_ = 0;
  std::int64_t stride_ = 0;  // 0 if the passes start from the pixels.

  std::int64_t offset_ = 0;
  std::int64_t next_offset_ = 0;
  std::int64_t last_row_ = 0;
  std::int64_t left_ = 0;
  std::int64_t top_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t rows_in_place_ = 0;
  std::int64_t unchecked_pixels_ = 0;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
