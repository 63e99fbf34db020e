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
#include <utility>

#include "arrays.hpp"
#include "call.hpp"
#include "functions.hpp"

namespace tilewise::matlab {
namespace {

template <class Options>
Options window_options(Call& call) {
  Options options;
  call.option("mode", options.mode);
  call.option("boundary", options.boundary);
  call.option("fill", options.fill);
  return options;
}

template <class Options>
Options sampling_options(Call& call) {
  Options options;
  call.option("interpolation", options.interpolation);
  call.option("boundary", options.boundary);
  call.option("fill", options.fill);
  return options;
}

// Braces order the reading, so that the first bad argument is the one reported.
std::array<ConstView, 2> two_arrays(Call& call, std::string_view first, std::string_view second) {
  const auto given = call.positional({first, second});
  return {given[0].array(), given[1].array()};
}

std::pair<ConstView, Size> array_and_size(Call& call, std::string_view first,
                                          std::string_view second) {
  const auto given = call.positional({first, second});
  return {given[0].array(), given[1].size()};
}

template <auto operation>
mxArray* call_filter(Call& call) {
  const auto [images, masks] = two_arrays(call, "images", "masks");
  const auto options = window_options<FilterOptions>(call);
  return to_mx(operation(images, masks, options, call.context()));
}

mxArray* call_weighted_sum(Call& call) {
  const auto [stack, weights] = two_arrays(call, "stack", "weights");
  return to_mx(matlab::weighted_sum(stack, weights, call.context()));
}

mxArray* call_dot(Call& call) {
  const auto [a, b] = two_arrays(call, "a", "b");
  return to_mx(matlab::dot(a, b, call.context()));
}

mxArray* call_match(Call& call) {
  const auto [regions, templates] = two_arrays(call, "regions", "templates");
  Metric metric = Metric::zncc;
  call.option("metric", metric);
  return to_mx(matlab::match(regions, templates, metric, call.context()));
}

template <auto operation>
mxArray* call_box(Call& call) {
  const auto [images, size] = array_and_size(call, "images", "size");
  const auto options = window_options<BoxOptions>(call);
  return to_mx(operation(images, size, options, call.context()));
}

mxArray* call_affine_grid(Call& call) {
  const auto [matrices, shape] = array_and_size(call, "matrices", "shape");
  return to_mx(matlab::affine_grid(matrices, shape, call.context()));
}

mxArray* call_remap(Call& call) {
  const auto [images, positions] = two_arrays(call, "images", "points");
  const auto options = sampling_options<RemapOptions>(call);
  return to_mx(matlab::remap(images, positions, options, call.context()));
}

mxArray* call_warp_affine(Call& call) {
  const auto [images, matrices] = two_arrays(call, "images", "matrices");
  auto options = sampling_options<WarpOptions>(call);
  call.option("shape", options.shape);
  call.option("inverse", options.inverse);
  return to_mx(matlab::warp_affine(images, matrices, options, call.context()));
}

mxArray* call_windows(Call& call) {
  const auto [images, size] = array_and_size(call, "images", "size");
  std::optional<Size> step;
  call.option("step", step);
  call.finish();
  return to_mx(matlab::windows(images, size, step, {.allocate_result = allocate}));
}

mxArray* call_locate(Call& call) {
  const auto [regions, templates] = two_arrays(call, "regions", "templates");
  LocateOptions options;
  call.option("metric", options.metric);
  call.option("refine", options.refine);
  const Location found = matlab::locate(regions, templates, options, call.context_without_dtype());
  return make_struct({{"shift", to_mx(found.shift)},
                      {"score", to_mx(found.score)},
                      {"status", to_mx(found.status)}});
}

mxArray* call_track(Call& call) {
  const auto [images, reference] = two_arrays(call, "images", "reference");
  TrackOptions options;
  call.option("window", options.window);
  call.option("search", options.search);
  call.option("step", options.step);
  call.option("metric", options.metric);
  call.option("refine", options.refine);
  call.option("validate", options.validate);
  const Field field = matlab::track(images, reference, options, call.context_without_dtype());
  return make_struct({{"centres", to_mx(field.centres)},
                      {"shift", to_mx(field.shift)},
                      {"score", to_mx(field.score)},
                      {"status", to_mx(field.status)}});
}

mxArray* call_points(Call& call) {
  const auto given = call.positional({"field", "shape"});
  const ConstView shift = given[0].field("shift", "field.shift").array();
  const ConstView centres = given[0].field("centres", "field.centres").array();
  const Size shape = given[1].size();
  return to_mx(matlab::points(shift, centres, shape, call.context_without_dtype()));
}

mxArray* call_align(Call& call) {
  const auto [images, reference] = two_arrays(call, "images", "reference");
  Model model = Model::translation;
  call.option("model", model);
  return to_mx(matlab::align(images, reference, model, call.context_without_dtype()));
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

struct Function {
  std::string_view name;
  mxArray* (*run)(Call&);
};

constexpr auto functions = std::to_array<Function>({
    {"convolve", call_filter<matlab::convolve>},
    {"correlate", call_filter<matlab::correlate>},
    {"weighted_sum", call_weighted_sum},
    {"dot", call_dot},
    {"match", call_match},
    {"box_sum", call_box<matlab::box_sum>},
    {"box_mean", call_box<matlab::box_mean>},
    {"affine_grid", call_affine_grid},
    {"remap", call_remap},
    {"warp_affine", call_warp_affine},
    {"windows", call_windows},
    {"locate", call_locate},
    {"track", call_track},
    {"points", call_points},
    {"align", call_align},
    {"set_num_threads", call_set_num_threads},
    {"info", call_info},
});

mxArray* dispatch(std::span<const mxArray* const> arguments) {
  const std::string name =
      arguments.empty() ? "" : Argument{"internal", "argument 1", arguments[0]}.word();
  const auto* function = std::ranges::find(functions, name, &Function::name);
  if (function == functions.end()) {
    throw Error(Error::Kind::value, "internal: call a function such as tilewise.convolve instead");
  }
  Call call(function->name, arguments.subspan(1));
  try {
    return function->run(call);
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
    default:
      return "tilewise:system";
  }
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
