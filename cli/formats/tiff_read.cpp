// A TIFF as a stack: which of its directories are pages, and which axes those form.
#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "failure.hpp"
#include "formats/source.hpp"
#include "formats/tiff_page.hpp"

namespace tilewise::cli {
namespace {

struct Stack {
  // "m": a mapped file would count as resident memory. "c": strips are read whole.
  explicit Stack(SharedFile input) : file(std::move(input)), tiff(file->path(), "rmc") {}

  SharedFile file;
  TiffFile tiff;
  TiffPage first;
  std::string description;                 // Of the first page.
  std::vector<std::uint64_t> directories;  // The offset of each page's.

  // Where the pixels start, if all pages follow the first without directories of their own.
  std::optional<std::int64_t> run_offset;
};

void check_directory(Stack& stack, bool was_read) {
  if (!was_read) fail("the file is truncated or damaged: {}", stack.tiff.take_complaint());
  stack.tiff.take_complaint();
  // libtiff takes a directory whose link to the next is cut off for the last.
  TIFF* tiff = stack.tiff.get();
  const bool is_big = TIFFIsBigTIFF(tiff) != 0;
  const std::int64_t offset = TIFFCurrentDirOffset(tiff);
  const std::uint64_t tags =
      number_in(stack.file->read(offset, is_big ? 8 : 2), TIFFIsBigEndian(tiff) != 0);
  stack.file->require(offset, is_big ? 16 + 20 * tags : 6 + 12 * tags);
}

std::string describe(const TiffPage& page) {
  const Dims shape = page.shape();
  return fmt::format("{} {}", cli::describe(axes(shape, page.samples == 1 ? 1 : 0, 3)),
                     name(page.dtype));
}

void add_page(Stack& stack) {
  const std::size_t number = stack.directories.size();
  const TiffPage page = concerning(fmt::format("page {}", number), [&] {
    const TiffPage described = describe_page(stack.tiff);
    check_page_is_whole(stack.tiff, described, *stack.file);
    return described;
  });
  if (number == 0) {
    stack.first = page;
    stack.description = stack.tiff.tag<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  } else if (page.shape() != stack.first.shape() || page.dtype != stack.first.dtype) {
    fail("its pages differ in size or type: page 0 is {} and page {} is {}", describe(stack.first),
         number, describe(page));
  }
  stack.directories.push_back(TIFFCurrentDirOffset(stack.tiff.get()));
}

// From the current directory on.
void add_pages(Stack& stack, std::uint32_t kinds_to_skip) {
  TIFF* tiff = stack.tiff.get();
  while (true) {
    if ((stack.tiff.tag<std::uint32_t>(TIFFTAG_SUBFILETYPE, 0) & kinds_to_skip) == 0)
      add_page(stack);
    if (TIFFLastDirectory(tiff) != 0) break;
    check_directory(stack, TIFFReadDirectory(tiff) != 0);
  }
}

void find_pages(Stack& stack) {
  TIFF* tiff = stack.tiff.get();
  check_directory(stack, tiff != nullptr);
  add_pages(stack, FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
  if (!stack.directories.empty()) return;

  // A reduced image keeps its mark when it is saved as a file of its own.
  check_directory(stack, TIFFSetDirectory(tiff, 0) != 0);
  if (stack.tiff.count<std::uint16_t>(TIFFTAG_SUBIFD) > 0) {
    fail("it has a thumbnail in front of the image, as a camera's raw file; export a plain TIFF");
  }
  add_pages(stack, 0);
}

// The numbers that follow `key`, as in "frames=5" or "[5, 201, 199]".
Dims numbers_after(std::string_view text, std::string_view key) {
  Dims numbers;
  const std::size_t found = text.find(key);
  if (found == text.npos) return numbers;
  const char* end = text.data() + text.size();
  for (const char* next = text.data() + found + key.size(); numbers.size() < Dims::capacity;) {
    next = std::find_if(next, end, [](char c) { return c != ' ' && c != ',' && c != '['; });
    std::int64_t number = 0;
    next = std::from_chars(next, end, number).ptr;
    if (number < 1) break;
    numbers.push_back(number);
  }
  return numbers;
}

// The axes of the pages, as ImageJ or tifffile noted them in the description.
std::optional<Dims> described_batch(const Stack& stack) {
  const std::string& text = stack.description;
  if (text.starts_with("ImageJ=")) {
    Dims batch;
    for (const std::string_view key : {"\nframes=", "\nslices=", "\nchannels="}) {
      const std::int64_t extent = numbers_after(text, key).product();
      if (extent > 1) batch.push_back(extent);
    }
    const Dims images = numbers_after(text, "\nimages=");
    return batch.product() == images.product() ? batch : images;
  }
  const TiffPage& page = stack.first;
  Dims page_axes = {page.rows, page.cols};
  if (page.samples > 1) {
    page_axes =
        page.interleaved ? joined(page_axes, {page.samples}) : joined({page.samples}, page_axes);
  }
  const Dims shape = numbers_after(text, "\"shape\":");
  const int batch_axes = shape.size() - page_axes.size();
  if (batch_axes < 0 || axes(shape, batch_axes, shape.size()) != page_axes) return std::nullopt;
  return axes(shape, 0, batch_axes);
}

// Beyond 4 GB ImageJ writes only the first page's directory, as tifffile does on request, and then
// the plain pixels of all pages.
void find_run(Stack& stack, const Dims& batch) {
  TIFF* tiff = stack.tiff.get();
  check_directory(stack, TIFFSetSubDirectory(tiff, stack.directories[0]) != 0);
  const std::uint64_t offset = TIFFGetStrileOffset(tiff, 0);
  if (offset < stack.directories[0] || TIFFIsTiled(tiff) != 0 || stack.first.is_packed() ||
      stack.tiff.is_compressed()) {
    return;
  }
  stack.run_offset = offset;
  concerning(fmt::format("its description lists {} pages", listed(batch, " x ")), [&] {
    stack.file->require(*stack.run_offset,
                        byte_count(joined(batch, stack.first.shape()), stack.first.dtype));
  });
}

Dims find_batch(Stack& stack) {
  const std::int64_t pages = std::ssize(stack.directories);
  if (const std::optional<Dims> batch = described_batch(stack)) {
    if (byte_count(*batch, DType::uint8) == pages) return *batch;
    if (pages == 1) find_run(stack, *batch);
    if (stack.run_offset) return *batch;
  }
  // A description may be stale, since programs copy it when they add or remove pages.
  return pages == 1 ? Dims{} : Dims{pages};
}

void read_page(Stack& stack, std::int64_t number, std::byte* to) {
  TiffPage page = stack.first;
  if (!stack.run_offset) {
    check_directory(stack, TIFFSetSubDirectory(stack.tiff.get(), stack.directories[number]) != 0);
    page = describe_page(stack.tiff);
    if (page.shape() != stack.first.shape() || page.dtype != stack.first.dtype) {
      fail("the file changed while it was being read");
    }
  }
  const Array buffer = page.is_in_order() ? Array() : Array(page.shape(), page.dtype);
  std::byte* stored = page.is_in_order() ? to : bytes_of(buffer);
  if (stack.run_offset) {
    const std::int64_t bytes = byte_count(page.shape(), page.dtype);
    stack.file->read(*stack.run_offset + number * bytes, bytes, stored);
    if (TIFFIsByteSwapped(stack.tiff.get()) != 0) {
      swap_byte_order(stored, page.shape().product(), page.dtype);
    }
  } else {
    decode_page(stack.tiff, page, stored);
  }
  if (!page.is_in_order()) put_in_order(page, stored, to);
}

}  // namespace

Source read_tiff(const SharedFile& file) {
  const auto stack = std::make_shared<Stack>(file);
  find_pages(*stack);
  const Dims batch = find_batch(*stack);
  const Dims page = stack->first.shape();
  const DType dtype = stack->first.dtype;
  const std::int64_t page_bytes = byte_count(page, dtype);
  const auto read_pages = [=](std::int64_t first, std::int64_t count, std::byte* to) {
    for (std::int64_t i = 0; i < count; ++i) {
      concerning(fmt::format("page {}", first + i),
                 [&] { read_page(*stack, first + i, to + i * page_bytes); });
    }
  };
  return {.shape = joined(batch, axes(page, page[0] == 1 ? 1 : 0, 3)),
          .dtype = dtype,
          .read = by_pages(page.product(), dtype, read_pages),
          // tifffile saves points [rows, cols, 2] as pages that are 2 wide.
          .pairs_are_planes = page[0] == 2 || page[2] != 2,
          .has_colour_pages = page[0] > 1};
}

}  // namespace tilewise::cli
