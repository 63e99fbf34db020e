// An operation's results, as it describes them to a Call.
#pragma once

#include <optional>

#include "ops/call/inputs.hpp"

namespace tilewise::ops {

// One item of a result.
struct Output {
  Dims shape;  // Its first two axes are Result's rows and columns, and the rest its channels.
  DType dtype = DType::float32;
  std::optional<DType> computed_in{};  // And then rounded to `dtype`.
  bool allows_bands = false;  // Whether the operation, with this one result, heeds `Arrays::first`.

  [[nodiscard]] DType real() const { return computed_in.value_or(dtype); }
};

// The context's dtype, or that of its `out` if that is narrow, or else `otherwise`. Any other `out`
// would change the arithmetic, which only a dtype does.
DType asked_dtype(const Context& context, DType otherwise);

// Of the type that the context asks for, or else the `natural` one, in which a narrow type is
// computed. It allows bands.
Output rounded(const Dims& shape, DType natural, const Context& context);

// The same for samples of images, whose own type `nearest` may keep.
Output sampled(Size shape, DType images, Interpolation interpolation, const Context& context);

// For operations that compare pixels: differences cancel, so wide pixels are not rounded first.
Output compared(const Dims& shape, const Input& first, const Input& second, const Context& context);

}  // namespace tilewise::ops
