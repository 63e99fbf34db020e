// Cutting every item of a batch into tiles, which are what threads take.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/cutting.hpp"
#include "cpu/runtime/blocks.hpp"

namespace tilewise::cpu {

// A rectangle of pixels, which may lie partly or wholly outside the image.
struct Rect {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t rows = 1;
  std::int64_t cols = 1;

  bool operator==(const Rect&) const = default;
};

// Tiles are numbered item by item, and in row-major order within one.
struct Tiling {
  Size item;
  Size tile;  // The last tiles of a row or column may be smaller.

  // Tiles of at most `pixels` that are each one run of a dense item: whole rows, or part of one.
  static Tiling runs(Size item, std::int64_t pixels) {
    return {.item = item,
            .tile = {std::clamp<std::int64_t>(pixels / item.cols, 1, item.rows),
                     std::min(item.cols, pixels)}};
  }

  [[nodiscard]] std::int64_t across() const { return divide_up(item.cols, tile.cols); }
  [[nodiscard]] std::int64_t per_item() const { return divide_up(item.rows, tile.rows) * across(); }
  [[nodiscard]] std::int64_t tile_pixels() const { return tile.rows * tile.cols; }
};

// Walks from one tile to the next without dividing, which would show on the smallest items.
class TileCursor {
 public:
  TileCursor(const Tiling& tiling, std::int64_t number)
      : tiling_(tiling),
        item_(number / tiling.per_item()),
        top_(number % tiling.per_item() / tiling.across() * tiling.tile.rows),
        left_(number % tiling.across() * tiling.tile.cols) {}

  void advance() {
    left_ += tiling_.tile.cols;
    if (left_ < tiling_.item.cols) return;
    left_ = 0;
    top_ += tiling_.tile.rows;
    if (top_ < tiling_.item.rows) return;
    top_ = 0;
    ++item_;
  }

  [[nodiscard]] std::int64_t item() const { return item_; }

  [[nodiscard]] Rect rect() const {
    return {.top = top_,
            .left = left_,
            .rows = std::min(tiling_.tile.rows, tiling_.item.rows - top_),
            .cols = std::min(tiling_.tile.cols, tiling_.item.cols - left_)};
  }

  // The place of the tile's first pixel in a dense batch.
  [[nodiscard]] std::int64_t first_pixel() const {
    return (item_ * tiling_.item.rows + top_) * tiling_.item.cols + left_;
  }

 private:
  Tiling tiling_;
  std::int64_t item_;
  std::int64_t top_;
  std::int64_t left_;
};

}  // namespace tilewise::cpu
