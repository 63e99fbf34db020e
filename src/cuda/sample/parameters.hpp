// For affine_grid, remap and the warps.
#pragma once

#include "core/portable/affine.hpp"
#include "cuda/device/parameters.hpp"

namespace tilewise::device {

inline constexpr int warp_bytes = sizeof(portable::Warp);

struct GridShape {
  static constexpr int threads = 256;

  Access matrices{};
  int matrix_rows = 2;
  int real = types::float32;
  int store_width = 1;
};

struct GridArguments {
  Source matrices{};
  void* result = nullptr;
  Long points = 0;
  int items = 0;
  int block_points = 0;  // Even.
  Divisor rows{};
  Divisor cols{};
  portable::Band band{};
};

struct SampleShape {
  Access images{};
  Access coordinates{};  // Matrices, or points; of those, a width of 2 loads x and y together.
  int matrix_rows = 0;   // 0 for points.
  int invert = 0;
  int origin = 0;  // Both coordinates of the first pixel, in points.
  int real = types::float32;
  int interpolation = interpolations::linear;
  int boundary = boundaries::zero;
  Bounds bounds{};
};

struct SampleSmallShape : SampleShape {
  int rows = 0;
  int cols = 0;
  int max_block_images = 1;

  [[nodiscard]] constexpr int pitch() const { return (cols / images.width | 1) * images.width; }

  // Whether a block has enough images with the same positions to gain by it.
  [[nodiscard]] constexpr bool same_positions() const {
    return coordinates.batch_rank == 0 && max_block_images >= 3;
  }

  // Shared memory holds the matrices, then the images.
  [[nodiscard]] constexpr int images_start() const {
    return matrix_rows != 0 ? max_block_images * warp_bytes : 0;
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return images_start() + max_block_images * rows * pitch() * bytes_of(real);
  }
};

struct SampleTilesShape : SampleShape {
  static constexpr int header_bytes = 512;

  int thread_pixels = 0;  // A tile has at most this many for each thread.
  int capacity = 0;       // Pixels of the image that fit in shared memory.
  int usual_cols = 0;     // Of a tile's footprint.

  [[nodiscard]] constexpr int shared_bytes() const {
    return header_bytes + capacity * bytes_of(real);
  }
};

struct SampleArguments {
  Source images{};
  Source coordinates{};
  void* result = nullptr;
  double fill = 0;
  int items = 0;
  Divisor out_rows{};
  Divisor out_cols{};
  int rows = 0;
  int cols = 0;
  portable::Band band{};  // For matrices.

  // For sample_small.
  int block_images = 0;
  Divisor teams{};
  Divisor team_rows{};

  // For the kernels with tiles.
  int tile_rows = 0;
  Divisor tile_cols{};
  Divisor tiles_across{};
  Divisor tiles_down{};
};

struct SampleColoursShape : SampleShape {
  static constexpr int threads = 256;
  static constexpr int header_bytes = 96;

  Access coefficients{};
  int result = types::float32;
  int is_perspective = 0;
  int keeps_labels = 0;   // They pass for doubles, and a point that would give NaN gives 0.
  int channels = 0;       // If they are few and interleaved. They then leave through shared memory.
  int has_flat_rows = 0;  // And an image spans fewer than 2^31 elements.
  int store_width = 1;
  int lanes = 1;  // That share a pixel's colours.
  int warps_across = 1;
  int patch_rows = 1;  // Of the pixels that 32 neighbouring threads or teams have.

  [[nodiscard]] constexpr int pitch() const {
    return (warp_size + larger(8, full_width(result))) * channels;
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return header_bytes + threads / warp_size * patch_rows * pitch() * bytes_of(result);
  }
};

struct SampleColoursArguments : SampleArguments {
  Source coefficients{};
  int margin = 0;
  int colours = 0;
  int block_colours = 0;
  Divisor colour_groups{};
  int pixel_step = 1;  // In the result.
  Long colour_step = 1;
};

}  // namespace tilewise::device
