// What plans tell every kernel. Host and device code both include the parameters.hpp files, so
// they are plain C++ without standard headers.
//
// A kernel has a Shape, whose ints are compile-time constants, and Arguments, which are not.
#pragma once

#include "core/portable/arithmetic.hpp"
#include "core/portable/codes.hpp"

namespace tilewise::device {

// From the least to the most that a kernel may assume of an operand.
namespace layouts {
inline constexpr int strided = 0;
inline constexpr int rows = 1;    // The elements of a row are adjacent.
inline constexpr int dense = 2;   // So are the rows of an item.
inline constexpr int packed = 3;  // So are the items.
}  // namespace layouts

inline constexpr int warp_size = 32;
inline constexpr int widest_access = 16;  // Bytes.

constexpr int bytes_of(int type) { return size_of(static_cast<DType>(type)); }

// Elements in the widest access.
constexpr int full_width(int type) { return widest_access / bytes_of(type); }

// The distance between rows of shared memory: an odd number of 16-byte packs, so that lanes on
// consecutive rows hit different banks.
constexpr int padded_pitch(int cols, int type) {
  return (divide_up(cols, full_width(type)) | 1) * full_width(type);
}

// The same for rows that leave as a dense result. Dense rows leave more cheaply, which is worth
// two lanes on a bank but not four.
constexpr int result_pitch(int cols, int type) {
  return cols * bytes_of(type) % 64 == 0 ? padded_pitch(cols, type) : cols;
}

// Divides numbers under 2^31 by a multiplication and a shift (Granlund and Montgomery, 1994).
struct Divisor {
  int value = 1;
  unsigned magic = 1;
  int shift = 0;
};

// How a kernel reads an operand.
struct Access {
  int type = types::float32;
  int width = 1;  // Elements in one aligned load; it divides the columns and every stride.
  int layout = layouts::strided;
  int batch_rank = 0;  // 0 if all items share the operand.
  int in_parameters = 0;
};

// The width of a pack decides the order of a sum, so it follows from the shape and the strides
// alone. Where the address does not allow it, a pack is gathered an element at a time.
struct PackAccess : Access {
  int is_aligned = 1;
};

// An operand, with its batch axes merged as far as its own strides allow.
struct Source {
  const void* data = nullptr;
  Long plane_stride = 0;
  Long row_stride = 0;
  Long col_stride = 0;
  Long batch_strides[8] = {};
  Divisor batch_extents[8] = {};
};

// Masks, weights and matrices from the host travel in the kernel's second parameter, because a
// copy from pageable memory may wait for the GPU and cannot be captured in a graph.
inline constexpr int max_host_bytes = 2048;

template <int in_parameters>
struct HostBytes {
  alignas(8) unsigned char bytes[in_parameters != 0 ? max_host_bytes : 8];
  int first;  // With negative strides, the first element is not the lowest.

  [[nodiscard]] constexpr const void* data() const {
    return in_parameters != 0 ? bytes + first : nullptr;
  }
};

// An image, the result of sliding a window over it, and the padding before its first pixel. A band
// of a larger result may have negative padding.
struct Geometry {
  int rows = 0;
  int cols = 0;
  int out_rows = 0;
  int out_cols = 0;
  int top = 0;
  int left = 0;
};

// What transforms leave to do. The steps that follow are always queued, since the host never waits.
// They read this first, and mostly find nothing to do.
struct Marks {
  int has_doubtful_windows;
  int needs_retry;
  int has_marked_outputs;
  int has_dropped_pixels;  // That were not finite, and went in as 0.
};

// The size of a block, and how many should fit on a multiprocessor, which caps their registers.
struct Bounds {
  int threads = 0;
  int resident_blocks = 1;
};

}  // namespace tilewise::device
