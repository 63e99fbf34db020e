#pragma once

#include "cuda/device/parameters.hpp"

namespace tilewise::device {

// An item of the batch is an image with one mask of its bank; without a bank, `bank` is 1.
struct CorrelateArguments : Geometry {
  Source images{};  // Indexed by image.
  Source masks{};   // Indexed by item.
  void* result = nullptr;
  double fill = 0;
  int image_count = 0;
  int bank = 1;
  Divisor bank_parts{};  // Blocks that share one image's bank.

  // Only correlate_tiles reads the rest.
  int mask_rows = 0;
  int mask_cols = 0;
  Divisor tiles_across{};
  Divisor tiles_down{};

  // And only repair_tiles these.
  int tile_count = 0;
  const Marks* marks = nullptr;
};

// What the two kernels have in common.
struct CorrelateShape {
  Access images{};
  Access masks{};
  int real = types::float32;
  int result = real;
  int boundary = boundaries::zero;
  int mask_rows = 0;
  int mask_cols = 0;
  int bank = 1;  // Masks that a block applies to each of its images.
  int segments = 1;
  int segment_cols = 0;
  int store_width = 1;
  Bounds bounds{};

  [[nodiscard]] constexpr int mask_pitch() const { return round_up(mask_cols, full_width(real)); }
  [[nodiscard]] constexpr int mask_size() const {
    return padded_pitch(mask_rows * mask_pitch(), real);
  }
};

struct CorrelateSmallShape : CorrelateShape, Geometry {
  int block_images = 1;  // More than 1 only if `bank` is the whole bank.
  int thread_masks = 1;
  int images_share_masks = 0;
  int stores_in_bulk = 0;
  int rows_at_once = 1;  // Of a mask.

  // In `full` mode with zero padding, rows y and y + `rows` of the result use one mask's rows
  // between them. A thread then computes both, and multiplies no row of padding.
  int folds = 0;

  [[nodiscard]] constexpr int task_rows() const { return folds != 0 ? rows : out_rows; }
  [[nodiscard]] constexpr bool reads_fill_row() const {
    return (boundary == boundaries::zero || boundary == boundaries::constant) && folds == 0 &&
           (top > 0 || out_rows + mask_rows - 1 > rows);
  }

  [[nodiscard]] constexpr int pitch() const { return padded_pitch(cols, real); }
  [[nodiscard]] constexpr int out_pitch() const { return result_pitch(out_cols, result); }
  [[nodiscard]] constexpr int block_masks() const {
    return images_share_masks != 0 ? bank : block_images * bank;
  }
  [[nodiscard]] constexpr int image_tasks() const { return bank / thread_masks * task_rows(); }

  // Shared memory holds the images, a row of fill, the masks and the result.
  [[nodiscard]] constexpr int masks_start() const {
    return (block_images * rows + 1) * pitch() * bytes_of(real);
  }
  [[nodiscard]] constexpr int result_start() const {
    return masks_start() + block_masks() * mask_size() * bytes_of(real);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return result_start() + block_images * bank * out_rows * out_pitch() * bytes_of(result);
  }
};

struct CorrelateTilesShape : CorrelateShape {
  int tile_rows = 0;
  int skew = 0;     // Columns loaded on the left of the first window, to align the loads.
  int chunked = 0;  // `mask_rows` and `mask_cols` are those of a chunk of a larger mask.
  int metric = metrics::product;  // Or `ssd` or `sad`, with no padding.
  int channels = 1;  // Interleaved. Columns then count the elements of a row, but not a mask's.

  [[nodiscard]] constexpr int halo_cols() const { return (mask_cols - 1) * channels; }
  [[nodiscard]] constexpr int tile_cols() const { return segments * segment_cols; }
  [[nodiscard]] constexpr int pitch() const {
    return padded_pitch(round_up(skew + tile_cols() + halo_cols(), images.width), real);
  }
  [[nodiscard]] constexpr int out_pitch() const { return padded_pitch(tile_cols(), real); }

  // Shared memory holds a tile of the image, the masks and a tile of the result.
  [[nodiscard]] constexpr int masks_start() const {
    return (tile_rows + mask_rows - 1) * pitch() * bytes_of(real);
  }
  [[nodiscard]] constexpr int result_start() const {
    return masks_start() + bank * mask_size() * bytes_of(real);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return result_start() + tile_rows * out_pitch() * bytes_of(real);
  }
};

// It computes in float32. Columns count the elements of a row, but not a mask's.
struct CorrelatePacksShape {
  Access images{};  // Their width is also that of a thread's outputs.
  Access masks{};
  int result = types::float32;
  int boundary = boundaries::zero;
  int mask_rows = 0;
  int mask_cols = 0;
  int channels = 1;
  int skew = 0;  // Elements of the first pack that lie before the first window.
  int patch_rows = 1;
  Bounds bounds{};

  [[nodiscard]] static constexpr int shared_bytes() { return 0; }
};

struct CorrelatePacksArguments : Geometry {
  Source images{};
  Source masks{};
  void* result = nullptr;
  double fill = 0;
  int patches = 0;
  Divisor patches_across{};
  Divisor patches_down{};
};

struct CorrelateChannelsShape {
  static constexpr int threads = 128;

  Access images{};
  Access masks{};
  int real = types::float32;
  int result = real;
  int boundary = boundaries::zero;
  int mask_rows = 0;
  int mask_cols = 0;
  int lanes = warp_size;  // Channels of a block.
  int patch_rows = 1;     // A thread's outputs.
  int patch_cols = 1;
  Bounds bounds{};

  [[nodiscard]] constexpr int shared_bytes() const {
    return mask_rows * mask_cols * (lanes + 1) * bytes_of(real);
  }
};

struct CorrelateChannelsArguments : Geometry {
  Source images{};
  Source masks{};
  void* result = nullptr;
  double fill = 0;
  int channels = 0;
  int patches = 0;  // Of an item.
  Divisor channel_groups{};
  Divisor patch_groups{};
  Divisor patches_across{};
};

}  // namespace tilewise::device
