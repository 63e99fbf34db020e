// Rows of an extended picture, with their colours interleaved. Included once for each target.
#if defined(TILEWISE_CPU_ROW_LOADER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_ROW_LOADER_INL
#undef TILEWISE_CPU_ROW_LOADER_INL
#else
#define TILEWISE_CPU_ROW_LOADER_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <type_traits>

#include "core/picture/colours.hpp"
#include "core/portable/boundary.hpp"
#include "cpu/runtime/blocks.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/simd/row_ends-inl.hpp"
#include "cpu/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// Whether the images' rows are runs of bytes, and the fill could be one of them.
inline bool has_rows_of_bytes(const Operand& images, std::int64_t channels,
                              const Extension& extension) {
  const double fill = extension.boundary == Boundary::constant ? extension.fill : 0;
  return images.dtype == DType::uint8 && has_flat_rows(images, channels) && fill >= 0 &&
         fill <= 255 && fill == static_cast<int>(fill);
}

// T is float or double, or an integer if the images have rows of bytes.
template <class T>
class RowLoader {
 public:
  RowLoader(const Operand& images, std::int64_t channels, const Extension& extension)
      : images_(images),
        channels_(channels),
        extension_(extension),
        is_flat_(has_flat_rows(images, channels)) {}

  // `cols` pixels from (y, left) on, of the item that starts `offset` elements into the images.
  HWY_NOINLINE void load(std::int64_t offset, std::int64_t y, std::int64_t left, std::int64_t cols,
                         T* out) {
    if (left != left_ || cols != cols_) select(left, cols);
    const std::int64_t channels = channels_;
    const std::int64_t row = extended_index(y, images_.rows, extension_.boundary);
    const std::int64_t begin = row < 0 ? cols : begin_;
    const std::int64_t end = row < 0 ? cols : end_;
    offset += row * images_.row_stride;
    if (begin < end) convert(offset, left + begin, end - begin, out + begin * channels);
    if (extension_.boundary == Boundary::constant) {
      std::fill(out, out + begin * channels, fill_as<T>(extension_));
      std::fill(out + end * channels, out + cols * channels, fill_as<T>(extension_));
    } else if (copy_count_ >= 0) {
      for (const auto [to, from] : std::span(copies_).first(copy_count_)) out[to] = out[from];
    } else {
      for_each_margin(
          [&](std::int64_t x, std::int64_t col) { convert(offset, col, 1, out + x * channels); });
    }
  }

 private:
  // Calls `body(x, col)` for each pixel beside the image, and the column that it repeats.
  template <class Body>
  void for_each_margin(const Body& body) const {
    for (std::int64_t x = begin_ == 0 ? end_ : 0; x < cols_; x = x + 1 == begin_ ? end_ : x + 1) {
      body(x, extended_index(left_ + x, images_.cols, extension_.boundary));
    }
  }

  // Most margins are a few copies from their own row, and the same for all rows.
  void select(std::int64_t left, std::int64_t cols) {
    left_ = left;
    cols_ = cols;
    begin_ = std::clamp<std::int64_t>(-left, 0, cols);
    end_ = std::clamp(images_.cols - left, begin_, cols);
    copy_count_ = (cols - end_ + begin_) * channels_ <= std::ssize(copies_) ? 0 : -1;
    if (copy_count_ < 0 || extension_.boundary == Boundary::constant) return;
    for_each_margin([&](std::int64_t x, std::int64_t col) {
      if (col - left < begin_ || col - left >= end_) copy_count_ = -1;
      for (std::int64_t colour = 0; copy_count_ >= 0 && colour < channels_; ++colour) {
        copies_[copy_count_++] = {x * channels_ + colour, (col - left) * channels_ + colour};
      }
    });
  }

  void convert(std::int64_t offset, std::int64_t col, std::int64_t cols, T* out) const {
    offset += col * images_.col_stride;
    const std::int64_t count = cols * channels_;
    if (std::is_integral_v<T> || (is_flat_ && images_.dtype == DType::uint8)) {
      return widen(static_cast<const std::uint8_t*>(images_.data) + offset, count, out);
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (is_flat_ || channels_ == 1) {
        const Operand run{.data = images_.data,
                          .dtype = images_.dtype,
                          .cols = count,
                          .col_stride = is_flat_ ? 1 : images_.col_stride};
        return load_rect(run, offset, {0, 0, 1, count}, {}, out, count);
      }
      const Operand pixels{.data = images_.data,
                           .dtype = images_.dtype,
                           .rows = cols,
                           .cols = channels_,
                           .row_stride = images_.col_stride,
                           .col_stride = images_.plane_stride};
      load_rect(pixels, offset, {0, 0, cols, channels_}, {}, out, channels_);
    }
  }

  // A strip's rows are too short for the processor to foresee the next ones. With HWY_INLINE, g++
  // would drop the prefetch.
  void widen(const std::uint8_t* from, std::int64_t count, T* out) const {
    const hn::ScalableTag<T> d;
    constexpr std::int64_t lanes = full_lanes<T>;
    constexpr std::int64_t step = std::max<std::int64_t>(lanes, 32);
    const std::int64_t ahead = 4 * images_.row_stride;
    if (count < step) {
#pragma GCC unroll 1
      for (volatile T* to = out; count > 0; --count) *to++ = *from++;  // Too few to vectorise.
      return;
    }
    for (std::int64_t next = 0; next < count; next += step) {
      const std::int64_t x = std::min(next, count - step);
      prefetch(from + x, ahead);
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < step; i += lanes)
        hn::StoreU(load_widened(d, from + x + i), d, out + x + i);
    }
  }

  const Operand& images_;
  std::int64_t channels_;
  Extension extension_;
  bool is_flat_;

  // The latest columns, of which those in [begin, end) lie in the image.
  std::int64_t left_ = 0;
  std::int64_t cols_ = 0;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
  std::array<std::array<std::int64_t, 2>, 64> copies_;  // NOLINT(*-member-init)
  std::int64_t copy_count_ = 0;  // Negative if the margins are not such copies.
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
