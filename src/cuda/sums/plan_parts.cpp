#include "cuda/sums/plan_parts.hpp"

#include <algorithm>
#include <bit>

namespace tilewise::cuda {
namespace {

// Small enough to start and wait beside the largest block of weighted_sum.
constexpr int parts_threads = 256;
constexpr int parts_registers = 32;

constexpr int most_parts_each = 64;

}  // namespace

Job<device::PartsArguments> plan_parts(const void* partial_sums, std::int64_t items, int parts,
                                       const Result& result, const Limits& limits) {
  device::PartsShape shape{.real = code_of(result.dtype),
                           .bounds = bounds(limits, parts_threads, 0, parts_registers)};
  // The packs of the result's size decide the order of the sums, which its address must not.
  const std::int64_t outputs =
      items * result.item_size() / pack_width(nullptr, result.dtype, result.item_size());
  // A load each is the quickest, unless that takes more threads than start at once.
  const std::int64_t at_once = std::int64_t{limits.multiprocessors} * parts_threads / outputs;
  const std::int64_t lanes =
      std::clamp<std::int64_t>(at_once, divide_up(parts, most_parts_each), parts);
  shape.lanes = std::min(narrow(std::bit_ceil(static_cast<unsigned>(lanes))), parts_threads);
  shape.width = pack_width(result.data, result.dtype, result.item_size());
  const std::int64_t packs = items * result.item_size() / shape.width;
  Plan plan = make_plan("add_parts", shape, divide_up(packs, parts_threads / shape.lanes));
  plan.starts_early = true;
  return {plan,
          {.partial_sums = partial_sums,
           .result = result.data,
           .parts = parts,
           .packs = narrow(packs),
           .item_packs = divisor(result.item_size() / shape.width)}};
}

}  // namespace tilewise::cuda
