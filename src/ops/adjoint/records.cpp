// The records of the derivatives. Each has the inputs and options of its operation's record.
#include <algorithm>
#include <deque>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ops/adjoint/derivative.hpp"
#include "ops/words.hpp"
#include "tilewise/adjoint.hpp"

namespace tilewise {
namespace {

// The arguments of a typed function, from those of its record.
struct Given {
  const Signature& operation;
  const Arguments& arguments;
  const Context& context;

  template <class T>
  void read(std::string_view name, T& setting) const {
    const auto option = std::ranges::find(operation.options, name, &Signature::Option::name);
    const Value& given = arguments.options.at(option - operation.options.begin());
    const Value& value = given.index() == 0 ? option->fallback : given;
    if (value.index() == 0 && !option->is_required) return;
    if (value.index() != static_cast<std::size_t>(option->type) + 1) {
      fail(Error::Kind::type, "{}: {} is missing, or not of its option's type", operation.name,
           name);
    }
    if constexpr (std::is_enum_v<T>) {
      setting = ops::parse<T>(operation.name, name, std::get<std::string>(value));
    } else if constexpr (std::is_same_v<T, std::optional<Size>>) {
      setting = std::get<Size>(value);
    } else {
      setting = std::get<T>(value);
    }
  }

  [[nodiscard]] const ConstView& input(std::size_t place) const {
    const std::optional<ConstView>& view = arguments.inputs.at(place);
    if (!view) fail(Error::Kind::type, "{}: input {} is missing", operation.name, place + 1);
    return *view;
  }

  [[nodiscard]] Dims outlined(std::size_t place) const {
    const Dims& shape = input(place).shape;
    if (shape.empty() || shape[0] != 0) {
      fail_value("{}: input {} has shape {}, but must be an outline, whose first axis is empty",
                 operation.name, place + 1, describe(shape));
    }
    return Dims(std::span(shape.data() + 1, shape.end()));
  }

  template <class T>
  [[nodiscard]] decltype(auto) parameter(std::size_t place) const {
    if constexpr (std::is_same_v<T, Context>) {
      return (context);
    } else if constexpr (std::is_same_v<T, ConstView>) {
      return input(place);
    } else if constexpr (std::is_same_v<T, Dims>) {
      return outlined(place);
    } else {
      T each{};
      if constexpr (std::is_enum_v<T> || std::is_convertible_v<int, T>) {
        read(operation.options.front().name, each);
      }
      if constexpr (requires { each.mode; }) read("mode", each.mode);
      if constexpr (requires { each.boundary; }) read("boundary", each.boundary);
      if constexpr (requires { each.fill; }) read("fill", each.fill);
      if constexpr (requires { each.order; }) read("order", each.order);
      if constexpr (requires { each.interpolation; }) read("interpolation", each.interpolation);
      if constexpr (requires { each.shape; }) read("shape", each.shape);
      if constexpr (requires { each.inverse; }) read("inverse", each.inverse);
      if constexpr (requires { each.antialias; }) read("antialias", each.antialias);
      return each;
    }
  }
};

using Runner = std::function<Array(const Given&)>;

template <class... Parameters>
Runner runner(Array (*function)(Parameters...)) {
  return [function](const Given& given) {
    return [&]<std::size_t... place>(std::index_sequence<place...>) {
      return function(given.parameter<std::remove_cvref_t<Parameters>>(place)...);
    }(std::index_sequence_for<Parameters...>{});
  };
}

// A product is linear in each side, so it takes an outline.
Runner of_match(decltype(adjoint::match_regions)* function, std::size_t side) {
  return [function, side](const Given& given) {
    const auto metric = given.parameter<Metric>(3);
    std::array sides{given.input(1), given.input(2)};
    if (metric == Metric::product) sides.at(side) = ops::outline(given.outlined(side + 1));
    return function(given.input(0), sides[0], sides[1], metric, given.context);
  };
}

struct Table {
  std::deque<std::string> names;  // Which never move.
  std::vector<Signature> records;

  void add(std::string_view name, std::size_t input, bool is_adjoint, Runner run) {
    const Signature& operation = *find_signature(name);
    const Signature::Input& by = operation.inputs.at(input);
    Signature record = operation;
    record.name = names.emplace_back(
        fmt::format("{}_{}_{}", name, by.name, is_adjoint ? "adjoint" : "tangent"));
    if (is_adjoint) {
      record.inputs.insert(record.inputs.begin(), {"gradient", operation.results[0].role});
      record.results[0].role = by.role;
    } else {
      record.inputs.push_back({"change", by.role});
    }
    record.run = [&operation, run = std::move(run)](const Arguments& arguments,
                                                    const Context& context) {
      return Results{{run({operation, arguments, context})}};
    };
    records.push_back(std::move(record));
  }

  template <class... Functions>
  void adjoints(std::string_view name, Functions... functions) {
    std::size_t input = 0;
    (add(name, input++, true, runner(functions)), ...);
  }

  Table() {
    using namespace adjoint;
    adjoints("convolve", convolve_images, convolve_masks);
    adjoints("correlate", correlate_images, correlate_masks);
    adjoints("box_sum", box_sum_images);
    adjoints("box_mean", box_mean_images);
    adjoints("gaussian", gaussian_images);
    adjoints("weighted_sum", weighted_sum_stack, weighted_sum_weights);
    adjoints("dot", dot_a, dot_b);
    adjoints("resize", resize_images);
    adjoints("affine_grid", affine_grid_matrices);
    adjoints("remap", remap_images, remap_points);
    adjoints("warp_affine", warp_affine_images, warp_affine_matrices);
    adjoints("warp_perspective", warp_perspective_images, warp_perspective_matrices);
    add("match", 0, true, of_match(match_regions, 0));
    add("match", 1, true, of_match(match_templates, 1));
    add("match", 0, false, runner(tangent::match_regions));
    add("match", 1, false, runner(tangent::match_templates));
    add("remap", 1, false, runner(tangent::remap_points));
    add("warp_affine", 1, false, runner(tangent::warp_affine_matrices));
    add("warp_perspective", 1, false, runner(tangent::warp_perspective_matrices));
  }
};

}  // namespace

std::span<const Signature> derivatives() {
  static const Table& table = *new Table;  // Threads may still compute at exit.
  return table.records;
}

const Signature* find_operation_or_derivative(std::string_view name) {
  if (const Signature* operation = find_signature(name)) return operation;
  const auto found = std::ranges::find(derivatives(), name, &Signature::name);
  return found == derivatives().end() ? nullptr : &*found;
}

}  // namespace tilewise
