// The pyramid of a `track` that deforms: each level's cells, search and passes.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/deform/tracking.hpp"

namespace tilewise::ops {

// The side of a search's windows, in the pixels of its level. Larger ones fail on a turn of 15°,
// and smaller ones on noise.
inline constexpr int search_side = 10;

struct Level {
  int scale = 1;  // Full-sized pixels in one of its own.
  portable::Xy<int> size{};
  portable::Xy<int> cell{};
  deform::Grid grid;
  int passes = 0;

  // Its search, if it has one.
  portable::Xy<int> border{};
  portable::Xy<int> first_node{};  // The corner of that window.
  int node_step = 0;
  deform::Grid nodes;

  [[nodiscard]] std::int64_t pixels() const { return std::int64_t{size.x} * size.y; }
  [[nodiscard]] Size padded() const { return {size.y + 2 * border.y, size.x + 2 * border.x}; }
  [[nodiscard]] bool is_searched() const { return node_step > 0; }
};

// From the full size on.
std::vector<Level> plan_levels(const Tracking& tracking, std::int64_t items);

}  // namespace tilewise::ops
