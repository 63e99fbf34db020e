// The module `tilewise._core`. The public functions and their documentation are in the package.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <utility>

#include "call.hpp"
#include "gil.hpp"
#include "numpy.hpp"
#include "tilewise/tilewise.hpp"
#include "torch.hpp"
#include "xla.hpp"

namespace tilewise::python {
namespace {

template <class Range, class Describe = std::identity>
nb::tuple tuple_of(const Range& range, const Describe& describe = {}) {
  nb::list all;
  for (const auto& each : range) all.append(describe(each));
  return nb::tuple(all);
}

// With the members of signature.hpp, and the names of enumerators.
nb::object to_namespace(const Signature& signature) {
  using namespace nb::literals;
  constexpr std::array roles{"number", "shift",  "weights", "image",  "matrices",
                             "stack",  "points", "field",   "tensors"};
  constexpr std::array types{"flag", "number", "size", "per_axis", "word", "lattice"};
  const nb::object make = nb::module_::import_("types").attr("SimpleNamespace");
  const auto array = [&](const auto& one, nb::arg_v flag) {
    return make("name"_a = one.name, "role"_a = roles.at(static_cast<std::size_t>(one.role)),
                "item_axes"_a = item_axes(one.role), std::move(flag));
  };
  const auto input = [&](auto& one) { return array(one, "is_optional"_a = one.is_optional); };
  const auto result = [&](auto& one) { return array(one, "has_batch"_a = one.has_batch); };
  const auto option = [&](const Signature::Option& one) {
    return make("name"_a = one.name, "type"_a = types.at(static_cast<std::size_t>(one.type)),
                "is_required"_a = one.is_required, "fallback"_a = to_python(one.fallback),
                "words"_a = tuple_of(one.words), "help"_a = one.help);
  };
  return make("summary"_a = signature.summary, "inputs"_a = tuple_of(signature.inputs, input),
              "options"_a = tuple_of(signature.options, option),
              "results"_a = tuple_of(signature.results, result),
              "keywords"_a = tuple_of(keywords_of(signature)));
}

nb::dict by_name(std::span<const Signature> records) {
  const nb::dict all;
  for (const Signature& each : records) all[nb::cast(each.name)] = to_namespace(each);
  return all;
}

void call_set_num_threads(nb::handle n) {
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
  const auto gpu = [](const Gpu& one) {
    return nb::make_tuple(one.name, one.compute_capability, one.memory_bytes, one.index);
  };
  return nb::make_tuple(found.version, found.simd_target, tuple_of(found.simd_targets),
                        found.threads, tuple_of(found.gpus, gpu), found.why_no_gpu);
}

PyObject* exception_type(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::value:
      return PyExc_ValueError;
    case Error::Kind::type:
      return PyExc_TypeError;
    case Error::Kind::memory:
      return PyExc_MemoryError;
    case Error::Kind::device:
    case Error::Kind::system:
      break;
  }
  return PyExc_RuntimeError;
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyErr_SetString(exception_type(error.kind()), error.what());
    try {
      std::rethrow_if_nested(error);
    } catch (nb::python_error& own) {
      own.restore();  // One from a signal handler or a framework's allocator stays itself.
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the Error has its message.
    }
  }
}

void define_all(nb::module_& module) {
  import_numpy(module);
  import_frameworks();
  nb::register_exception_translator(translate);
  module.attr("version") = TILEWISE_VERSION;
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));

  module.attr("signatures") = by_name(signatures());
  module.def("derivatives", [] { return by_name(derivatives()); });
  module.def("xla_handlers", xla_handlers);
  module.def("run",
             [](std::string_view name, const nb::tuple& given) { return Call(name, given).run(); });
  module.def("shapes", [](std::string_view name, const nb::tuple& given) {
    return Call(name, given).shapes();
  });
  module.def("set_num_threads", call_set_num_threads, nb::arg().none());
  module.def("info", call_info);
  module.def("read_tensors_directly", read_tensors_directly);
}

}  // namespace
}  // namespace tilewise::python

NB_MODULE(_core, module) { tilewise::python::define_all(module); }
