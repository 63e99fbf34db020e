#include "core/choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <string>

namespace tilewise {
namespace {

const char* variable() { return std::getenv("TILEWISE_PLAN"); }

template <class Test>
bool any_entry(const Test& test) {
  const char* text = is_plan_watched() ? variable() : nullptr;
  for (std::string_view rest = text == nullptr ? "" : text; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    if (!entry.empty() && test(entry)) return true;
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
  }
  return false;
}

void show(std::string_view problem, std::span<const Way> ways, const Way& chosen) {
  std::string line = fmt::format("tilewise: {}: {} of", problem, chosen.name);
  for (const Way& way : ways) {
    if (way.nanoseconds < never) line += fmt::format(" {}={:.4g}", way.name, way.nanoseconds / 1e3);
  }
  fmt::print(stderr, "{} us\n", line);
}

}  // namespace

bool is_plan_watched() {
  static const bool is_set = variable() != nullptr;
  return is_set;
}

bool is_plan_shown() {
  return any_entry([](std::string_view entry) { return entry == "show"; });
}

bool is_plan_forced() {
  return any_entry([](std::string_view entry) { return entry != "show"; });
}

std::size_t choose(std::string_view problem, std::span<const Way> ways) {
  const auto rank = [](const Way& way) {
    const auto names_it = [&](std::string_view entry) { return way.name.starts_with(entry); };
    return std::pair(!(way.nanoseconds < never && any_entry(names_it)), way.nanoseconds);
  };
  const auto chosen = std::ranges::min_element(ways, {}, rank);
  if (is_plan_shown()) show(problem, ways, *chosen);
  return static_cast<std::size_t>(chosen - ways.begin());
}

}  // namespace tilewise
