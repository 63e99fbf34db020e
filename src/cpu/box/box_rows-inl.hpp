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
#include "core/portable/boundary.hpp"
#include "core/problem.hpp"
#include "cpu/runtime/prefetch.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/simd/row_ends-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// A range of an extended axis that counts `times` over.
struct Span {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t times = 0;
};

// Spans of at most two periods, some perhaps empty, that hold the same pixels as a range of any
// length.
inline std::array<Span, 3> spans_of(std::int64_t first, std::int64_t count, std::int64_t size,
                                    Boundary boundary) {
  const auto repeated = [](std::int64_t from, std::int64_t length, std::int64_t times) {
    return Span{from, times > 0 ? length : 0, times};
  };
  const std::int64_t period = period_of(size, boundary);
  if (period > 0) return {repeated(first, period, count / period), {first, count % period, 1}, {}};
  const std::int64_t before = std::clamp<std::int64_t>(-first, 0, count);
  const std::int64_t after = std::clamp<std::int64_t>(first + count - size, 0, count);
  return {repeated(-1, 1, before),
          {first + before, count - before - after, 1},
          repeated(size, 1, after)};
}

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
        width_(std::min(problem.window.cols, std::max(max_cols, max_plain_width))),
        pitch_(max_cols + width_ - 1),
        group_rows_(group_rows_of(problem, pitch_)),
        pixels_(group_rows_ * pitch_ + 2 * lanes),
        sums_(group_rows_ * pitch_ + 2 * lanes),
        fill_row_(max_cols + lanes) {
    plan_passes(width_);
    std::fill_n(fill_row_.data(), max_cols + lanes,
                multiplied(fill_as<T>(problem.extension), problem.window.cols));
  }

  // The strip's first output is column `left` of the result.
  void select(std::int64_t item, std::int64_t left) {
    offset_ = problem_.batch.offset(problem_.images.batch_strides, item);
    left_ = left - problem_.padding.left;
    rows_ = 0;
    const std::int64_t next_item = std::min(item + 1, problem_.batch.count() - 1);
    next_offset_ = problem_.batch.offset(problem_.images.batch_strides, next_item);
  }

  // The pixels that take the place of the last row asked for in the next group, which may be the
  // next image's first.
  [[nodiscard]] HWY_INLINE Upcoming upcoming() const {
    const Operand& images = problem_.images;
    const std::int64_t y = last_row_ + group_rows_;
    const std::int64_t start = y < images.rows
                                   ? offset_ + y * images.row_stride
                                   : next_offset_ + (y - images.rows) * images.row_stride;
    return {images, start + std::max<std::int64_t>(left_, 0) * images.col_stride};
  }

  // The sums of row `y` of the extended image, until the next call. Whole vectors may be read.
  HWY_INLINE const T* row(std::int64_t y) {
    y = extended_index(y, problem_.images.rows, problem_.extension.boundary);
    if (y < 0) return fill_row_.data();
    last_row_ = y;
    if (y < top_ || y >= top_ + rows_) sum_group(y);
    return (pass_count_ == 0 ? pixels_.data() : sums_.data()) + (y - top_) * pitch_;
  }

 private:
  using Tag = hn::ScalableTag<T>;
  static constexpr std::int64_t lanes = lanes_of<Tag>;
  static constexpr std::int64_t max_plain_width = 256;
  static constexpr int max_terms = 8;

  // Widens windows of `width`: `copies` of them side by side, and then `singles` pixels.
  struct Pass {
    std::int64_t width;
    int copies;
    int singles;
  };

  static std::int64_t group_rows_of(const BoxProblem& problem, std::int64_t pitch) {
    constexpr std::int64_t group_elements = 8192 / sizeof(T);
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
    passes_[pass_count_++] = {width / copies, copies, static_cast<int>(width % copies)};
  }

  HWY_NOINLINE void sum_group(std::int64_t y) {
    top_ = y < group_rows_ ? 0 : y / group_rows_ * group_rows_;
    rows_ = std::min(group_rows_, problem_.images.rows - top_);
    if (width_ == problem_.window.cols) {
      load({top_, left_, rows_, pitch_}, pixels_.data());
    } else {
      load_collapsed();
    }
    const T* narrower = pixels_.data();
    for (int i = 0; i < pass_count_; ++i, narrower = sums_.data()) {
      const auto [width, copies, singles] = passes_[i];
      std::array<const T*, max_terms> terms{};
      for (int j = 0; j < copies; ++j) terms[j] = narrower + j * width;
      for (int j = 0; j < singles; ++j) terms[copies + j] = &pixels_[copies * width + j];
      add_terms<2>(terms, copies + singles, rows_ * pitch_ - (copies * width + singles - 1));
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

  void load(const Rect& rect, T* to) const {
    if (rect.cols > 0) load_rect(problem_.images, offset_, rect, problem_.extension, to, pitch_);
  }

  // A window wider than the strip: the pixels that all of the strip's windows share are replaced
  // by their sum, which leaves windows of `width_`.
  void load_collapsed() const {
    const std::int64_t shared = problem_.window.cols - width_ + 1;
    load({top_, left_, rows_, width_ - 1}, pixels_.data());
    load({top_, left_ + problem_.window.cols, rows_, pitch_ - width_}, &pixels_[width_]);
    for (std::int64_t y = 0; y < rows_; ++y) {
      pixels_[y * pitch_ + width_ - 1] = range_sum(top_ + y, left_ + width_ - 1, shared);
    }
  }

  [[nodiscard]] T range_sum(std::int64_t y, std::int64_t first, std::int64_t count) const {
    const Tag d;
    T* pixels = sums_.data();
    auto total = hn::Zero(d);
    for (const Span& span :
         spans_of(first, count, problem_.images.cols, problem_.extension.boundary)) {
      if (span.count == 0) continue;
      auto sum = hn::Zero(d);
      auto excess = hn::Zero(d);
      for (std::int64_t done = 0; done < span.count; done += pitch_) {
        const std::int64_t taken = std::min(pitch_, span.count - done);
        load({y, span.first + done, 1, taken}, pixels);
        hn::StoreU(hn::Zero(d), d, pixels + taken);
        for (std::int64_t x = 0; x < taken; x += lanes) {
          add_compensated(hn::Load(d, pixels + x), sum, excess);
        }
      }
      const T once = hn::GetLane(hn::SumOfLanes(d, sum));
      total = hn::Add(total, hn::Set(d, multiplied(once, span.times)));
    }
    return hn::GetLane(total);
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

  std::int64_t offset_ = 0;
  std::int64_t next_offset_ = 0;
  std::int64_t last_row_ = 0;
  std::int64_t left_ = 0;
  std::int64_t top_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
