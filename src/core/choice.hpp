// Choosing among the ways to solve a problem, and the one switch that shows or forces the choice.
//
// The environment variable TILEWISE_PLAN is a list with commas. "show" prints every choice and
// launch to standard error. Any other entry forces the quickest way whose name starts with it,
// wherever there is one. The variable is read at each call if it was set, even to nothing, at the
// first.
#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <string_view>

namespace tilewise {

inline constexpr double never = std::numeric_limits<double>::infinity();

struct Way {
  std::string_view name;
  double nanoseconds = never;  // An estimate; on the CPU, for one core. `never` if it cannot be.
};

// The index of the quickest way; of equal ones, the first. `problem` names it when that is shown.
std::size_t choose(std::string_view problem, std::span<const Way> ways);

// Whether the variable is set. Small problems then consider the ways that cannot win, too.
bool is_plan_watched();

bool is_plan_shown();

// Whether it names a way.
bool is_plan_forced();

}  // namespace tilewise
