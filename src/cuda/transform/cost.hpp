// How long a transform takes on noise.
#pragma once

#include "cuda/transform/tiling.hpp"

namespace tilewise::cuda {

// That of the launches which every transform has.
inline constexpr double least_transform_nanoseconds = 17'500;

class Costs {
 public:
  Costs(const TransformProblem& problem, const Limits& limits);

  [[nodiscard]] double nanoseconds_of(const Tiling& tiling) const;

 private:
  [[nodiscard]] double share_in_doubt(const Tiling& tiling, bool is_on_chip) const;

  const TransformProblem& problem_;
  const Limits& limits_;
  portable::Xy<double> met_;
};

}  // namespace tilewise::cuda
