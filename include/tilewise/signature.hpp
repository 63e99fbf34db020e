// Every operation as plain data, for front ends that take its name and arguments at run time.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tilewise/motion.hpp"

namespace tilewise {

/// What one item of a batch is.
enum class Role : std::uint8_t {
  number,    ///< [...]
  shift,     ///< [..., 2]
  weights,   ///< [..., K]
  image,     ///< [..., H, W]
  matrices,  ///< [..., 2 or 3, 3]
  stack,     ///< [..., K, H, W]
  points,    ///< [..., H, W, 2]
  field,     ///< [..., ny, nx, 2]: shifts on a Lattice
  tensors,   ///< [..., ny, nx, 2, 2], on a Lattice
};

/// The number of axes after the batch.
int item_axes(Role role);

/// An option's value. Enumerators go by name, and monostate stands for the default.
using Value = std::variant<std::monostate, bool, double, Size, PerAxis, std::string, Lattice>;

/// The inputs and options of a call, in the order of its Signature.
struct Arguments {
  static constexpr int max_inputs = 4;
  static constexpr int max_options = 10;

  std::array<std::optional<ConstView>, max_inputs> inputs{};
  std::array<Value, max_options> options{};
  bool as_in_matlab = false;  ///< Modes are those of conv2, and `remap` counts from 1.
};

struct Results {
  std::vector<Array> arrays;
  std::optional<Lattice> lattice{};  ///< Of a result that is a field.
};

struct Signature {
  struct Input {
    std::string_view name;
    Role role;
    bool is_optional = false;
  };

  struct Option {
    /// As in Value.
    enum class Type : std::uint8_t { flag, number, size, per_axis, word, lattice };

    std::string_view name;
    Type type;
    bool is_required;
    Value fallback;  ///< The default, or monostate if that follows from other arguments.
    std::span<const std::string_view> words;
    std::string_view help;
  };

  struct Result {
    std::string_view name;
    Role role;
    bool has_batch = true;  ///< If not, it follows from shapes and options alone.
  };

  /// Which of Context's settings a front end offers.
  enum class Kind : std::uint8_t {
    computes,  ///< `dtype`, `out` and `device`.
    measures,  ///< `device`.
    views,     ///< None. The result is the first input's memory, and does not own it.
  };

  std::string_view name;
  Kind kind;
  std::string_view summary;
  std::vector<Input> inputs;  ///< The first decides where work runs.
  std::vector<Option> options;
  std::vector<Result> results;
  std::function<Results(const Arguments&, const Context&)> run;
  bool takes_channel_axis = false;

  /// The same record, for an operation that heeds Context::channel_axis.
  [[nodiscard]] Signature with_colours() && {
    takes_channel_axis = true;
    return std::move(*this);
  }

  /// The results of `run` with their shapes and types but no memory, or its Error. Only the shapes
  /// and types of the inputs count, so these need no memory either.
  [[nodiscard]] Results shapes(Arguments arguments, std::optional<DType> dtype = {},
                               std::optional<int> channel_axis = {}) const;
};

std::span<const Signature> signatures();

/// Null if there is no such operation.
const Signature* find_signature(std::string_view name);

}  // namespace tilewise
