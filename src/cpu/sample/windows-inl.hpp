// Opens windows of the extended images: in place where a kernel can read them so, and else staged
// in a buffer, which the next window reuses. Included once for each target.
#if defined(TILEWISE_CPU_WINDOWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_WINDOWS_INL
#undef TILEWISE_CPU_WINDOWS_INL
#else
#define TILEWISE_CPU_WINDOWS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <optional>
#include <type_traits>

#include "cpu/runtime/scratch.hpp"
#include "cpu/sample/canvas.hpp"
#include "cpu/sample/split-inl.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/simd/row_loader-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// A window is a `rect` of the plane that starts `offset` elements into the images.
template <class Real>
class WindowOpener {
 public:
  explicit WindowOpener(const Sampling& sampling)
      : images_(sampling.source()),
        extension_(sampling.extension),
        channels_(sampling.result.channels),
        is_linear_(sampling.interpolation == Interpolation::linear),
        staged_(max_staged_pixels) {}

  // It also has room for a tile's patches.
  [[nodiscard]] Real* buffer() const { return staged_.data(); }

  [[nodiscard]] bool is_inside(const Rect& rect) const {
    return rect.top >= 0 && rect.top + rect.rows <= images_.rows && rect.left >= 0 &&
           rect.left + rect.cols <= images_.cols;
  }

  // A window of Real. Gives nothing if staging would cost more than a patch for each point.
  [[nodiscard]] std::optional<Window> open_window(std::int64_t offset, const Rect& rect,
                                                  std::int64_t points) const {
    if (images_.dtype == dtype_of<Real>() && can_index(rect)) return in_place(offset, rect);
    if (rect.rows * rect.cols > std::min(max_staged_pixels, 32 * points + 1024))
      return std::nullopt;
    load_rect(images_, offset, rect, extension_, staged_.data(), rect.cols);
    return Window{staged_.data(), rect.cols, dtype_of<Real>()};
  }

  // Shrinking an image skips most of its pixels, so narrow ones are not converted beforehand.
  [[nodiscard]] std::optional<Window> open_any_window(std::int64_t offset, const Rect& rect,
                                                      std::int64_t points) const {
    constexpr std::int64_t min_pixels_a_point = 4;
    const DType dtype = images_.dtype;
    const bool is_narrow = dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::int16;
    if (std::is_same_v<Real, float> && is_linear_ && is_narrow &&
        rect.rows * rect.cols > min_pixels_a_point * points) {
      // Two taps are read as four bytes.
      const std::int64_t spare_cols = dtype == DType::uint8 ? 2 : 0;
      if (can_index({rect.top, rect.left, rect.rows, rect.cols + spare_cols}))
        return in_place(offset, rect);
    }
    return open_window(offset, rect, points);
  }

  // A window of interleaved bytes, of which two taps are read as eight.
  [[nodiscard]] std::optional<Window> open_bytes(std::int64_t offset, const Rect& rect) const {
    if (HWY_TARGET == HWY_SCALAR || !std::is_same_v<Real, float>) return std::nullopt;
    if (can_index({rect.top, rect.left, rect.rows, rect.cols + 1}, channels_))
      return in_place(offset, rect);
    return stage_bytes(offset, rect);
  }

  // A window of the images' own type.
  [[nodiscard]] std::optional<Window> open_unconverted(std::int64_t offset,
                                                       const Rect& rect) const {
    if (can_index(rect, channels_)) return in_place(offset, rect);
    const bool has_zeros = extension_.boundary != Boundary::constant ||
                           std::bit_cast<std::uint64_t>(extension_.fill) == 0;
    if (!has_zeros && !has_rows_of_bytes(images_, channels_, extension_)) return std::nullopt;
    return stage_bytes(offset, rect);
  }

 private:
  static constexpr std::int64_t max_staged_pixels = 32 * tile_capacity;

  [[nodiscard]] bool can_index(const Rect& rect, std::int64_t channels = 1) const {
    return is_inside(rect) && images_.col_stride == channels &&
           rect.rows * std::abs(images_.row_stride) + rect.cols * channels <=
               std::numeric_limits<std::int32_t>::max();
  }

  [[nodiscard]] Window in_place(std::int64_t offset, const Rect& rect) const {
    offset += rect.top * images_.row_stride + rect.left * images_.col_stride;
    return {static_cast<const std::byte*>(images_.data) + offset * size_of(images_.dtype),
            images_.row_stride, images_.dtype, images_.col_stride};
  }

  // The images' rows are flat, and each byte of the fill is that same number.
  [[nodiscard]] std::optional<Window> stage_bytes(std::int64_t offset, const Rect& rect) const {
    const std::int64_t size = size_of(images_.dtype);
    const std::int64_t stride = rect.cols * channels_;
    if (rect.rows * rect.cols >= max_staged_pixels * std::int64_t{sizeof(float)} /
                                     std::max<std::int64_t>(channels_ * size, 4))
      return std::nullopt;
    Operand bytes = images_;
    bytes.dtype = DType::uint8;
    bytes.row_stride *= size;
    bytes.col_stride *= size;
    RowLoader<std::uint8_t> loader(bytes, channels_ * size, extension_);
    auto* const staged = reinterpret_cast<std::uint8_t*>(staged_.data());
    for (std::int64_t y = 0; y < rect.rows; ++y)
      loader.load(offset * size, rect.top + y, rect.left, rect.cols, staged + y * stride * size);
    return Window{staged, stride, images_.dtype, channels_};
  }

  const Operand& images_;
  Extension extension_;
  std::int64_t channels_;
  bool is_linear_;
  Scratch<Real> staged_;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
