#include "cpu/runtime/target.hpp"

#include <fmt/ranges.h>
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "core/errors.hpp"
#include "cpu/backend.hpp"

namespace tilewise::cpu {
namespace {

// Highway's own names say little ("AVX3"), and its fallback's name depends on the compiler.
std::string target_name(std::int64_t target) {
  if (target == HWY_AVX3) return "AVX512";
  if (target == HWY_EMU128 || target == HWY_SCALAR) return "PORTABLE";
  return hwy::TargetName(target);
}

std::vector<std::int64_t> usable_targets() {
  std::vector<std::int64_t> targets;
  // A lower bit is a better target.
  for (std::int64_t bits = (hwy::SupportedTargets() & HWY_TARGETS) | HWY_STATIC_TARGET; bits != 0;
       bits &= bits - 1) {
    targets.push_back(bits & -bits);
  }
  return targets;
}

std::int64_t choose_target() {
  const std::vector<std::int64_t> targets = usable_targets();
  const char* variable = std::getenv("TILEWISE_SIMD");  // NOLINT(concurrency-mt-unsafe): read once.
  const std::string_view wanted = variable == nullptr ? "" : variable;
  if (wanted.empty()) return targets.front();
  const auto upper_case = [](unsigned char letter) { return std::toupper(letter); };
  for (const std::int64_t target : targets) {
    if (std::ranges::equal(wanted, target_name(target), {}, upper_case)) return target;
  }
  fail_value("the environment variable TILEWISE_SIMD is '{}'; unset it, or name one of {}", wanted,
             fmt::join(simd_targets(), ", "));
}

std::int64_t chosen_target() {
  static const std::int64_t target = choose_target();
  return target;
}

std::size_t table_index(std::int64_t target) {
  hwy::ChosenTarget choice;
  choice.Update(target);
  // A build for a single target has tables of one entry.
  return std::has_single_bit(static_cast<std::uint64_t>(HWY_TARGETS)) ? 0 : choice.GetIndex();
}

}  // namespace

std::size_t dispatch_index() {
  static const std::size_t index = table_index(chosen_target());
  return index;
}

std::int64_t lane_count(DType real) {
  const std::int64_t target = chosen_target();
  if (target == HWY_SCALAR) return 1;
  return (target == HWY_AVX3 ? 64 : target == HWY_AVX2 ? 32 : 16) / size_of(real);
}

std::string simd_target() { return target_name(chosen_target()); }

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : usable_targets()) names.push_back(target_name(target));
  return names;
}

}  // namespace tilewise::cpu
