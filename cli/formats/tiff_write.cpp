// A page for each item. The whole shape is in the description, where tifffile also
// keeps it.
#include "failure.hpp"
#include "formats/sink.hpp"
#include "formats/tiff_file.hpp"

namespace tilewise::cli {
namespace {

constexpr std::int64_t most_pages = 1 << 20;  // libtiff reads no more.

void check_write(TiffFile& tiff, bool succeeded) {
  if (succeeded) return;
  fail("cannot write it: {}", errno != 0 ? std::strerror(errno) : tiff.take_complaint());
}

int sample_format(DType dtype) {
  if (!is_integer(dtype)) return SAMPLEFORMAT_IEEEFP;
  return dtype == DType::uint8 ? SAMPLEFORMAT_UINT : SAMPLEFORMAT_INT;
}

void write_page(TiffFile& file, const Dims& page, DType dtype, int compression, std::byte* pixels) {
  TIFF* tiff = file.get();
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, compression);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, static_cast<std::uint32_t>(page[0]));
  TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, static_cast<std::uint32_t>(page[0]));
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, static_cast<std::uint32_t>(page[1]));
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, static_cast<int>(page[2]));
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * size_of(dtype));
  TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, sample_format(dtype));
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  if (page[2] == 2) {
    const std::uint16_t meaning = EXTRASAMPLE_UNSPECIFIED;
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &meaning);
  }
  errno = 0;
  const std::int64_t bytes = byte_count(page, dtype);
  check_write(file, TIFFWriteEncodedStrip(tiff, 0, pixels, bytes) == bytes &&
                        TIFFWriteDirectory(tiff) != 0);
}

}  // namespace

Sink write_tiff(const OutputFile& file, const Part& part) {
  const Dims shape = part.shape();
  const std::int64_t pages = part.batch.product();
  if (shape.product() == 0) {
    fail("a TIFF cannot hold an empty result, of shape {}; use .npy or .mat", describe(shape));
  }
  if (pages > most_pages) {
    fail("a TIFF of {} pages could not be read again; use .npy or .mat", pages);
  }
  constexpr std::int64_t most_directory_bytes = 512;
  const bool is_big = byte_count(shape, part.dtype) + pages * most_directory_bytes > UINT32_MAX;
  errno = 0;
  const auto tiff = std::make_shared<TiffFile>(file.temporary_path(), is_big ? "w8" : "w");
  check_write(*tiff, tiff->get() != nullptr);
  const Dims page = part.page();
  const Dims described = joined(part.batch, axes(page, 0, page[2] == 1 ? 2 : 3));
  TIFFSetField(tiff->get(), TIFFTAG_IMAGEDESCRIPTION,
               fmt::format("{{\"shape\": [{}]}}", listed(described)).c_str());

  const DType dtype = part.dtype;
  // If the later pages would fit between the first two directories, tifffile assumes that they
  // directly follow the first, and reads rubbish. It assumes nothing of compressed pages.
  const bool is_tiny = pages > 1 && (pages - 1) * byte_count(page, dtype) <= most_directory_bytes;
  const int compression = is_tiny ? COMPRESSION_ADOBE_DEFLATE : COMPRESSION_NONE;
  return {.write = [=](const std::vector<Array>& arrays) {
    for (std::int64_t at = 0; at < arrays[0].shape().product(); at += page.product()) {
      write_page(*tiff, page, dtype, compression, bytes_of(arrays[0]) + at * size_of(dtype));
    }
  }};
}

}  // namespace tilewise::cli
