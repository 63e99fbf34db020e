// Bytes of a row that is aligned to 16, read through whole words. In unrolled code the compiler
// merges the loads.
#pragma once

#include "cuda/device/elements.cuh"

namespace tilewise::device {

TILEWISE_DEVICE unsigned word_at(const unsigned char* row, int index) {
  return from_aligned_row(reinterpret_cast<const unsigned*>(row), index);
}

TILEWISE_DEVICE unsigned one_byte(const unsigned char* row, int col) {
  return select_bytes(word_at(row, col / 4), 0, 0x4440 + col % 4);
}

TILEWISE_DEVICE unsigned four_bytes(const unsigned char* row, int col) {
  const unsigned low = word_at(row, col / 4);
  if (col % 4 == 0) return low;
  return select_bytes(low, word_at(row, col / 4 + 1), 0x3210 + 0x1111 * (col % 4));
}

// Clears all but the first `count`.
TILEWISE_DEVICE unsigned first_bytes(unsigned bytes, int count) {
  return count >= 4 ? bytes : bytes & ((1U << 8 * count) - 1);
}

}  // namespace tilewise::device
