// One bit for each pixel or output of a tile.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "cpu/transform/plane.hpp"

namespace tilewise::cpu {

class Marks {
 public:
  using Word = std::uint64_t;
  static constexpr int word_bits = 64;

  // The bits of a word from `begin` up to `end`, which may lie outside it.
  static Word bits(std::int64_t begin, std::int64_t end) {
    const auto before = [](std::int64_t bit) {
      return bit <= 0 ? 0 : ~Word{0} >> std::max<std::int64_t>(word_bits - bit, 0);
    };
    return before(end) & ~before(begin);
  }

  // Leaves none set.
  void reset(Size size);

  // The words of a rectangle that starts at a whole word.
  [[nodiscard]] Plane<Word> words(const Rect& rect);

  [[nodiscard]] std::int64_t count() const;

  // Turns marks of pixels into marks of the windows that hold one. None lie beyond the rim.
  void spread(Size window, Size outputs);

  void invert();
  void remove(const Rect& rect);
  void keep_only(const Marks& other);
  void remove(const Marks& other);

  // Rectangles of at most `rows` that hold all marks. Marks less than `gap` apart share one.
  [[nodiscard]] std::vector<Rect> cover(std::int64_t rows, std::int64_t gap) const;

  // Clears the marks for which `test(y, x)` holds.
  template <class Test>
  void remove_if(const Test& test) {
    for (std::int64_t y = 0; y < size_.rows; ++y) {
      for_each_run(row(y), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t x = begin; x < end; ++x)
          row(y)[x / word_bits] ^= Word{test(y, x)} << x % word_bits;
      });
    }
  }

  template <class Real>
  void fill(const Plane<Real>& out, Real value) const {
    for (std::int64_t y = 0; y < size_.rows; ++y) {
      for_each_run(row(y), [&](std::int64_t begin, std::int64_t end) {
        std::fill(out.row(y) + begin, out.row(y) + end, value);
      });
    }
  }

 private:
  [[nodiscard]] std::int64_t row_words() const { return divide_up(size_.cols, word_bits); }
  [[nodiscard]] Word* row(std::int64_t y) { return &words_[y * pitch_]; }
  [[nodiscard]] const Word* row(std::int64_t y) const { return &words_[y * pitch_]; }

  // Replaces each word by `change(word, y, i)`, and clears the bits after a row's last.
  template <class Change>
  void update(const Change& change);

  // Runs also end where words do.
  template <class Body>
  void for_each_run(const Word* words, const Body& body) const {
    for (std::int64_t i = 0; i < row_words(); ++i) {
      for (Word rest = words[i]; rest != 0;) {
        const Word after = rest + (rest & -rest);  // The carry clears the run.
        body(i * word_bits + std::countr_zero(rest), i * word_bits + std::countr_zero(after));
        rest &= after;
      }
    }
  }

  Size size_ = 0;
  std::int64_t pitch_ = 0;
  std::vector<Word> words_;
};

}  // namespace tilewise::cpu
