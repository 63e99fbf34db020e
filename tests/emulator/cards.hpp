#pragma once

#include <array>

#include "cuda/runtime/plan.hpp"

namespace emulator {

// The published limits of a T4, an RTX 3090, an H100 SXM and an RTX 5090.
inline constexpr auto cards = std::to_array<tilewise::cuda::Limits>({
    {75, 40, 1024, 64 * 1024, 64 * 1024},
    {86, 82, 1536, 100 * 1024, 99 * 1024},
    {90, 132, 2048, 228 * 1024, 227 * 1024},
    {120, 170, 1536, 100 * 1024, 99 * 1024},
});

}  // namespace emulator
