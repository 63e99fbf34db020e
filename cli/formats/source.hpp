// What every reader returns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "elements.hpp"
#include "files.hpp"

namespace tilewise::cli {

// Copies `count` things, from number `first` on, to dense memory in the machine's byte order.
using Reader = std::function<void(std::int64_t first, std::int64_t count, std::byte* to)>;

// An array [..., rows, columns] that is read piece by piece.
struct Source {
  Dims shape;
  DType dtype = DType::float64;
  Reader read;  // Of elements, in row-major order.

  bool lacks_vectors = true;      // The format stores a vector as a matrix or as pages.
  bool pairs_are_planes = false;  // Points would be [..., 2, rows, columns] here.
  bool has_colour_pages = false;  // The axis before the images is that of the colours.
};

// A Reader of elements, from a Reader of whole pages of `page_size` elements.
Reader by_pages(std::int64_t page_size, DType dtype, Reader read_pages);

// The readers check all that they can without decoding the data, so a bad file is refused at once.
using SharedFile = std::shared_ptr<const InputFile>;
Source read_npy(const SharedFile& file);
Source read_tiff(const SharedFile& file);
Source read_png(const SharedFile& file);
Source read_mat(const SharedFile& file, const std::string& variable);  // Empty for the only one.

}  // namespace tilewise::cli
