// A call's arguments: some by position, then name-value pairs.
#pragma once

#include <mex.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilewise/tilewise.hpp"

namespace tilewise::matlab {

// Each method throws an Error that names the argument, unless it is of the kind asked for.
struct Argument {
  std::string_view operation;
  std::string_view name;
  const mxArray* value = nullptr;

  [[nodiscard]] ConstView array() const;
  [[nodiscard]] std::string word() const;  // In lower case.
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] Size size() const;
  [[nodiscard]] Argument field(const char* field_name, std::string_view full_name) const;

  void read(double& number) const;
  void read(bool& flag) const;
  void read(Size& sides) const { sides = size(); }
  void read(DType& dtype) const;
  void read(Device& device) const { device = parse_device(operation, word()); }
  void read(Mode& mode) const { mode = parse_mode(operation, word()); }
  void read(Boundary& boundary) const { boundary = parse_boundary(operation, word()); }
  void read(Metric& metric) const { metric = parse_metric(operation, word()); }
  void read(Interpolation& kind) const { kind = parse_interpolation(operation, word()); }
  void read(Refine& refine) const { refine = parse_refine(operation, word()); }
  void read(Model& model) const { model = parse_model(operation, word()); }
  template <class T>
  void read(std::optional<T>& setting) const {
    read(setting.emplace());
  }
};

class Call {
 public:
  Call(std::string_view operation, std::span<const mxArray* const> arguments)
      : operation_(operation), arguments_(arguments) {}

  // Names the positional arguments. It comes before any `option`.
  std::vector<Argument> positional(std::initializer_list<std::string_view> names);

  // Leaves `setting` as it is if the option is absent or [].
  template <class T>
  void option(std::string_view name, T& setting) {
    if (const std::optional<Argument> given = find(name)) given->read(setting);
  }

  // Refuses the options that nothing asked for.
  void finish() const;

  // These finish, after the option 'device' and, for the first, 'dtype'.
  Context context();
  Context context_without_dtype();

 private:
  struct Option {
    std::string name;
    const mxArray* value;
  };

  std::optional<Argument> find(std::string_view name);

  std::string_view operation_;
  std::span<const mxArray* const> arguments_;
  std::vector<Option> given_;
  std::vector<std::string_view> known_;
};

}  // namespace tilewise::matlab
