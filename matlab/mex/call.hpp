// A call's arguments: some by position, then name-value pairs.
#pragma once

#include <mex.h>

#include <cstdint>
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
  [[nodiscard]] PerAxis per_axis() const;
  [[nodiscard]] Argument field(const char* field_name, std::string_view full_name) const;
  [[nodiscard]] double number() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] DType dtype() const;
};

class Call {
 public:
  Call(std::string_view operation, std::span<const mxArray* const> arguments)
      : operation_(operation), arguments_(arguments) {}

  // Names the positional arguments. One of `modes` may follow them, as in conv2, and is the option
  // 'mode'. This comes before any `find`.
  std::vector<Argument> positional(const std::vector<std::string_view>& names,
                                   std::span<const std::string_view> modes = {});

  // Empty if the option is absent or [].
  std::optional<Argument> find(std::string_view name);

  // Refuses the options that nothing asked for.
  void finish() const;

 private:
  struct Option {
    std::string name;
    const mxArray* value;
  };

  std::string_view operation_;
  std::span<const mxArray* const> arguments_;
  std::vector<Option> given_;
  std::vector<std::string_view> known_;
};

}  // namespace tilewise::matlab
