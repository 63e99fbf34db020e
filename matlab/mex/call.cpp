#include "call.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "arrays.hpp"
#include "layout.hpp"

namespace tilewise::matlab {
namespace {

using Kind = Error::Kind;

std::span<const mwSize> dimensions(const mxArray* value) {
  return {mxGetDimensions(value), static_cast<std::size_t>(mxGetNumberOfDimensions(value))};
}

// Octave has no MEX view of some objects, so nothing else is asked of what fails this.
bool is_real_and_full(const mxArray* value) {
  return dtype_of_array(value) && !mxIsComplex(value) && !mxIsSparse(value);
}

bool holds(const mxArray* value, std::size_t count) {
  return is_real_and_full(value) && static_cast<std::size_t>(mxGetNumberOfElements(value)) == count;
}

std::string describe(const Argument& argument) {
  const mxArray* value = argument.value;
  if (!dtype_of_array(value) && !mxIsChar(value)) {
    return fmt::format("of class {}", mxGetClassName(value));
  }
  if (holds(value, 1)) return fmt::to_string(element(argument.array(), 0));
  if (holds(value, 2)) {
    return fmt::format("[{} {}]", element(argument.array(), 0), element(argument.array(), 1));
  }
  return fmt::format("a {} {}{}{}", fmt::join(dimensions(value), "x"),
                     mxIsSparse(value) ? "sparse " : "", mxIsComplex(value) ? "complex " : "",
                     mxGetClassName(value));
}

[[noreturn]] void fail(const Argument& argument, std::string_view remedy) {
  throw Error(Kind::type, fmt::format("{}: {} is {}; {}", argument.operation, argument.name,
                                      describe(argument), remedy));
}

// A huge one saturates, and fails the library's limits.
std::int64_t whole_number(const Argument& argument, std::int64_t index, std::string_view remedy) {
  const double number = element(argument.array(), index);
  if (!std::isfinite(number) || number != std::floor(number)) fail(argument, remedy);
  return static_cast<std::int64_t>(std::clamp(number, -0x1p62, 0x1p62));
}

bool is_text(const mxArray* value) { return mxIsChar(value) || mxIsClass(value, "string"); }

}  // namespace

ConstView Argument::array() const {
  if (mxIsClass(value, "gpuArray")) {
    const bool has_device = find_signature(operation)->kind != Signature::Kind::views;
    fail(*this, fmt::format("pass gather({}){}", name,
                            has_device ? ", and 'device', 'cuda' to use the GPU" : ""));
  }
  const std::optional<DType> dtype = dtype_of_array(value);
  if (!dtype) fail(*this, "it must be a numeric or logical array");
  if (mxIsComplex(value)) fail(*this, "pass its real and imaginary parts in turn");
  if (mxIsSparse(value)) fail(*this, fmt::format("pass full({})", name));
  // Results have up to two dimensions more than their inputs.
  if (dimensions(value).size() > Dims::capacity - 2) {
    throw Error(Kind::value,
                fmt::format("{}: {} has {} dimensions; at most {} may count pages, so merge some "
                            "with reshape",
                            operation, name, dimensions(value).size(), max_batch_axes));
  }
  Dims size;
  for (const mwSize extent : dimensions(value)) size.push_back(static_cast<std::int64_t>(extent));
  return column_major(mxGetData(value), *dtype, size);
}

std::string Argument::word() const {
  auto* text = const_cast<mxArray*>(value);
  // The C API cannot read MATLAB's "strings", which Name=Value passes too.
  if (mxIsClass(value, "string")) {
    mxArray* string = text;
    if (mexCallMATLABWithTrap(1, &text, 1, &string, "char") != nullptr) text = string;
  }
  if (!mxIsChar(text) || mxGetM(text) > 1) fail(*this, "it must be a word in quotes");
  char* characters = mxArrayToString(text);
  std::string lower = characters == nullptr ? "" : characters;
  mxFree(characters);
  for (char& letter : lower) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return lower;
}

std::int64_t Argument::integer() const {
  constexpr std::string_view remedy = "it must be a whole number";
  if (!holds(value, 1)) fail(*this, remedy);
  return whole_number(*this, 0, remedy);
}

Size Argument::size() const {
  constexpr std::string_view remedy = "it must be a whole number, or two: [rows columns]";
  if (holds(value, 1)) return whole_number(*this, 0, remedy);
  if (!holds(value, 2)) fail(*this, remedy);
  return {whole_number(*this, 0, remedy), whole_number(*this, 1, remedy)};
}

PerAxis Argument::per_axis() const {
  if (holds(value, 1)) return number();
  if (!holds(value, 2)) fail(*this, "it must be a real number, or two: [rows columns]");
  return {element(array(), 0), element(array(), 1)};
}

Argument Argument::field(const char* field_name, std::string_view full_name) const {
  const bool is_one_struct = mxIsStruct(value) && mxGetNumberOfElements(value) == 1;
  const mxArray* found = is_one_struct ? mxGetField(value, 0, field_name) : nullptr;
  if (found == nullptr) {
    fail(*this, fmt::format("it must be one struct with the field '{}'", field_name));
  }
  return {operation, full_name, found};
}

double Argument::number() const {
  if (!holds(value, 1)) fail(*this, "it must be one real number");
  return element(array(), 0);
}

bool Argument::flag() const {
  const double number = holds(value, 1) ? element(array(), 0) : -1;
  if (number != 0 && number != 1) fail(*this, "it must be true or false");
  return number == 1;
}

DType Argument::dtype() const {
  const std::string class_name = word();
  const std::optional<DType> found = dtype_of_class(class_name);
  if (!found) {
    throw Error(Kind::type, fmt::format("{}: {} is '{}'; it must be a class such as 'single' or "
                                        "'double'",
                                        operation, name, class_name));
  }
  return *found;
}

std::vector<Argument> Call::positional(const std::vector<std::string_view>& names,
                                       std::span<const std::string_view> modes) {
  if (arguments_.size() < names.size()) {
    throw Error(Kind::value, fmt::format("{0}: {1} is missing; call tilewise.{0}({2})", operation_,
                                         names[arguments_.size()], fmt::join(names, ", ")));
  }
  std::vector<Argument> found;
  for (const std::string_view name : names) {
    found.push_back({operation_, name, arguments_[found.size()]});
  }
  std::size_t at = names.size();
  if (!modes.empty() && at < arguments_.size() && is_text(arguments_[at]) &&
      std::ranges::count(modes, Argument{operation_, "mode", arguments_[at]}.word()) > 0) {
    given_.push_back({"mode", arguments_[at++]});
  }
  for (; at < arguments_.size(); at += 2) {
    const std::string place = fmt::format("argument {}", at + 1);
    const Argument name{operation_, place, arguments_[at]};
    if (!is_text(name.value)) fail(name, "it must be an option's name, followed by its value");
    if (at + 1 == arguments_.size()) {
      throw Error(Kind::value, fmt::format("{}: '{}' stands alone; options are pairs of a name and "
                                           "a value, which help tilewise.{} lists",
                                           operation_, name.word(), operation_));
    }
    given_.push_back({name.word(), arguments_[at + 1]});
  }
  return found;
}

std::optional<Argument> Call::find(std::string_view name) {
  known_.push_back(name);
  // The last one counts, as with inputParser.
  const auto found = std::ranges::find(given_.rbegin(), given_.rend(), name, &Option::name);
  if (found == given_.rend() || holds(found->value, 0)) return std::nullopt;
  return Argument{operation_, name, found->value};
}

void Call::finish() const {
  for (const Option& option : given_) {
    if (std::ranges::count(known_, option.name) > 0) continue;
    const std::string known =
        known_.empty() ? "it takes none" : fmt::format("it takes '{}'", fmt::join(known_, "', '"));
    throw Error(Kind::value,
                fmt::format("{}: there is no option '{}'; {}", operation_, option.name, known));
  }
}

}  // namespace tilewise::matlab
