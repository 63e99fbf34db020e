// The buffers of a tile, and how threads share them.
#pragma once

#include <cstdint>

#include "core/parallel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {

template <class T>
struct Plane {
  T* data = nullptr;
  std::int64_t rows = 1;
  std::int64_t cols = 1;
  std::int64_t pitch = cols;

  [[nodiscard]] T* row(std::int64_t y) const { return data + y * pitch; }
  [[nodiscard]] Size size() const { return {rows, cols}; }
  [[nodiscard]] Plane part(const Rect& rect) const {
    return {row(rect.top) + rect.left, rect.rows, rect.cols, pitch};
  }
};

// Scans read up to this many values beyond the last, so buffers have room for them.
constexpr std::int64_t slack = 64;

// Scratch that starts at a given quarter of a page. A pass between lines that start alike would
// fill one set of the cache twice over, and take three times as long.
template <class T>
class Line {
 public:
  Line(std::int64_t count, std::uintptr_t quarter)
      : scratch_(count + slack + page_bytes / sizeof(T)), data_(scratch_.data()) {
    constexpr std::uintptr_t step = page_bytes / 4 + 128;
    const std::uintptr_t skipped =
        (quarter * step - reinterpret_cast<std::uintptr_t>(data_)) % page_bytes / sizeof(T);
    data_ += skipped;
  }

  [[nodiscard]] T* data() const { return data_; }
  T& operator[](std::int64_t index) const { return data_[index]; }

 private:
  static constexpr std::uintptr_t page_bytes = 4096;

  Scratch<T> scratch_;
  T* data_;
};

// Parts do not depend on the threads. They start at columns that are multiples of this.
constexpr std::int64_t part_pixels = 1 << 14;

template <class Body>
void for_each_part(Size size, const Body& body) {
  const Tiling parts = Tiling::runs(size, part_pixels);
  parallel_for(parts.per_item(), part_pixels / 4.0, [&](std::int64_t begin, std::int64_t end) {
    for (TileCursor cursor(parts, begin); begin < end; ++begin, cursor.advance()) {
      body(cursor.rect(), begin);
    }
  });
}

// Joins what `measure` gives for each part, in their order.
template <class Measure, class Join>
auto join_parts(Size size, const Measure& measure, const Join& join) {
  const std::int64_t count = Tiling::runs(size, part_pixels).per_item();
  if (count == 1) return measure(Rect{0, 0, size.rows, size.cols});
  const Scratch<decltype(measure(Rect{}))> measures(count);
  for_each_part(size, [&](const Rect& part, std::int64_t i) { measures[i] = measure(part); });
  auto joined = measures[0];
  for (std::int64_t i = 1; i < count; ++i) joined = join(joined, measures[i]);
  return joined;
}

}  // namespace tilewise::cpu
