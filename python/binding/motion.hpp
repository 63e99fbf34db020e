// The functions of `tilewise._core` that measure motion. Several results come as a tuple.
#pragma once

#include <nanobind/nanobind.h>

namespace tilewise::python {

namespace nb = nanobind;

// Takes the images' shape, and gives the windows' shape and the step between them.
nb::tuple call_windows(nb::handle shape, nb::handle size, nb::handle step);

nb::tuple call_locate(nb::handle regions, nb::handle templates, nb::handle metric,
                      nb::handle refine, nb::handle device);

// The last result is the lattice, as `call_points` takes it.
nb::tuple call_track(nb::handle images, nb::handle reference, nb::handle window, nb::handle search,
                     nb::handle step, nb::handle metric, nb::handle refine, nb::handle validate,
                     nb::handle device);

nb::object call_points(nb::handle shift, nb::handle lattice, nb::handle shape);

nb::object call_align(nb::handle images, nb::handle reference, nb::handle model, nb::handle device);

}  // namespace tilewise::python
