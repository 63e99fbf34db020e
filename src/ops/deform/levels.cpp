#include "ops/deform/levels.hpp"

#include <algorithm>

namespace tilewise::ops {
namespace {

using portable::Xy;

constexpr int least_side = 20;

struct Effort {
  int radius;
  int node_step;
  int inset;  // From the edges to the first windows.
  int passes;
};

// The first level that spans the whole search starts the field, and its passes spread the right
// matches over the wrong ones. One beyond it tells what moved too far from what has no match. The
// finer ones look only nearby, for what the coarse ones cannot show.
constexpr Effort spanning{.radius = 8, .node_step = 6, .inset = 0, .passes = 4};
constexpr Effort beyond{.radius = 8, .node_step = 6, .inset = 0, .passes = 1};
constexpr Effort nearby{.radius = 3, .node_step = 16, .inset = 5, .passes = 2};

// Of boxes that lie `step` apart from that corner on.
deform::Grid grid_on(const Level& level, const portable::Cells& cells, const Xy<int>& corner,
                     const Xy<int>& box, const Xy<int>& step) {
  const auto full = [&](const Xy<int>& p) {
    return deform::vector_of(p.x, p.y) * static_cast<float>(level.scale);
  };
  return {cells, full(corner) + (full(box) - deform::vector_of(1, 1)) * 0.5F, full(step)};
}

// The coarsest level takes all of the search that is left.
void plan_search(Level& level, const Effort& effort, const Xy<int>& search, bool is_top) {
  const auto border = [&](int wanted, int side) {
    const int left = is_top ? std::min(divide_up(wanted, level.scale), side) : 0;
    return wanted == 0 ? 0 : std::max(left, effort.radius) + 1;
  };
  level.border = {border(search.x, level.size.x), border(search.y, level.size.y)};
  const int step = level.node_step = effort.node_step;
  const Xy<int> inset{effort.inset, effort.inset};
  const Xy<int> box{search_side, search_side};
  const Xy<int> room = level.size - box - inset * 2;
  level.first_node = inset + Xy<int>{room.x % step / 2, room.y % step / 2};
  level.nodes = grid_on(level, {level.grid.cells.items, room.y / step + 1, room.x / step + 1},
                        level.first_node, box, {step, step});
}

}  // namespace

std::vector<Level> plan_levels(const Tracking& tracking, std::int64_t items) {
  const Xy<int> size = xy_of(tracking.size);
  const Xy<int> search = xy_of(tracking.search);
  const Xy<int> window = xy_of(tracking.lattice.window);
  const auto exists = [&](int index) { return std::min(size.x, size.y) >> index >= least_side; };
  const auto spans = [&](int index) {
    return std::int64_t{spanning.radius} << index >= std::max(search.x, search.y);
  };
  int start = exists(1) ? 1 : 0;
  while (!spans(start) && exists(start + 1)) ++start;
  const int top = exists(start + 1) && !spans(start - 1) ? start + 1 : start;

  std::vector<Level> levels(top + 1);
  for (int index = 0; index <= top; ++index) {
    Level& level = levels[index];
    level.scale = 1 << index;
    level.size = {size.x >> index, size.y >> index};
    const auto cell = [&](int side) {
      return std::max((side + 2) / 4 >> index, deform::least_cell);
    };
    level.cell = {cell(window.x), cell(window.y)};
    const portable::Cells cells{items, std::max(divide_up(level.size.y, level.cell.y), 3),
                                std::max(divide_up(level.size.x, level.cell.x), 3)};
    level.grid = grid_on(level, cells, {}, level.cell, level.cell);
    const bool is_searched = index > 0 || top == 0;
    const Effort& effort = index == start ? spanning : index > start ? beyond : nearby;
    level.passes = is_searched ? effort.passes : 1;
    if (is_searched) plan_search(level, effort, search, index == top);
  }
  return levels;
}

}  // namespace tilewise::ops
