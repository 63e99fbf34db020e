// A subcommand as a call of the library on sources.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "arguments.hpp"
#include "formats/sink.hpp"
#include "formats/source.hpp"
#include "tilewise/context.hpp"

namespace tilewise::cli {

struct Operand {
  Source source;
  int item_axes = 2;

  [[nodiscard]] int batch_axes() const { return std::max(source.shape.size() - item_axes, 0); }
  [[nodiscard]] Dims batch() const { return axes(source.shape, 0, batch_axes()); }
  [[nodiscard]] Dims item() const { return axes(source.shape, batch_axes(), source.shape.size()); }
};

using Views = std::vector<ConstView>;
using Arrays = std::vector<Array>;

struct Job {
  std::vector<Operand> operands;

  // Takes any part of the operands' batch, and returns an array for each of `parts`.
  std::function<Arrays(const Views&, const Context&)> compute;
  Context context{};
  std::vector<Part> parts{{.name = "result"}};

  // The result is a sum over the first axis of both operands' items, so those may be split too.
  bool sums_along_items = false;

  // The part that is all NaN for an image that cannot be aligned, if aligning is the job.
  std::optional<int> motion{};
};

// Opens the arrays, has the library check the call, and learns from it each part's shape and type.
Job make_job(const Arguments& arguments);

}  // namespace tilewise::cli
