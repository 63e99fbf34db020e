// All that the library asks of the operating system, beyond standard C++. The build takes linux.cpp
// or windows.cpp.
#pragma once

#include <cstddef>

namespace tilewise::os {

#ifdef _WIN32
inline constexpr bool is_windows = true;
#else
inline constexpr bool is_windows = false;
#endif

// The memory and swap space of the machine.
double memory_bytes();

// Fresh pages, or null. Releasing takes their start, and the size that was not dropped.
std::byte* map_pages(std::size_t bytes);
void release_pages(std::byte* start, std::size_t bytes);

// Gives back the end of mapped pages, and takes it again. That fails if the addresses have been
// taken in between.
[[nodiscard]] bool drop_pages(std::byte* start, std::size_t bytes);
[[nodiscard]] bool restore_pages(std::byte* start, std::size_t bytes);

// Only a hint.
void ask_for_huge_pages(std::byte* start, std::size_t bytes);

// Has `note` run in the child of every fork. Returns whether the system forks at all.
bool in_forked_children(void (*note)());

}  // namespace tilewise::os
