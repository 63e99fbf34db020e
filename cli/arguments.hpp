// The command line, as text that has not been interpreted yet.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tilewise::cli {

struct Arguments {
  using Text = std::optional<std::string>;

  std::string command;  // As the library spells it: "box_sum".
  std::vector<std::string> arrays;

  Text output, aligned, score, status;
  bool mat_7_3 = false;

  Text dtype, device;
  std::optional<int> threads;

  Text mode, boundary, interpolation, metric, refine, model;
  Text size, shape, window, search, step, sigma, order;
  double fill = 0;
  std::optional<int> axis;
  bool bank = false;
  bool inverse = false;
  bool no_validate = false;
};

// Empty if it has printed the help or the version. Throws if the command line is wrong.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

}  // namespace tilewise::cli
