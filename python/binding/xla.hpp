// Runs any operation or derivative as a custom call of XLA, without Python.
#pragma once

#include <nanobind/nanobind.h>

namespace tilewise::python {

// The handlers for `jax.ffi.register_ffi_target`, by platform. A call has these attributes:
//
//   operation     Its record's name.
//   absent        Which of the record's inputs have no operand, as the bits of one number.
//   channel_axis  If there is one.
//   each option   By its name, unless it is None. Words are strings, and all else is an array of
//                 float64, as are the two above.
//
// An operand of complex64 holds the bits of float64, which JAX does not pass by default.
nanobind::dict xla_handlers();

}  // namespace tilewise::python
