// Filtering with a column and a row in the place of their product, where that is quicker.
#pragma once

#include <cstdint>
#include <optional>

#include "core/separable.hpp"
#include "ops/call/call.hpp"
#include "ops/call/sliding.hpp"

namespace tilewise::ops {

// What the second input of a filter's call holds.
enum class Masks : std::uint8_t { whole, flipped, factors };

// What a filter is besides its arrays. Its call has two inputs: the images, and masks or factors.
struct Filtering {
  Size window;
  Sliding sliding;
  Extension extension;
  bool refills = false;  // As in SeparableProblem.

  [[nodiscard]] SeparableTimes times(const Call& call) const;

  // Gives nothing unless the result has interleaved colours or a narrow type, and the back end
  // writes those directly for this filter.
  [[nodiscard]] std::optional<Array> run_as_picture(const Call& call, Masks masks,
                                                    std::int64_t divisor = 1) const;

  // Runs the call with these in the place of its second input.
  Array run(Call& call, const Array& factors) const;
};

bool chooses_factors(const SeparableTimes& times);

// Gives nothing, and leaves the call as it was, unless the masks are best run as factors.
std::optional<Array> run_if_separable(Call& call, const Input& masks, bool flip,
                                      const Sliding& sliding, const Extension& extension);

}  // namespace tilewise::ops
