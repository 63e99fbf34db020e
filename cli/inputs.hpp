// From an array argument to a Source, in the form that an operation takes.
#pragma once

#include <optional>
#include <string>

#include "formats/source.hpp"

namespace tilewise::cli {

// An argument such as "data.mat:frames:0". The longest file that exists wins, so its name may
// hold colons.
struct FileArgument {
  explicit FileArgument(const std::string& argument);

  std::string path;
  std::string selectors;  // ":frames:0"
};

// Errors, also those of later reads, name the file.
Source open_source(const std::string& argument);

// [..., K]: a vector of any orientation is K.
Source as_weights(Source source);

// [..., K, rows, cols], where K was `axis`, or else the last axis before the images.
Source as_stack(Source source, std::optional<int> axis);

// For a call that names no axis: weights that suit the pages of a colour stack may be meant for
// them.
void check_axis_is_clear(const Source& stack, const Source& weights);

// [..., rows, cols, 2]
Source as_points(Source source);

}  // namespace tilewise::cli
