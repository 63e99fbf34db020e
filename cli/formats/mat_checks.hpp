// Faults in .mat files of versions 5 to 7 that matio lets through.
#pragma once

#include <cstdint>
#include <string_view>

#include "files.hpp"

namespace tilewise::cli {

inline constexpr std::int64_t mat_header_bytes = 128;

// matio takes the end of a truncated file for the end of its variables.
void check_mat_length(const InputFile& file);

// Where a numeric variable has fewer values than its shape claims, matio makes up the rest.
void check_mat_variable(const InputFile& file, std::string_view name, std::int64_t value_count);

}  // namespace tilewise::cli
