// What every writer returns.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "elements.hpp"
#include "files.hpp"

namespace tilewise::cli {

// One array of a result.
struct Part {
  std::string name;
  std::vector<std::string> columns{};  // Its columns in a table, if the result is one.
  bool has_batch = true;               // False if one item serves the whole batch.

  Dims batch{};
  Dims item{};  // [], [n], [rows, cols] or [rows, cols, 2]
  DType dtype = DType::float32;

  [[nodiscard]] Dims shape() const { return joined(batch, item); }

  // An item as [rows, cols, channels].
  [[nodiscard]] Dims page() const { return joined(item, repeated(1, 3 - item.size())); }
};

// Takes a result piece by piece along its batch.
struct Sink {
  // The next items, as one dense array for each part.
  std::function<void(const std::vector<Array>&)> write;
  std::function<void()> finish = [] {};
};

// The writers refuse at once what their format cannot hold. `file` outlives the Sink.
Sink write_npy(const OutputFile& file, const Part& part);
Sink write_tiff(const OutputFile& file, const Part& part);
Sink write_mat(const OutputFile& file, const std::vector<Part>& parts, bool version_7_3);

using TextWriter = std::function<void(const std::string&)>;
Sink write_csv(const TextWriter& put, const std::vector<Part>& parts);
Sink write_rows(const TextWriter& put, const Part& part);

// What writing over a .mat file would replace.
std::vector<std::string> mat_variables(const std::string& path);

}  // namespace tilewise::cli
