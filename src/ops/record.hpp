// Makes a Signature from an operation's own function. Types and defaults are read off the function
// and its struct of options, so they cannot differ from the typed API's.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "core/errors.hpp"
#include "ops/words.hpp"
#include "tilewise/signature.hpp"

namespace tilewise::ops {

template <class T>
Value value_of(const T& setting) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(words<T>.at(static_cast<std::size_t>(setting)));
  } else if constexpr (requires { setting.has_value(); }) {
    return setting ? value_of(*setting) : Value{};
  } else {
    return setting;
  }
}

// Only their types count.
template <class T>
T unwrapped(T setting);
template <class T>
T unwrapped(std::optional<T> setting);

// An option, which lies in the function's parameter of type Parameter.
template <class Parameter, class T, class Member>
struct Setting {
  std::string_view name;
  std::optional<T> fallback;
  Member member;  // From the parameter to the option.
  std::string_view help;

  // The alternative of Value that holds it.
  using Held =
      std::conditional_t<std::is_enum_v<T>, std::string, decltype(unwrapped(std::declval<T>()))>;

  [[nodiscard]] Signature::Option described() const {
    const auto type = static_cast<Signature::Option::Type>(Value(Held{}).index() - 1);
    return {name, type, !fallback, value_of(fallback), words<T>, help};
  }

  void store(std::string_view operation, const Value& value, Parameter& parameter) const {
    T& setting = std::invoke(member, parameter);
    const Held* given = std::get_if<Held>(&value);
    if (given == nullptr) {
      if (value.index() != 0 || !fallback) {
        fail(Error::Kind::type, "{}: {} is missing, or not of its option's type", operation, name);
      }
      setting = *fallback;
    } else if constexpr (std::is_enum_v<T>) {
      setting = parse<T>(operation, name, *given);
    } else {
      setting = *given;
    }
  }

  void store(std::string_view /*operation*/, const Value& /*value*/, auto& /*other*/) const {}
};

// A member of a struct of options.
template <class Options, class T>
auto option(std::string_view name, T Options::* member, std::string_view help) {
  return Setting<Options, T, T Options::*>{name, Options{}.*member, member, help};
}

// The function's only parameter of type T. With no `fallback` it is required.
template <class T>
auto parameter(std::string_view name, std::string_view help, std::optional<T> fallback = {}) {
  return Setting<T, T, std::identity>{name, fallback, {}, help};
}

// The function's argument at `place`. Its inputs come first.
template <class Parameter, class Settings>
decltype(auto) argument(std::string_view operation, std::size_t place, const Arguments& given,
                        const Context& context, const Settings& settings) {
  if constexpr (std::is_same_v<Parameter, Context>) {
    return context;
  } else if constexpr (std::is_same_v<Parameter, std::optional<ConstView>>) {
    return given.inputs.at(place);
  } else if constexpr (std::is_same_v<Parameter, ConstView>) {
    const std::optional<ConstView>& input = given.inputs.at(place);
    if (!input) fail(Error::Kind::type, "{}: input {} is missing", operation, place + 1);
    return *input;
  } else {
    Parameter options{};
    const Value* value = given.options.data();
    std::apply([&](auto&... each) { (each.store(operation, *value++, options), ...); }, settings);
    if constexpr (requires { options.one_based; }) options.one_based = given.as_in_matlab;
    if constexpr (requires { options.mode; }) {
      if (given.as_in_matlab && options.mode == Mode::same) options.mode = Mode::conv2_same;
      if (given.as_in_matlab && options.mode == Mode::valid) options.mode = Mode::conv2_valid;
    }
    return options;
  }
}

inline Results results_of(Array&& result) {
  Results results;
  results.arrays.push_back(std::move(result));
  return results;
}
inline Results results_of(const Location& at) { return {{at.shift, at.score, at.status}}; }
inline Results results_of(const Alignment& found) { return {{found.matrices, found.score}}; }
inline Results results_of(const Field& field) {
  return {{field.centres, field.shift, field.score, field.status, field.gradient, field.sigma},
          field.lattice};
}
inline Results results_of(const ConstView& view) {
  return {
      {Array({const_cast<void*>(view.data), view.dtype, view.device, view.shape, view.strides})}};
}

// `settings` is a tuple of `option`s and `parameter`s, in the order that Python takes them.
template <class Result, class... Parameters, class Settings>
Signature record(Result (*function)(Parameters...), std::string_view name, Signature::Kind kind,
                 std::string_view summary, std::vector<Signature::Input> inputs,
                 const Settings& settings, std::vector<Signature::Result> results) {
  static_assert(std::tuple_size_v<Settings> <= Arguments::max_options);
  const auto run = [=](const Arguments& given, const Context& context) {
    return [&]<std::size_t... place>(std::index_sequence<place...>) {
      return results_of(function(
          argument<std::remove_cvref_t<Parameters>>(name, place, given, context, settings)...));
    }(std::index_sequence_for<Parameters...>{});
  };
  const auto described = [](auto&... each) {
    return std::vector<Signature::Option>{each.described()...};
  };
  return {
      name, kind, summary, std::move(inputs), std::apply(described, settings), std::move(results),
      run};
}

std::vector<Signature> motion_records();

}  // namespace tilewise::ops
