// One page of a TIFF: what its tags say, and its pixels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "files.hpp"
#include "formats/tiff_file.hpp"
#include "tilewise/view.hpp"

namespace tilewise::cli {

struct TiffPage {
  std::int64_t rows = 0;  // As stored, before the orientation.
  std::int64_t cols = 0;
  std::int64_t samples = 1;
  bool interleaved = false;
  int bits = 0;
  DType dtype = DType::uint8;
  int orientation = ORIENTATION_TOPLEFT;

  // [samples, rows, cols] as a viewer shows them.
  [[nodiscard]] Dims shape() const;

  [[nodiscard]] bool is_packed() const { return bits != 8 * size_of(dtype); }

  // Whether the stored order is that of `shape`.
  [[nodiscard]] bool is_in_order() const {
    return !interleaved && orientation == ORIENTATION_TOPLEFT;
  }
};

// These concern libtiff's current directory, and `describe_page` comes first.
TiffPage describe_page(const TiffFile& tiff);
void check_page_is_whole(const TiffFile& tiff, const TiffPage& page, const InputFile& file);
void decode_page(TiffFile& tiff, const TiffPage& page, std::byte* stored);

// From the stored order to that of `TiffPage::shape`.
void put_in_order(const TiffPage& page, const std::byte* stored, std::byte* to);

}  // namespace tilewise::cli
