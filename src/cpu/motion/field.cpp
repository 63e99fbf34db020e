// The steps over fields of vectors, a run of cells at a time.
#include <cstdint>
#include <type_traits>
#include <variant>

#include "core/dispatch.hpp"
#include "core/interrupt.hpp"
#include "core/motion.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/tiling.hpp"

namespace tilewise::cpu {
namespace {

template <class Real, class Step>
void apply_to_all(const Step& step) {
  constexpr double cell_nanoseconds = std::is_same_v<Step, portable::MarkOutliers> ? 200 : 4;
  const portable::Cells& cells = step.cells;
  const auto tiling = Tiling::runs({cells.rows, cells.cols}, 256);
  parallel_for(cells.items * tiling.per_item(),
               static_cast<double>(tiling.tile_pixels()) * cell_nanoseconds,
               [&](std::int64_t begin, std::int64_t end) {
                 const Step own = step;  // Which no store can alias.
                 for (TileCursor at(tiling, begin); begin < end; ++begin, at.advance()) {
                   // A cell may have a whole line to fill.
                   if constexpr (std::is_same_v<Step, portable::FillGaps>) stop_if_interrupted();
                   const auto [left, top] = xy_of({at.rect().top, at.rect().left});
                   const auto [cols, rows] = xy_of({at.rect().rows, at.rect().cols});
                   for (int y = top; y < top + rows; ++y) {
                     for (int x = left; x < left + cols; ++x)
                       portable::apply<Real>(own, at.item(), y, x);
                   }
                 }
               });
}

}  // namespace

void run(const FieldProblem& problem) {
  with_real_type(problem.real, [&]<class Real>(std::type_identity<Real>) {
    std::visit([](const auto& step) { apply_to_all<Real>(step); }, problem.step);
  });
}

}  // namespace tilewise::cpu
