#include <png.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <vector>

#include "failure.hpp"
#include "formats/source.hpp"

namespace tilewise::cli {
namespace {

// Finds a truncated file before any decoding, and an animation, of which libpng would return only
// the first frame.
void check_chunks(const InputFile& file) {
  constexpr std::int64_t signature_bytes = 8;
  constexpr std::int64_t framing_bytes = 12;  // Length, type and checksum.
  std::string type;
  for (std::int64_t offset = signature_bytes; type != "IEND";) {
    const std::string start = file.read(offset, framing_bytes);
    type = start.substr(4, 4);
    if (type == "acTL" && number_in(start.substr(8), true) > 1) {
      fail("it is an animated PNG; save its frames as a TIFF stack");
    }
    const std::int64_t length = framing_bytes + number_in(start.substr(0, 4), true);
    file.require(offset, length);
    offset += length;
  }
}

class Decoder {
 public:
  explicit Decoder(const InputFile& file)
      : contents_(file.read(0, file.size())),
        unread_(contents_),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, on_read);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }
  ~Decoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // [rows, columns, channels] as stored: no gamma, no scaling, and a palette's indices.
  Array decode() {
    guarded([&] { png_read_info(png_, info_); });
    const std::int64_t rows = png_get_image_height(png_, info_);
    const std::int64_t cols = png_get_image_width(png_, info_);
    const std::int64_t packed_row = png_get_rowbytes(png_, info_);
    constexpr std::int64_t best_deflate_ratio = 1032;
    if (byte_count({rows, packed_row}, DType::uint8) / best_deflate_ratio > std::ssize(contents_)) {
      fail("the PNG is damaged: it is too small for the {} x {} pixels that it claims", rows, cols);
    }
    guarded([&] {
      png_set_packing(png_);
      if (std::endian::native == std::endian::little) png_set_swap(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const Array pixels({rows, cols, png_get_channels(png_, info_)},
                       png_get_bit_depth(png_, info_) == 16 ? DType::uint16 : DType::uint8);
    std::vector<png_bytep> row_starts(rows);
    for (std::int64_t row = 0; row < rows; ++row) {
      row_starts[row] =
          static_cast<png_bytep>(pixels.view().data) + row * png_get_rowbytes(png_, info_);
    }
    guarded([&] {
      png_read_image(png_, row_starts.data());
      png_read_end(png_, nullptr);
    });
    return pixels;
  }

  // Empty unless the pixels are indices.
  [[nodiscard]] std::span<const png_color> palette() const {
    png_colorp colours = nullptr;
    int count = 0;
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) {
      png_get_PLTE(png_, info_, &colours, &count);
    }
    return {colours, static_cast<std::size_t>(count)};
  }

 private:
  // libpng leaves by longjmp, so `calls` must make nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG is damaged: {}", error_);
    calls();
  }

  static void on_error(png_structp png, const char* message) {
    static_cast<Decoder*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }

  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  static void on_read(png_structp png, png_bytep to, std::size_t bytes) {
    std::string_view& unread = static_cast<Decoder*>(png_get_io_ptr(png))->unread_;
    if (bytes > unread.size()) png_error(png, "it ends early");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(to), bytes));
  }

  std::string contents_;
  std::string_view unread_;
  std::string error_;
  png_structp png_;
  png_infop info_;
};

// In PNG a palette is compression, in any order that the encoder likes: the colours are the data.
Array looked_up(const Array& indices, std::span<const png_color> palette) {
  const bool is_grey = std::ranges::all_of(palette, [](const png_color& colour) {
    return colour.red == colour.green && colour.red == colour.blue;
  });
  const int channels = is_grey ? 1 : 3;
  const Array pixels({indices.shape()[0], indices.shape()[1], channels}, DType::uint8);
  std::uint8_t* to = pixels.values<std::uint8_t>().data();
  for (const std::uint8_t index : indices.values<std::uint8_t>()) {
    if (index >= palette.size()) fail("the PNG is damaged: its palette has no colour {}", index);
    const std::array colour = {palette[index].red, palette[index].green, palette[index].blue};
    to = std::copy_n(colour.begin(), channels, to);
  }
  return pixels;
}

}  // namespace

Source read_png(const SharedFile& file) {
  check_chunks(*file);
  Decoder decoder(*file);
  Array pixels = decoder.decode();
  if (!decoder.palette().empty()) pixels = looked_up(pixels, decoder.palette());

  const std::int64_t rows = pixels.shape()[0];
  const std::int64_t cols = pixels.shape()[1];
  const std::int64_t channels = pixels.shape()[2];
  const DType dtype = pixels.dtype();
  const auto read_channels = [=](std::int64_t first, std::int64_t count, std::byte* to) {
    gather(bytes_of(pixels) + first * size_of(dtype), {count, rows * cols, 1, channels}, dtype, to);
  };
  return {.shape = channels == 1 ? Dims{rows, cols} : Dims{channels, rows, cols},
          .dtype = dtype,
          .read = by_pages(rows * cols, dtype, read_channels),
          .pairs_are_planes = true};
}

}  // namespace tilewise::cli
