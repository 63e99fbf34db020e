// The benchmark's own table of workloads, as calls on imaginary GPU arrays.
#pragma once

#include <fstream>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "recorded_plans.hpp"
#include "tilewise/signature.hpp"

namespace tilewise::cuda {

struct BenchmarkRow {
  std::string name;
  std::string call;  // At the GPU's sizes, and without its gradients.
};

inline std::vector<BenchmarkRow> read_benchmark_rows(const char* path) {
  const std::regex columns(R"((\S+) *\| (\d+) ?(\d*) *(?:\|[^|]*){3}\| (?:gradients\()?([^|]*).*)");
  std::vector<BenchmarkRow> rows;
  std::ifstream table(path);
  for (std::string line; std::getline(table, line);) {
    if (line.starts_with('#')) continue;
    std::smatch row;
    if (!std::regex_match(line, row, columns)) throw std::runtime_error("not a row: " + line);
    const std::string call = std::regex_replace(row.str(4), std::regex(R"(\{n\})"), row.str(2));
    rows.push_back({row.str(1), std::regex_replace(call, std::regex(R"(\{m\})"), row.str(3))});
  }
  return rows;
}

inline Value value_as_written(Signature::Option::Type type, const std::string& text) {
  using enum Signature::Option::Type;
  if (type == size) return Size(std::stoll(text));
  if (type == flag) return text == "True";
  if (type == per_axis) return PerAxis(std::stod(text));
  return text;  // The call refuses it unless the option is a word.
}

// Such as "box_sum(int32[64,64], size=5)". What the benchmark puts in an array plays no part.
inline Array call_as_written(const std::string& call) {
  const Signature& signature = *find_signature(call.substr(0, call.find('(')));
  Arguments arguments;
  const std::regex array(R"((\w+)\[([\d,]+)\])");
  std::size_t count = 0;
  for (std::sregex_iterator at(call.begin(), call.end(), array), end; at != end; ++at) {
    Dims shape;
    std::istringstream sides(at->str(2));
    for (std::string side; std::getline(sides, side, ',');) shape.push_back(std::stoll(side));
    arguments.inputs.at(count++) = imaginary(shape, parse_dtype(call, at->str(1)));
  }

  const auto keyword = [&call](std::string_view name) {
    std::smatch found;
    std::regex_search(call, found, std::regex(" " + std::string(name) + R"(='?([\w.]+))"));
    return found.str(1);
  };
  for (std::size_t i = 0; i < signature.options.size(); ++i) {
    const Signature::Option& option = signature.options[i];
    const std::string text = keyword(option.name);
    if (!text.empty()) arguments.options.at(i) = value_as_written(option.type, text);
  }
  Context context;
  if (const std::string dtype = keyword("dtype"); !dtype.empty()) {
    context.dtype = parse_dtype(call, dtype);
  }
  if (call.find("channel_axis=-1") != std::string::npos) context.channel_axis = -1;
  return signature.run(arguments, context).arrays.front();
}

}  // namespace tilewise::cuda
