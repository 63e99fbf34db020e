#include "cpu/transform/marks.hpp"

#include <functional>
#include <span>

namespace tilewise::cpu {

void Marks::reset(Size size) {
  size_ = size;
  pitch_ = row_words();
  words_.assign(size.rows * pitch_, 0);
}

Plane<Marks::Word> Marks::words(const Rect& rect) {
  return {row(rect.top) + rect.left / word_bits, rect.rows, divide_up(rect.cols, word_bits),
          pitch_};
}

std::int64_t Marks::count() const {
  std::int64_t marks = 0;
  for (std::int64_t y = 0; y < size_.rows; ++y) {
    for (const Word word : std::span(row(y), row_words()))
      marks += word == 0 ? 0 : std::popcount(word);
  }
  return marks;
}

template <class Change>
void Marks::update(const Change& change) {
  const std::int64_t count = row_words();
  const Word last = bits(0, size_.cols - (count - 1) * word_bits);
  for (std::int64_t y = 0, rows = size_.rows; y < rows; ++y) {
    Word* const words = row(y);
    for (std::int64_t i = 0; i < count; ++i) words[i] = change(words[i], y, i);
    words[count - 1] &= last;
  }
}

// Each step doubles the side of the window that a bit stands for.
void Marks::spread(Size window, Size outputs) {
  for (std::int64_t side = 1; side < window.rows; side *= 2) {
    const std::int64_t below = std::min(side, window.rows - side) * pitch_;
    for (std::int64_t i = 0, end = std::ssize(words_) - below; i < end; ++i) {
      words_[i] |= words_[i + below];
    }
  }
  size_.rows = outputs.rows;
  const std::int64_t count = row_words();
  for (std::int64_t side = 1; side < window.cols; side *= 2) {
    const std::int64_t step = std::min(side, window.cols - side);
    const std::int64_t skipped = step / word_bits;
    const std::int64_t shift = step % word_bits;
    update([&](Word word, std::int64_t y, std::int64_t i) {
      const auto ahead = [&](std::int64_t words) {
        return i + words < count ? row(y)[i + words] : 0;
      };
      return word | ahead(skipped) >> shift | ahead(skipped + 1) << 1 << (word_bits - 1 - shift);
    });
  }
  size_.cols = outputs.cols;
  update([](Word word, std::int64_t, std::int64_t) { return word; });
}

void Marks::invert() {
  update([](Word word, std::int64_t, std::int64_t) { return ~word; });
}

void Marks::remove(const Rect& rect) {
  update([&](Word word, std::int64_t y, std::int64_t i) {
    if (y < rect.top || y >= rect.top + rect.rows) return word;
    return word & ~bits(rect.left - i * word_bits, rect.left + rect.cols - i * word_bits);
  });
}

void Marks::keep_only(const Marks& other) {
  update([&](Word word, std::int64_t y, std::int64_t i) { return word & other.row(y)[i]; });
}

void Marks::remove(const Marks& other) {
  update([&](Word word, std::int64_t y, std::int64_t i) { return word & ~other.row(y)[i]; });
}

std::vector<Rect> Marks::cover(std::int64_t rows, std::int64_t gap) const {
  std::vector<Rect> rects;
  std::vector<Word> columns(row_words());
  for (std::int64_t top = 0; top < size_.rows; top += rows) {
    const std::int64_t bottom = std::min(top + rows, size_.rows);
    std::ranges::fill(columns, 0);
    for (std::int64_t y = top; y < bottom; ++y) {
      std::transform(columns.begin(), columns.end(), row(y), columns.begin(), std::bit_or());
    }
    const std::size_t first = rects.size();
    for_each_run(columns.data(), [&](std::int64_t begin, std::int64_t end) {
      if (rects.size() == first || begin - rects.back().left - rects.back().cols >= gap) {
        rects.push_back({top, begin, bottom - top});
      }
      rects.back().cols = end - rects.back().left;
    });
    for (Rect& rect : std::span(rects).subspan(first)) {
      const auto is_clear = [&](std::int64_t y) {
        return std::all_of(row(y) + rect.left / word_bits,
                           row(y) + divide_up(rect.left + rect.cols, word_bits),
                           [](Word word) { return word == 0; });
      };
      for (; is_clear(rect.top); --rect.rows) ++rect.top;
      while (is_clear(rect.top + rect.rows - 1)) --rect.rows;
    }
  }
  return rects;
}

}  // namespace tilewise::cpu
