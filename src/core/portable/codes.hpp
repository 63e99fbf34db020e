// The enumerators as ints, which is all that a kernel's constants can be.
#pragma once

#include "tilewise/enums.hpp"

namespace tilewise {

template <class Enum>
constexpr int code_of(Enum value) {
  return static_cast<int>(value);
}

namespace types {
inline constexpr int uint8 = code_of(DType::uint8), int32 = code_of(DType::int32),
                     uint32 = code_of(DType::uint32), int64 = code_of(DType::int64),
                     float32 = code_of(DType::float32), float64 = code_of(DType::float64);
}  // namespace types

namespace boundaries {
inline constexpr int constant = code_of(Boundary::constant), nearest = code_of(Boundary::nearest),
                     reflect = code_of(Boundary::reflect), mirror = code_of(Boundary::mirror),
                     wrap = code_of(Boundary::wrap);
inline constexpr int zero = wrap + 1;  // `constant` with a fill of 0, whose terms need no work.
}  // namespace boundaries

namespace metrics {
inline constexpr int product = code_of(Metric::product), ssd = code_of(Metric::ssd),
                     zssd = code_of(Metric::zssd), sad = code_of(Metric::sad),
                     zncc = code_of(Metric::zncc);
}  // namespace metrics

namespace interpolations {
inline constexpr int nearest = code_of(Interpolation::nearest),
                     linear = code_of(Interpolation::linear), cubic = code_of(Interpolation::cubic),
                     spline = code_of(Interpolation::spline);
}  // namespace interpolations

namespace statuses {
inline constexpr int ok = code_of(Status::ok), edge = code_of(Status::edge),
                     undefined = code_of(Status::undefined), outlier = code_of(Status::outlier),
                     weak = code_of(Status::weak);
}  // namespace statuses

namespace models {
inline constexpr int translation = code_of(Model::translation), rigid = code_of(Model::rigid),
                     affine = code_of(Model::affine);
}  // namespace models

}  // namespace tilewise
