// The steps over fields of vectors, a row of cells at a time.
#include <cstdint>
#include <type_traits>
#include <variant>

#include "core/dispatch.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"

namespace tilewise::cpu {
namespace {

template <class Real, class Step>
void apply_to_all(const Step& step) {
  constexpr double cell_nanoseconds = std::is_same_v<Step, portable::MarkOutliers> ? 200 : 4;
  const portable::Cells& cells = step.cells;
  parallel_for(cells.items * cells.rows, cells.cols * cell_nanoseconds,
               [&](std::int64_t begin, std::int64_t end) {
                 const Step own = step;  // Which no store can alias.
                 for (std::int64_t row = begin; row < end; ++row) {
                   const std::int64_t item = row / cells.rows;
                   const auto y = static_cast<int>(row % cells.rows);
                   for (int x = 0; x < own.cells.cols; ++x) portable::apply<Real>(own, item, y, x);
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
