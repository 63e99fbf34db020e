#include "ops/call/outputs.hpp"

#include "core/errors.hpp"

namespace tilewise::ops {
namespace {

bool is_narrow(DType dtype) { return size_of(dtype) == 2 || dtype == DType::uint8; }

}  // namespace

DType asked_dtype(const Context& context, DType otherwise) {
  const bool follows_out = context.out && is_narrow(context.out->dtype);
  return context.dtype.value_or(follows_out ? context.out->dtype : otherwise);
}

Output rounded(const Dims& shape, DType natural, const Context& context) {
  const DType dtype = asked_dtype(context, natural);
  if (!is_narrow(dtype) && is_integer(dtype)) {
    fail(Error::Kind::type, "dtype is {}; it must be {}", describe(dtype),
         Phrase{"float32, float64, float16, bfloat16, uint8, uint16 or int16",
                "single, double, uint8, uint16 or int16"});
  }
  return {shape, dtype, is_narrow(dtype) ? natural : dtype, /*allows_bands=*/true};
}

Output sampled(Size shape, DType images, Interpolation interpolation, const Context& context) {
  const DType natural = natural_dtype({images});
  const DType dtype = context.dtype.value_or(context.out ? context.out->dtype : natural);
  if (interpolation != Interpolation::nearest || dtype != images) {
    Output output = rounded({shape.rows, shape.cols}, natural, context);
    // Each band would find all coefficients again.
    output.allows_bands = interpolation != Interpolation::spline;
    return output;
  }
  const DType real = size_of(images) == 8 ? images : natural;
  return {{shape.rows, shape.cols}, images, real, /*allows_bands=*/true};
}

Output compared(const Dims& shape, const Input& first, const Input& second,
                const Context& context) {
  const DType natural = natural_dtype({first.item.dtype, second.item.dtype});
  const DType dtype = real_dtype(context, natural);
  return {shape, dtype, natural == DType::float64 ? natural : dtype};
}

}  // namespace tilewise::ops
