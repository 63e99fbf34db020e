// Which parts of a result go to which files.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "arguments.hpp"
#include "formats/sink.hpp"

namespace tilewise::cli {

// Prints to standard output, and fails if that does.
void print(const std::string& text);

// No file appears unless `commit` has all of them on the disk.
class Outputs {
 public:
  // Refuses at once what cannot be written.
  Outputs(const Arguments& arguments, std::vector<Part> parts);

  [[nodiscard]] bool prints() const { return !outputs_.back().file; }

  // The next items of every part.
  void write(const std::vector<Array>& arrays) const;
  void commit();

 private:
  using Indices = std::vector<std::size_t>;

  struct Output {
    std::string path;
    Indices parts;
    std::unique_ptr<OutputFile> file{};  // Null for standard output.
    Sink sink{};
  };

  [[nodiscard]] Indices named(std::string_view name) const;
  void add_file(const std::string& argument, const Indices& wanted, const Arguments& arguments);
  void open_sink(Output& output, const std::string& variable, const Arguments& arguments) const;

  std::vector<Part> parts_;
  std::vector<Output> outputs_;
};

}  // namespace tilewise::cli
