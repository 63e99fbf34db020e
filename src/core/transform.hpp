// A correlation or a match, as both back ends see it when they solve it by Fourier transforms.
#pragma once

#include <cmath>

#include "core/portable/trust.hpp"
#include "core/problem.hpp"

namespace tilewise {

inline bool is_zero(const Extension& extension) {
  return extension.boundary == Boundary::constant && extension.fill == 0;
}

struct TransformProblem : CorrelateProblem {
  Metric metric = Metric::product;  // Any but `sad`.
  bool skips_flat = false;

  static TransformProblem of(const CorrelateProblem& problem) { return {problem}; }
  static TransformProblem of(const MatchProblem& problem) {
    return {{problem.batch, problem.regions, problem.templates, problem.result, {}, {}},
            problem.metric,
            problem.skips_flat};
  }

  [[nodiscard]] bool has_zero_padding() const { return is_zero(extension); }

  // Whether every exact result is a whole number.
  [[nodiscard]] bool is_whole() const {
    return is_integer(images.dtype) && is_integer(masks.dtype) && !is_centred(code_of(metric)) &&
           (extension.boundary != Boundary::constant ||
            extension.fill == std::floor(extension.fill));
  }

  [[nodiscard]] portable::Promise promise(int tile_bits) const {
    const auto of_type = result.dtype == DType::float32 ? portable::Promise::of<float>
                                                        : portable::Promise::of<double>;
    return of_type(code_of(metric), is_whole(), masks.pixels(), tile_bits);
  }

  // How many terms are worth a look. Those of noise grow as the root of their number.
  [[nodiscard]] int probed_terms() const {
    return 32 + static_cast<int>(std::sqrt(static_cast<double>(masks.pixels())));
  }
};

}  // namespace tilewise
