// The MEX file tilewise.internal.tilewise. Its first argument names one of the package's functions,
// and the rest are that function's own.
#include <fmt/format.h>
#include <mex.h>

#include <algorithm>
#include <array>
#include <climits>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "arrays.hpp"
#include "call.hpp"
#include "functions.hpp"
#include "layout.hpp"

namespace tilewise::matlab {
namespace {

bool has(const Argument& field, const char* name) {
  return mxGetField(field.value, 0, name) != nullptr;
}

Value value_of(const Argument& given, Signature::Option::Type type) {
  switch (type) {
    case Signature::Option::Type::flag:
      return given.flag();
    case Signature::Option::Type::number:
      return given.number();
    case Signature::Option::Type::size:
      return given.size();
    case Signature::Option::Type::per_axis:
      return given.per_axis();
    case Signature::Option::Type::word:
      return given.word();
    case Signature::Option::Type::lattice:
      break;
  }
  return lattice_to_library(
      given.operation, given.field("centres", "field.centres").array(),
      given.field("shift", "field.shift").array(),
      has(given, "window") ? given.field("window", "field.window").size() : Size(1));
}

// Shifts that were put in a field's place, such as a mean of several fields, have no status.
std::optional<ConstView> status_of(const Argument& field) {
  if (!has(field, "status") || !has(field, "window")) return std::nullopt;
  const ConstView status = field.field("status", "field.status").array();
  const bool fits =
      2 * status.shape.product() == field.field("shift", "field.shift").array().shape.product();
  return fits ? std::optional(status) : std::nullopt;
}

// What is required comes by position. A field comes as the struct that `track` gives, and so
// brings its status and its lattice along.
Arguments read_arguments(const Signature& signature, Call& call) {
  std::vector<std::string_view> names;
  for (const Signature::Input& input : signature.inputs) {
    if (!input.is_optional) names.push_back(input.role == Role::field ? "field" : input.name);
  }
  std::span<const std::string_view> modes;
  for (const Signature::Option& option : signature.options) {
    if (option.name == "mode") modes = option.words;
    if (option.is_required && option.type != Signature::Option::Type::lattice)
      names.push_back(option.name);
  }
  const std::vector<Argument> positional = call.positional(names, modes);
  const auto find = [&](std::string_view name) {
    const auto found = std::ranges::find(positional, name, &Argument::name);
    return found != positional.end() ? *found : call.find(name);
  };

  Arguments arguments;
  std::optional<Argument> field;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const Signature::Input& input = signature.inputs[i];
    const bool must_be_field = input.role == Role::field && !input.is_optional;
    if (input.name == "status") {
      arguments.inputs.at(i) = status_of(field.value());
    } else if (const auto given = find(must_be_field ? "field" : input.name)) {
      const bool is_field =
          must_be_field || (input.role == Role::field && mxIsStruct(given->value));
      if (is_field) field = given;
      arguments.inputs.at(i) = (is_field ? given->field("shift", "field.shift") : *given).array();
    }
  }
  for (std::size_t i = 0; i < signature.options.size(); ++i) {
    const Signature::Option& option = signature.options[i];
    if (const auto given =
            option.type == Signature::Option::Type::lattice ? field : find(option.name)) {
      arguments.options.at(i) = value_of(*given, option.type);
    }
  }
  return arguments;
}

// Several results come as a struct.
mxArray* call_operation(const Signature& signature, Call& call) {
  const Arguments arguments = read_arguments(signature, call);
  Context context{.allocate_result = allocate};
  if (const auto given = signature.takes_channel_axis ? call.find("channel_axis") : std::nullopt) {
    context.channel_axis =
        static_cast<int>(std::clamp<std::int64_t>(given->integer(), INT_MIN, INT_MAX));
  }
  if (signature.kind == Signature::Kind::computes) {
    if (const auto given = call.find("dtype")) context.dtype = given->dtype();
  }
  if (signature.kind != Signature::Kind::views) {
    if (const auto given = call.find("device"))
      context.device = parse_device(signature.name, given->word());
  }
  call.finish();
  const std::vector<Array> results = run(signature, arguments, context);
  if (results.size() == 1) return to_mx(results[0]);
  Fields fields;
  for (const Signature::Result& result : signature.results) {
    fields.emplace_back(result.name, to_mx(results[fields.size()]));
  }
  if (signature.name == "track") {
    const auto option = std::ranges::find(signature.options, "window", &Signature::Option::name);
    const Value& given = arguments.options.at(option - signature.options.begin());
    const Size window = std::get<Size>(given.index() != 0 ? given : option->fallback);
    const Array sides = allocate({1, 2}, DType::float64, Device::cpu());
    std::ranges::copy(std::array{window.rows, window.cols},
                      static_cast<double*>(sides.view().data));
    fields.emplace_back("window", to_mx(sides));
  }
  return make_struct(fields);
}

mxArray* call_set_num_threads(Call& call) {
  const std::int64_t count = call.positional({"n"})[0].integer();
  call.finish();
  set_num_threads(static_cast<int>(std::clamp<std::int64_t>(count, INT_MIN, INT_MAX)));
  return nullptr;
}

mxArray* call_info(Call& call) {
  call.positional({});
  call.finish();
  const Info about = info();
  mxArray* targets = mxCreateCellMatrix(1, about.simd_targets.size());
  for (std::size_t i = 0; i < about.simd_targets.size(); ++i) {
    mxSetCell(targets, i, mxCreateString(about.simd_targets[i].c_str()));
  }
  std::array fields{"name", "compute_capability", "memory_bytes", "index"};
  mxArray* gpus = mxCreateStructMatrix(1, about.gpus.size(), fields.size(), fields.data());
  for (std::size_t i = 0; i < about.gpus.size(); ++i) {
    const Gpu& gpu = about.gpus[i];
    mxSetFieldByNumber(gpus, i, 0, mxCreateString(gpu.name.c_str()));
    mxSetFieldByNumber(gpus, i, 1, mxCreateDoubleScalar(gpu.compute_capability));
    mxSetFieldByNumber(gpus, i, 2, mxCreateDoubleScalar(static_cast<double>(gpu.memory_bytes)));
    mxSetFieldByNumber(gpus, i, 3, mxCreateDoubleScalar(gpu.index));
  }
  return make_struct({{"version", mxCreateString(about.version.c_str())},
                      {"simd_target", mxCreateString(about.simd_target.c_str())},
                      {"simd_targets", targets},
                      {"threads", mxCreateDoubleScalar(about.threads)},
                      {"gpus", gpus},
                      {"why_no_gpu", mxCreateString(about.why_no_gpu.c_str())}});
}

mxArray* dispatch(std::span<const mxArray* const> arguments) {
  const std::string name =
      arguments.empty() ? "" : Argument{"internal", "argument 1", arguments[0]}.word();
  Call call(name, arguments.subspan(arguments.empty() ? 0 : 1));
  try {
    if (const Signature* signature = find_signature(name)) return call_operation(*signature, call);
    if (name == "set_num_threads") return call_set_num_threads(call);
    if (name == "info") return call_info(call);
    throw Error(Error::Kind::value, "internal: call a function such as tilewise.convolve instead");
  } catch (const std::bad_alloc&) {
    throw Error(Error::Kind::memory, fmt::format("{}: out of host memory", name));
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(Error::Kind::system, fmt::format("{}: {}", name, error.what()));
  }
}

const char* identifier_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::value:
      return "tilewise:value";
    case Error::Kind::type:
      return "tilewise:type";
    case Error::Kind::memory:
      return "tilewise:memory";
    case Error::Kind::device:
      return "tilewise:device";
    case Error::Kind::system:
      break;
  }
  return "tilewise:system";
}

}  // namespace
}  // namespace tilewise::matlab

void mexFunction(int /*nlhs*/, mxArray* plhs[], int nrhs, const mxArray* prhs[]) {
  // The library's threads outlive a call, so `clear all` must not unload their code.
  if (!mexIsLocked()) mexLock();

  // Raising an error may jump over destructors, so it waits until none is left to run.
  const char* identifier = nullptr;
  static std::string message;
  try {
    plhs[0] = tilewise::matlab::dispatch({prhs, static_cast<std::size_t>(nrhs)});
    return;
  } catch (const tilewise::Error& error) {
    identifier = tilewise::matlab::identifier_of(error.kind());
    message = error.what_in_matlab();
  }
  mexErrMsgIdAndTxt(identifier, "%s", message.c_str());
}
