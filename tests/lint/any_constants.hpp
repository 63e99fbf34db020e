// Lets clang-tidy read a kernel without a plan: every constant of its shape is 1.
#pragma once

#include "builtins.cuh"

struct Ones {
  template <class Shape>
  constexpr operator Shape() const {  // NOLINT(google-explicit-constructor)
    struct {
      int values[sizeof(Shape) / sizeof(int)];
    } ints{};
    for (int& value : ints.values) value = 1;
    return __builtin_bit_cast(Shape, ints);
  }
};

#define TILEWISE_CONSTANTS Ones()
