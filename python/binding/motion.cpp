#include "motion.hpp"

#include <cstdint>
#include <optional>

#include "call.hpp"
#include "tilewise/tilewise.hpp"

namespace tilewise::python {
namespace {

std::optional<Size> step_of(const Call& call, nb::handle step) {
  if (step.is_none()) return std::nullopt;
  return call.option("step", step).size();
}

}  // namespace

nb::tuple call_windows(nb::handle shape, nb::handle size, nb::handle step) {
  const Call call("windows", {});
  // The frameworks make the view. With unit strides, the library's strides are the step.
  const std::uint8_t pixel = 0;
  ConstView images{.data = &pixel, .dtype = DType::uint8};
  for (const nb::handle side : shape) {
    images.shape.push_back(call.option("images", side).integer());
    images.strides.push_back(1);
  }
  const ConstView view = windows(images, call.option("size", size).size(), step_of(call, step));
  return nb::make_tuple(
      nb::make_tuple(view.shape[-4], view.shape[-3], view.shape[-2], view.shape[-1]),
      nb::make_tuple(view.strides[-4], view.strides[-3]));
}

nb::tuple call_locate(nb::handle regions, nb::handle templates, nb::handle metric,
                      nb::handle refine, nb::handle device) {
  Call call("locate", {.device = device});
  const ConstView r = call.read("regions", regions);
  const ConstView t = call.read("templates", templates);
  const LocateOptions options{
      .metric = call.option("metric", metric).metric(),
      .refine = parse_refine("locate", call.option("refine", refine).text())};
  const Location found =
      call.run([&](const Context& context) { return locate(r, t, options, context); });
  return nb::make_tuple(to_python(found.shift), to_python(found.score), to_python(found.status));
}

nb::tuple call_track(nb::handle images, nb::handle reference, nb::handle window, nb::handle search,
                     nb::handle step, nb::handle metric, nb::handle refine, nb::handle validate,
                     nb::handle device) {
  Call call("track", {.device = device});
  const ConstView x = call.read("images", images);
  const ConstView r = call.read("reference", reference);
  const TrackOptions options{.window = call.option("window", window).size(),
                             .search = call.option("search", search).size(),
                             .step = step_of(call, step),
                             .metric = call.option("metric", metric).metric(),
                             .refine = parse_refine("track", call.option("refine", refine).text()),
                             .validate = call.option("validate", validate).flag()};
  const Field field =
      call.run([&](const Context& context) { return track(x, r, options, context); });
  const Lattice& lattice = field.lattice;
  return nb::make_tuple(
      to_python(field.centres), to_python(field.shift), to_python(field.score),
      to_python(field.status),
      nb::make_tuple(lattice.x, lattice.y, nb::make_tuple(lattice.step.rows, lattice.step.cols)));
}

nb::object call_points(nb::handle shift, nb::handle lattice, nb::handle shape) {
  Call call("points", {});
  const ConstView s = call.read("shift", shift);
  const Lattice where{.x = call.option("lattice", nb::object(lattice[0])).number(),
                      .y = call.option("lattice", nb::object(lattice[1])).number(),
                      .step = call.option("lattice", nb::object(lattice[2])).size()};
  const Size size = call.option("shape", shape).size();
  return call.array_from([&](const Context& context) { return points(s, where, size, context); });
}

nb::object call_align(nb::handle images, nb::handle reference, nb::handle model,
                      nb::handle device) {
  Call call("align", {.device = device});
  const ConstView x = call.read("images", images);
  const ConstView r = call.read("reference", reference);
  const Model motion = parse_model("align", call.option("model", model).text());
  return call.array_from([&](const Context& context) { return align(x, r, motion, context); });
}

}  // namespace tilewise::python
