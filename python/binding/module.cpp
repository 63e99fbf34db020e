// The module `tilewise._core`. Its functions take every argument by position: names, defaults and
// documentation are in the Python package.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <exception>
#include <string>
#include <utility>

#include "call.hpp"
#include "motion.hpp"
#include "tilewise/tilewise.hpp"
#include "torch.hpp"

namespace tilewise::python {
namespace {

using Any = nb::handle;

// Binds a function whose arguments may all be None, which nanobind refuses by default.
template <class Result, class... Args>
void define(nb::module_& module, const char* name, Result (*function)(Args...)) {
  module.def(name, function, (static_cast<void>(sizeof(Args)), nb::arg().none())...);
}

template <class Options>
Options window_options(const Call& call, Any mode, Any boundary, Any fill) {
  return {.mode = call.option("mode", mode).mode(),
          .boundary = call.option("boundary", boundary).boundary(),
          .fill = call.option("fill", fill).number()};
}

template <class Options>
Options sampling_options(const Call& call, Any interpolation, Any boundary, Any fill) {
  return {.interpolation = call.option("interpolation", interpolation).interpolation(),
          .boundary = call.option("boundary", boundary).boundary(),
          .fill = call.option("fill", fill).number()};
}

template <auto operation>
nb::object filter(Any images, Any masks, Any mode, Any boundary, Any fill, Any dtype, Any out,
                  Any device) {
  Call call(operation == &convolve ? "convolve" : "correlate", {dtype, out, device});
  const ConstView x = call.read("images", images);
  const ConstView k = call.read("masks", masks);
  const auto options = window_options<FilterOptions>(call, mode, boundary, fill);
  return call.array_from([&](const Context& context) { return operation(x, k, options, context); });
}

nb::object call_weighted_sum(Any stack, Any weights, Any dtype, Any out, Any device) {
  Call call("weighted_sum", {dtype, out, device});
  const ConstView x = call.read("stack", stack);
  const ConstView w = call.read("weights", weights);
  return call.array_from([&](const Context& context) { return weighted_sum(x, w, context); });
}

nb::object call_dot(Any a, Any b, Any dtype, Any out, Any device) {
  Call call("dot", {dtype, out, device});
  const ConstView x = call.read("a", a);
  const ConstView y = call.read("b", b);
  return call.array_from([&](const Context& context) { return dot(x, y, context); });
}

nb::object call_match(Any regions, Any templates, Any metric, Any dtype, Any out, Any device) {
  Call call("match", {dtype, out, device});
  const ConstView r = call.read("regions", regions);
  const ConstView t = call.read("templates", templates);
  const Metric score = call.option("metric", metric).metric();
  return call.array_from([&](const Context& context) { return match(r, t, score, context); });
}

template <auto operation>
nb::object box(Any images, Any size, Any mode, Any boundary, Any fill, Any dtype, Any out,
               Any device) {
  Call call(operation == &box_sum ? "box_sum" : "box_mean", {dtype, out, device});
  const ConstView x = call.read("images", images);
  const Size window = call.option("size", size).size();
  const auto options = window_options<BoxOptions>(call, mode, boundary, fill);
  return call.array_from(
      [&](const Context& context) { return operation(x, window, options, context); });
}

nb::object call_affine_grid(Any matrices, Any shape, Any dtype, Any out, Any device) {
  Call call("affine_grid", {dtype, out, device});
  const ConstView m = call.read("matrices", matrices);
  const Size size = call.option("shape", shape).size();
  return call.array_from([&](const Context& context) { return affine_grid(m, size, context); });
}

nb::object call_remap(Any images, Any points, Any interpolation, Any boundary, Any fill, Any dtype,
                      Any out, Any device) {
  Call call("remap", {dtype, out, device});
  const ConstView x = call.read("images", images);
  const ConstView p = call.read("points", points);
  const auto options = sampling_options<RemapOptions>(call, interpolation, boundary, fill);
  return call.array_from([&](const Context& context) { return remap(x, p, options, context); });
}

nb::object call_warp_affine(Any images, Any matrices, Any shape, Any inverse, Any interpolation,
                            Any boundary, Any fill, Any dtype, Any out, Any device) {
  Call call("warp_affine", {dtype, out, device});
  const ConstView x = call.read("images", images);
  const ConstView m = call.read("matrices", matrices);
  auto options = sampling_options<WarpOptions>(call, interpolation, boundary, fill);
  if (!shape.is_none()) options.shape = call.option("shape", shape).size();
  options.inverse = call.option("inverse", inverse).flag();
  return call.array_from(
      [&](const Context& context) { return warp_affine(x, m, options, context); });
}

void call_set_num_threads(Any n) {
  const Argument count{.operation = "set_num_threads", .name = "n", .value = n};
  const auto threads =
      static_cast<int>(std::clamp<std::int64_t>(count.integer(), INT_MIN, INT_MAX));
  const WithoutGil released;
  set_num_threads(threads);
}

nb::tuple call_info() {
  frameworks().attr("find_nvrtc")();
  const Info found = [] {
    const WithoutGil released;
    return info();
  }();
  nb::list targets;
  for (const std::string& target : found.simd_targets) targets.append(target);
  nb::list gpus;
  for (const Gpu& gpu : found.gpus) {
    gpus.append(nb::make_tuple(gpu.name, gpu.compute_capability, gpu.memory_bytes, gpu.index));
  }
  return nb::make_tuple(found.version, found.simd_target, targets, found.threads, gpus,
                        found.why_no_gpu);
}

PyObject* exception_type(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::value:
      return PyExc_ValueError;
    case Error::Kind::type:
      return PyExc_TypeError;
    case Error::Kind::memory:
      return PyExc_MemoryError;
    default:
      return PyExc_RuntimeError;
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyErr_SetString(exception_type(error.kind()), error.what());
    try {
      std::rethrow_if_nested(error);
    } catch (nb::python_error& own) {
      own.restore();  // One from a framework's allocator, such as KeyboardInterrupt, stays itself.
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the Error has its message.
    }
  }
}

void define_all(nb::module_& module) {
  import_frameworks();
  nb::register_exception_translator(translate);
  module.attr("version") = TILEWISE_VERSION;

  define(module, "convolve", filter<&convolve>);
  define(module, "correlate", filter<&correlate>);
  define(module, "weighted_sum", call_weighted_sum);
  define(module, "dot", call_dot);
  define(module, "match", call_match);
  define(module, "box_sum", box<&box_sum>);
  define(module, "box_mean", box<&box_mean>);
  define(module, "affine_grid", call_affine_grid);
  define(module, "remap", call_remap);
  define(module, "warp_affine", call_warp_affine);
  define(module, "windows", call_windows);
  define(module, "locate", call_locate);
  define(module, "track", call_track);
  define(module, "points", call_points);
  define(module, "align", call_align);
  define(module, "set_num_threads", call_set_num_threads);
  define(module, "info", call_info);
  define(module, "read_tensors_directly", read_tensors_directly);
}

}  // namespace
}  // namespace tilewise::python

NB_MODULE(_core, module) { tilewise::python::define_all(module); }
