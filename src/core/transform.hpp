// A correlation or a match, as both back ends see it when they solve it by Fourier transforms.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/cutting.hpp"
#include "core/portable/trust.hpp"
#include "core/problem.hpp"

namespace tilewise {

inline bool is_zero(const Extension& extension) {
  return extension.boundary == Boundary::constant && extension.fill == 0;
}

// A mask that is far larger than its image has weights that meet nothing but zero padding.
inline void drop_idle_weights(CorrelateProblem& problem) {
  const bool is_small =
      problem.masks.rows <= problem.images.rows && problem.masks.cols <= problem.images.cols;
  if (is_small || !is_zero(problem.extension)) return;
  auto& [top, left] = problem.padding;
  const Size first(std::max<std::int64_t>(top - problem.result.rows + 1, 0),
                   std::max<std::int64_t>(left - problem.result.cols + 1, 0));
  const Size size(std::min(problem.masks.rows, top + problem.images.rows) - first.rows,
                  std::min(problem.masks.cols, left + problem.images.cols) - first.cols);
  if (size.rows < 1 || size.cols < 1) return;
  problem.masks = cropped(problem.masks, first, size);
  top -= first.rows;
  left -= first.cols;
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
