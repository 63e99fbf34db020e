#include "formats/source.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilewise::cli {

Reader by_pages(std::int64_t page_size, DType dtype, Reader read_pages) {
  // A page that is asked for in parts, such as a colour at a time, is kept between them.
  return [=, read_pages = std::move(read_pages), kept = Array(), kept_page = std::int64_t{-1}](
             std::int64_t first, std::int64_t count, std::byte* to) mutable {
    const int size = size_of(dtype);
    while (count > 0) {
      const std::int64_t page = first / page_size;
      const std::int64_t skipped = first % page_size;
      std::int64_t taken = count / page_size * page_size;
      if (skipped == 0 && taken > 0) {
        read_pages(page, count / page_size, to);
      } else {
        if (kept_page < 0) kept = Array({page_size}, dtype);
        if (kept_page != page) read_pages(page, 1, bytes_of(kept));
        kept_page = page;
        taken = std::min(count, page_size - skipped);
        std::memcpy(to, bytes_of(kept) + skipped * size, taken * size);
      }
      first += taken;
      count -= taken;
      to += taken * size;
    }
  };
}

}  // namespace tilewise::cli
