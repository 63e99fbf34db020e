// From Python's arrays to views, and from the library's arrays back.
//
// Plain NumPy arrays and PyTorch tensors are read in C++, for speed. All else that is particular to
// a framework is in the Python package `tilewise._frameworks`.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

#include "arguments.hpp"
#include "tilewise/tilewise.hpp"

namespace tilewise::python {

// Imports what this file needs from Python, once, before any other function here is called.
void import_frameworks();

// The package `tilewise._frameworks`.
nb::handle frameworks();

// An argument's memory, which stays valid while `owner` lives.
struct Operand {
  View view;
  nb::object owner;
  nb::object framework;  // Its module in `tilewise._frameworks`; null for NumPy.
};

enum class Access : std::uint8_t { read, write };

Operand view_of(const Argument& argument, Access access);

// A dense array from the allocator of `like`'s framework, on its device. Neither this nor letting
// go of the array needs the GIL.
Array allocate_like(const Operand& like, const Dims& shape, DType dtype);

// A result of `allocate_like`, put in PyTorch's `channels_last` format if `like` is.
Array in_format_of(const Operand& like, const Array& result);

// The object behind an array from `allocate_like`, or else a NumPy array that shares its memory.
nb::object to_python(const Array& array);

}  // namespace tilewise::python
