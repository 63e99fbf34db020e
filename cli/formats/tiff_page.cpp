#include "formats/tiff_page.hpp"

#include <algorithm>
#include <cstring>

#include "elements.hpp"
#include "failure.hpp"

namespace tilewise::cli {
namespace {

DType sample_type(int format, int bits) {
  if (format == SAMPLEFORMAT_COMPLEXINT || format == SAMPLEFORMAT_COMPLEXIEEEFP) {
    fail("its pixels are complex; save the real part, the imaginary part or the magnitude");
  }
  const bool is_float = format == SAMPLEFORMAT_IEEEFP;
  const bool is_signed = format == SAMPLEFORMAT_INT;
  if (is_float) {
    if (bits == 16) return DType::float16;
    if (bits == 32) return DType::float32;
    if (bits == 64) return DType::float64;
  } else if (is_signed) {
    if (bits == 8) return DType::int8;
    if (bits == 16) return DType::int16;
    if (bits == 32) return DType::int32;
    if (bits == 64) return DType::int64;
  } else {
    if (bits <= 8) return DType::uint8;
    if (bits <= 16) return DType::uint16;
    if (bits == 32) return DType::uint32;
    if (bits == 64) return DType::uint64;
  }
  fail("its pixels are {}-bit {}; save them with 16, 32 or 64 bits", bits,
       is_float ? "floats" : "integers");
}

void check_encoding(const TiffFile& tiff) {
  const auto compression = tiff.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  if (TIFFIsCODECConfigured(compression) == 0) {
    fail("libtiff lacks its compression, number {}; save it with Deflate or LZW", compression);
  }
  constexpr std::uint32_t metamorph_planes = 33629;
  if (tiff.tag<std::uint32_t>(TIFFTAG_IMAGEDEPTH, 1) != 1 ||
      tiff.count<std::uint32_t>(metamorph_planes) > 1) {
    fail("it is a volume or a MetaMorph stack in one page; save it with a page for each slice");
  }
  const auto colours = tiff.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const bool is_jpeg = compression == COMPRESSION_JPEG &&
                       tiff.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG, 0) != PLANARCONFIG_SEPARATE;
  if (colours == PHOTOMETRIC_YCBCR && is_jpeg) {
    TIFFSetField(tiff.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  } else if (colours == PHOTOMETRIC_YCBCR) {
    fail("its colours are YCbCr; save it as RGB or grey");
  } else if (colours == PHOTOMETRIC_LOGL || colours == PHOTOMETRIC_LOGLUV) {
    fail("its colours are LogLuv; save it as floats");
  }
}

// The strips or tiles of a page, in libtiff's order: by plane, then downwards, then across.
struct Blocks {
  Blocks(const TiffFile& tiff, const TiffPage& page)
      : tiled(TIFFIsTiled(tiff.get()) != 0),
        samples(page.interleaved ? page.samples : 1),
        rows(tiled ? tiff.tag<std::uint32_t>(TIFFTAG_TILELENGTH, 1)
                   : std::min<std::int64_t>(
                         tiff.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP, UINT32_MAX), page.rows)),
        cols(tiled ? tiff.tag<std::uint32_t>(TIFFTAG_TILEWIDTH, 1) : page.cols),
        row_bytes((cols * samples * page.bits + 7) / 8),
        grid{page.samples / samples, (page.rows + rows - 1) / rows, (page.cols + cols - 1) / cols} {
  }

  // How many rows of a block lie within the page, and what those decode to.
  [[nodiscard]] std::int64_t used_rows(const TiffPage& page, const Dims& index) const {
    return std::min(rows, page.rows - index[1] * rows);
  }
  [[nodiscard]] std::int64_t bytes(const TiffPage& page, const Dims& index) const {
    return byte_count({tiled ? rows : used_rows(page, index), row_bytes}, DType::uint8);
  }

  bool tiled;
  std::int64_t samples;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t row_bytes;
  Dims grid;
};

// Samples that do not fill whole bytes start at the highest bit, in either byte order.
template <class T>
void unpack(const std::byte* from, int bits, std::int64_t count, std::byte* to) {
  std::uint32_t pending = 0;
  int pending_bits = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    for (; pending_bits < bits; pending_bits += 8) {
      pending = pending << 8 | std::to_integer<std::uint32_t>(*from++);
    }
    pending_bits -= bits;
    reinterpret_cast<T*>(to)[i] = static_cast<T>(pending >> pending_bits & ((1U << bits) - 1));
  }
}

void copy_row(const TiffPage& page, const std::byte* from, std::int64_t count, std::byte* to) {
  if (!page.is_packed()) {
    std::memcpy(to, from, count * size_of(page.dtype));
  } else if (page.dtype == DType::uint8) {
    unpack<std::uint8_t>(from, page.bits, count, to);
  } else {
    unpack<std::uint16_t>(from, page.bits, count, to);
  }
}

}  // namespace

Dims TiffPage::shape() const {
  return orientation >= ORIENTATION_LEFTTOP ? Dims{samples, cols, rows} : Dims{samples, rows, cols};
}

TiffPage describe_page(const TiffFile& tiff) {
  check_encoding(tiff);
  const int samples = tiff.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  const int bits = tiff.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  const int planes = tiff.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  return {
      .rows = tiff.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0),
      .cols = tiff.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0),
      .samples = samples,
      .interleaved = samples > 1 && planes == PLANARCONFIG_CONTIG,
      .bits = bits,
      .dtype = sample_type(tiff.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT), bits),
      .orientation = tiff.tag<std::uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT)};
}

void check_page_is_whole(const TiffFile& tiff, const TiffPage& page, const InputFile& file) {
  const Blocks blocks(tiff, page);
  const bool is_raw = !tiff.is_compressed();
  for (std::int64_t block = 0; block < blocks.grid.product(); ++block) {
    const std::uint64_t offset = TIFFGetStrileOffset(tiff.get(), block);
    // libtiff shortens the count of an uncompressed strip to what the file has left.
    const std::uint64_t bytes = is_raw ? blocks.bytes(page, index_of(block, blocks.grid))
                                       : TIFFGetStrileByteCount(tiff.get(), block);
    if (offset == 0 || bytes == 0) fail("the file is truncated or damaged: pixels are missing");
    file.require(offset, bytes);
  }
}

void decode_page(TiffFile& tiff, const TiffPage& page, std::byte* stored) {
  const Blocks blocks(tiff, page);
  const Array buffer({blocks.rows, blocks.row_bytes}, DType::uint8);
  const auto read_block = blocks.tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  const std::int64_t pixel_bytes = blocks.samples * size_of(page.dtype);
  tiff.take_complaint();  // Any so far were about tags, and libtiff has got over them.
  for (std::int64_t block = 0; block < blocks.grid.product(); ++block) {
    const Dims index = index_of(block, blocks.grid);
    const std::int64_t bytes = blocks.bytes(page, index);
    const bool is_whole = read_block(tiff.get(), block, bytes_of(buffer), bytes) == bytes;
    if (const std::string complaint = tiff.take_complaint(); !is_whole || !complaint.empty()) {
      fail("its pixels are damaged: {}", complaint);
    }
    const std::int64_t top = index[0] * page.rows + index[1] * blocks.rows;
    const std::int64_t left = index[2] * blocks.cols;
    for (std::int64_t row = 0; row < blocks.used_rows(page, index); ++row) {
      copy_row(page, bytes_of(buffer) + row * blocks.row_bytes,
               std::min(blocks.cols, page.cols - left) * blocks.samples,
               stored + ((top + row) * page.cols + left) * pixel_bytes);
    }
  }
}

void put_in_order(const TiffPage& page, const std::byte* stored, std::byte* to) {
  const std::int64_t step = page.interleaved ? page.samples : 1;
  StridedMatrix shown{page.rows, page.cols, page.cols * step, step};
  if (page.orientation >= ORIENTATION_LEFTTOP) {
    shown = {shown.cols, shown.rows, shown.col_stride, shown.row_stride};
  }
  // In both groups of four orientations, the first stored pixel is shown at the top left, top
  // right, bottom right and bottom left.
  const int corner = (page.orientation - 1) % 4;
  std::int64_t start = 0;
  if (corner == 1 || corner == 2) {
    start += (shown.cols - 1) * shown.col_stride;
    shown.col_stride *= -1;
  }
  if (corner == 2 || corner == 3) {
    start += (shown.rows - 1) * shown.row_stride;
    shown.row_stride *= -1;
  }
  const int size = size_of(page.dtype);
  const std::int64_t pixels = page.rows * page.cols;
  for (std::int64_t sample = 0; sample < page.samples; ++sample) {
    gather(stored + (start + sample * (page.interleaved ? 1 : pixels)) * size, shown, page.dtype,
           to + sample * pixels * size);
  }
}

}  // namespace tilewise::cli
