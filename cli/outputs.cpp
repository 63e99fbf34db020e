#include "outputs.hpp"

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "failure.hpp"
#include "inputs.hpp"

namespace tilewise::cli {
namespace {

template <class T>
std::vector<T> chosen(const std::vector<T>& all, const std::vector<std::size_t>& indices) {
  std::vector<T> some;
  for (const std::size_t index : indices) some.push_back(all[index]);
  return some;
}

void check_variable_name(const std::string& name) {
  const auto fits = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (name.size() > 63 || !std::ranges::all_of(name, fits) || std::isalpha(name[0]) == 0) {
    fail("MATLAB cannot name a variable '{}'; use a letter, then letters, digits and _", name);
  }
}

// Whoever names a variable of a file, or writes to the file that they read, means to keep the rest.
void check_nothing_is_lost(const std::string& path, const std::vector<Part>& parts) {
  for (const std::string& name : mat_variables(path)) {
    if (std::ranges::find(parts, name, &Part::name) == parts.end()) {
      fail("writing it would lose its variable '{}'; write to another file", name);
    }
  }
}

bool is_input(const std::string& path, const Arguments& arguments) {
  return std::ranges::any_of(arguments.arrays, [&](const std::string& array) {
    return are_one_file(FileArgument(array).path, path);
  });
}

}  // namespace

void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) fail_system("cannot print");
}

Outputs::Outputs(const Arguments& arguments, std::vector<Part> parts) : parts_(std::move(parts)) {
  if (arguments.aligned) add_file(*arguments.aligned, named("aligned"), arguments);
  if (arguments.score) add_file(*arguments.score, named("score"), arguments);
  if (arguments.status) add_file(*arguments.status, named("status"), arguments);

  Indices measured(parts_.size() - named("aligned").size());
  std::iota(measured.begin(), measured.end(), 0);
  if (arguments.output) {
    add_file(*arguments.output, measured, arguments);
  } else if (outputs_.empty()) {
    const bool is_table = !parts_[0].columns.empty();
    outputs_.push_back(
        {.path = "standard output",
         .parts = measured,
         .sink = is_table ? write_csv(print, parts_) : write_rows(print, parts_[0])});
  }
}

Outputs::Indices Outputs::named(std::string_view name) const {
  const std::size_t index = std::ranges::find(parts_, name, &Part::name) - parts_.begin();
  return index < parts_.size() ? Indices{index} : Indices{};
}

void Outputs::add_file(const std::string& argument, const Indices& wanted,
                       const Arguments& arguments) {
  const std::string before_colon = argument.substr(0, argument.rfind(':'));
  const std::string path = extension_of(before_colon) == ".mat" ? before_colon : argument;
  const std::string variable = argument.substr(std::min(path.size() + 1, argument.size()));
  concerning(path, [&] {
    Output output{.path = path, .parts = wanted, .file = std::make_unique<OutputFile>(path)};
    for (const Output& other : outputs_) {
      if (other.file->place() == output.file->place()) fail("it is named for two outputs");
    }
    open_sink(output, variable, arguments);
    outputs_.push_back(std::move(output));
  });
}

void Outputs::open_sink(Output& output, const std::string& variable,
                        const Arguments& arguments) const {
  const OutputFile& file = *output.file;
  const std::string extension = extension_of(output.path);
  const bool is_tiff = extension == ".tif" || extension == ".tiff";
  // Where only one array fits, it is the shifts.
  if (output.parts.size() > 1 && (is_tiff || extension == ".npy" || !variable.empty())) {
    output.parts = named("shift");
  }
  std::vector<Part> parts = chosen(parts_, output.parts);

  if (extension == ".npy") {
    output.sink = write_npy(file, parts[0]);
  } else if (is_tiff) {
    if (parts[0].name == "matrices") {
      fail("-o takes the matrices, as .npy, .mat or .csv; for the images pass --aligned");
    }
    output.sink = write_tiff(file, parts[0]);
  } else if (extension == ".mat") {
    if (!variable.empty()) check_variable_name(parts[0].name = variable);
    if (exists(output.path) && (!variable.empty() || is_input(output.path, arguments))) {
      check_nothing_is_lost(output.path, parts);
    }
    output.sink = write_mat(file, parts, arguments.mat_7_3);
  } else if (extension == ".csv") {
    if (parts[0].columns.empty()) {
      fail("CSV holds only what locate, track and align measure; use .npy, .mat or .tif");
    }
    output.sink = write_csv(
        [&file](const std::string& text) { file.append(text.data(), std::ssize(text)); }, parts);
  } else if (extension == ".png" || extension == ".jpg" || extension == ".jpeg") {
    fail("{} cannot hold {} values; use .tif, .npy or .mat", extension, name(parts[0].dtype));
  } else {
    fail("its extension must choose a format: .npy, .mat, .tif or .csv");
  }
}

void Outputs::write(const std::vector<Array>& arrays) const {
  for (const Output& output : outputs_) {
    concerning(output.path, [&] { output.sink.write(chosen(arrays, output.parts)); });
  }
}

void Outputs::commit() {
  if (prints()) return;
  for (Output& output : outputs_) {
    concerning(output.path, [&] {
      output.sink.finish();
      output.sink = {};  // Its library closes the file.
      output.file->flush();
    });
  }
  for (const Output& output : outputs_)
    concerning(output.path, [&] { output.file->put_in_place(); });
}

}  // namespace tilewise::cli
