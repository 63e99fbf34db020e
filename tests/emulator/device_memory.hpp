// The emulated GPU's memory: host memory, poisoned, with a forbidden zone on either side.
#pragma once

#include <cstddef>

namespace emulator {

// As a float of any width this is NaN.
inline constexpr unsigned char poison = 0xFF;

// Aligned to 256 bytes, or null if the GPU is full.
void* allocate(std::size_t bytes);
bool release(void* data);

// Whether these bytes reach into the zone round an allocation. Memory far from any is allowed,
// since tests label host memory as the GPU's.
bool is_out_of_bounds(const void* data, std::size_t bytes);

std::size_t capacity();
std::size_t bytes_in_use();

// The most that was in use since the last call.
std::size_t take_peak_bytes();

}  // namespace emulator
