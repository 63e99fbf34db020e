// Shared libraries that are opened at run time, and never closed.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilewise::os {

using Path = std::filesystem::path;

// A bare name is looked for where the system keeps libraries. If the result is null, the thread may
// ask `why_not_opened` next.
void* open_library(const Path& path);
std::string why_not_opened(const Path& path);

// Or null.
void* find_symbol(void* library, const char* name);

std::vector<Path> loaded_libraries();
Path library_with(const void* symbol);

// Empty if that environment variable is unset.
Path path_in_variable(const char* name);

}  // namespace tilewise::os
