// The derivatives of remap and the warps.
#include <optional>
#include <vector>

#include "ops/adjoint/derivative.hpp"
#include "ops/adjoint/sliding.hpp"
#include "tilewise/adjoint.hpp"

namespace tilewise {
namespace {

using ops::Method;
using ops::Part;
using ops::Piece;
using ops::Target;
using ops::Temporary;
using Positions = SampleAdjointProblem::Positions;
using Wanted = SampleAdjointProblem::Wanted;

// What the three operations have in common.
struct Sampling {
  Positions positions;
  WarpOptions options;
  int origin = 0;

  [[nodiscard]] Extension extension() const { return {options.boundary, options.fill}; }
  [[nodiscard]] bool is_spline() const { return options.interpolation == Interpolation::spline; }

  // A spline's coefficients repeat if its image does. Otherwise they settle within the reach of the
  // prefilter.
  [[nodiscard]] int margin(int reach) const {
    return is_spline() && period_of(2, options.boundary) == 0 ? reach : 0;
  }

  Array operator()(const Context& query, const ConstView& images, const ConstView& places) const {
    if (positions == Positions::points) {
      return remap(images, places, {options.interpolation, options.boundary, options.fill}, query);
    }
    return (positions == Positions::affine ? warp_affine : warp_perspective)(images, places,
                                                                             options, query);
  }
};

Sampling sampling_of(const RemapOptions& options) {
  return {
      Positions::points,
      {.interpolation = options.interpolation, .boundary = options.boundary, .fill = options.fill},
      options.one_based ? 1 : 0};
}

int reach_in(DType real) {
  return real == DType::float32 ? portable::prefilter_reach<float>
                                : portable::prefilter_reach<double>;
}

// One piece of a derivative.
class Sampler {
 public:
  Sampler(const Sampling& sampling, const Piece& piece, Size image, Size samples)
      : sampling_(sampling),
        to_(piece.to),
        all_{to_.worker, piece.batch, to_.result},
        image_(image),
        reach_(reach_in(to_.result.dtype)),
        margin_(sampling.margin(reach_)),
        problem_{.positions = sampling.positions,
                 .batch = piece.batch,
                 .given = {},
                 .images = {.rows = image.rows + 2 * margin_, .cols = image.cols + 2 * margin_},
                 .coordinates = {},
                 .result = to_.result,
                 .samples = samples,
                 .real = to_.result.dtype,
                 .interpolation = sampling.options.interpolation,
                 .extension = sampling.extension(),
                 .origin = sampling.origin - margin_} {}

  void images_adjoint(const Operand& gradient, const Operand& places) {
    locate(places);
    if (!sampling_.is_spline()) return run(Wanted::images, gradient, to_);
    const Temporary coefficients(to_.sized(ops::size_of(problem_.images)));
    run(Wanted::images, gradient, coefficients);
    const std::vector<double> taps = prefilter();
    ops::images_adjoint(to_, coefficients.operand(), taps, taps, {padding(), problem_.extension});
  }

  void positions_adjoint(const Operand& gradient, const Operand& images, const Operand& places) {
    locate(places);
    read(images);
    if (!mappings_) return run(Wanted::positions, gradient, to_);
    const Temporary by_mapping(to_.sized(3).in(DType::float64));
    run(Wanted::positions, gradient, by_mapping);
    to_.cells(chain(/*is_adjoint=*/true), {by_mapping.operand(), problem_.coordinates}, 9);
  }

  void tangent(const Operand& images, const Operand& places, const Operand& change) {
    locate(places);
    read(images);
    if (!mappings_) return run(Wanted::tangent, change, to_);
    const Temporary of_mapping(to_.sized(3, {places, change}).in(DType::float64));
    of_mapping.cells(chain(/*is_adjoint=*/false), {change, problem_.coordinates}, 9);
    run(Wanted::tangent, of_mapping.operand(), to_);
  }

 private:
  [[nodiscard]] bool is_perspective() const {
    return sampling_.positions == Positions::perspective;
  }

  [[nodiscard]] portable::cells::Chain chain(bool is_adjoint) const {
    return {is_perspective() ? 3 : 2, !sampling_.options.inverse, is_adjoint};
  }

  [[nodiscard]] Padding padding() const { return {reach_ + margin_, reach_ + margin_}; }

  [[nodiscard]] std::vector<double> prefilter() const {
    std::vector<double> taps;
    for (int i = -reach_; i <= reach_; ++i) {
      taps.push_back(portable::prefilter_tap(std::abs(i), reach_));
    }
    return taps;
  }

  void locate(const Operand& places) {
    problem_.coordinates = places;
    if (sampling_.positions == Positions::points) return;
    mappings_.emplace(all_.sized({1, portable::Mapping::doubles}, {places}).in(DType::float64));
    mappings_->cells(
        portable::cells::Map{static_cast<int>(places.rows), is_perspective(),
                             !sampling_.options.inverse, xy_of(image_), xy_of(problem_.samples)},
        {places}, 30);
    problem_.coordinates = mappings_->operand();
  }

  void read(const Operand& images) {
    if (!sampling_.is_spline()) {
      problem_.images = images;
      return;
    }
    coefficients_.emplace(all_.sized(ops::size_of(problem_.images), {images}));
    const std::vector<double> taps = prefilter();
    coefficients_->separable(images, taps, taps, padding(), problem_.extension);
    problem_.images = coefficients_->operand();
  }

  void run(Wanted wanted, const Operand& given, const Target& target) {
    problem_.wanted = wanted;
    problem_.given = given;
    problem_.result = target.result;
    target.worker.run(problem_);
  }

  const Sampling& sampling_;
  const Target& to_;
  Target all_;  // With the axis that is summed.
  Size image_;
  int reach_;
  int margin_;
  SampleAdjointProblem problem_;
  std::optional<Temporary> mappings_;
  std::optional<Temporary> coefficients_;
};

Array derive_samples(Wanted wanted, const ConstView& given, const ConstView& images,
                     const ConstView& places, const Sampling& sampling, const Context& context) {
  const Part samples =
      ops::pictures("the result", ops::result_of(context, sampling, images, places));
  const bool has_points = sampling.positions == Positions::points;
  const Part source = ops::pictures("images", images);
  const Part where{has_points ? "points" : "matrices", places,
                   has_points ? Role::points : Role::matrices, false, !has_points};
  Part lead = wanted == Wanted::tangent ? where : samples;
  const std::string_view name = wanted == Wanted::tangent ? "change" : "gradient";
  ops::check_shape(name, given, lead.name, lead.view);
  lead.name = name;
  lead.view = given;

  const Context own = ops::with_colours_from_end(context, images);
  const Size image = ops::image_size(images, own);
  const Size size = ops::image_size(samples.view, own);
  const auto solve = [&](const Piece& piece) {
    Sampler sampler(sampling, piece, image, size);
    const auto& [first, second, third] = piece.inputs;
    if (wanted == Wanted::images) return sampler.images_adjoint(first, second);
    if (sampling.options.interpolation == Interpolation::nearest) {
      return piece.to.flattened().combine({});  // It has no slopes.
    }
    if (wanted == Wanted::positions) return sampler.positions_adjoint(first, second, third);
    sampler.tangent(first, second, third);
  };

  const int reach = reach_in(given.dtype == DType::float32 ? DType::float32 : DType::float64);
  const int rim = 2 * sampling.margin(reach) + (sampling.is_spline() ? 2 * reach : 0);
  const auto pixels = static_cast<double>((image.rows + rim) * (image.cols + rim));
  const double of_matrix = has_points ? 0 : 3 * portable::Mapping::doubles;
  if (wanted == Wanted::images) {
    // Sums are twice as wide as the result. A GPU also lists the samples.
    return ops::derive(source, {lead, where}, own,
                       {.solve = solve,
                        .sums = true,
                        .scratch_per_term = of_matrix,
                        .scratch_per_result = (sampling.is_spline() ? 3 : 2) * pixels});
  }
  // Images that all items share are filtered once, and cutting the batch would repeat that.
  const bool are_shared = images.shape.product() == image.rows * image.cols;
  const Method method{
      .solve = solve,
      .sums = wanted == Wanted::positions,
      .scratch_per_term = of_matrix + (sampling.is_spline() && !are_shared ? pixels : 0)};
  return wanted == Wanted::positions ? ops::derive(where, {lead, source, where}, own, method)
                                     : ops::derive(samples, {source, where, lead}, own, method);
}

}  // namespace

Array adjoint::remap_images(const ConstView& gradient, const Dims& images, const ConstView& points,
                            const RemapOptions& options, const Context& context) {
  return named("remap_images_adjoint", [&] {
    return derive_samples(Wanted::images, gradient, ops::outline(images), points,
                          sampling_of(options), context);
  });
}

Array adjoint::remap_points(const ConstView& gradient, const ConstView& images,
                            const ConstView& points, const RemapOptions& options,
                            const Context& context) {
  return named("remap_points_adjoint", [&] {
    return derive_samples(Wanted::positions, gradient, images, points, sampling_of(options),
                          context);
  });
}

Array tangent::remap_points(const ConstView& images, const ConstView& points,
                            const ConstView& change, const RemapOptions& options,
                            const Context& context) {
  return named("remap_points_tangent", [&] {
    return derive_samples(Wanted::tangent, change, images, points, sampling_of(options), context);
  });
}

Array adjoint::warp_affine_images(const ConstView& gradient, const Dims& images,
                                  const ConstView& matrices, const WarpOptions& options,
                                  const Context& context) {
  return named("warp_affine_images_adjoint", [&] {
    return derive_samples(Wanted::images, gradient, ops::outline(images), matrices,
                          {Positions::affine, options}, context);
  });
}

Array adjoint::warp_affine_matrices(const ConstView& gradient, const ConstView& images,
                                    const ConstView& matrices, const WarpOptions& options,
                                    const Context& context) {
  return named("warp_affine_matrices_adjoint", [&] {
    return derive_samples(Wanted::positions, gradient, images, matrices,
                          {Positions::affine, options}, context);
  });
}

Array tangent::warp_affine_matrices(const ConstView& images, const ConstView& matrices,
                                    const ConstView& change, const WarpOptions& options,
                                    const Context& context) {
  return named("warp_affine_matrices_tangent", [&] {
    return derive_samples(Wanted::tangent, change, images, matrices, {Positions::affine, options},
                          context);
  });
}

Array adjoint::warp_perspective_images(const ConstView& gradient, const Dims& images,
                                       const ConstView& matrices, const WarpOptions& options,
                                       const Context& context) {
  return named("warp_perspective_images_adjoint", [&] {
    return derive_samples(Wanted::images, gradient, ops::outline(images), matrices,
                          {Positions::perspective, options}, context);
  });
}

Array adjoint::warp_perspective_matrices(const ConstView& gradient, const ConstView& images,
                                         const ConstView& matrices, const WarpOptions& options,
                                         const Context& context) {
  return named("warp_perspective_matrices_adjoint", [&] {
    return derive_samples(Wanted::positions, gradient, images, matrices,
                          {Positions::perspective, options}, context);
  });
}

Array tangent::warp_perspective_matrices(const ConstView& images, const ConstView& matrices,
                                         const ConstView& change, const WarpOptions& options,
                                         const Context& context) {
  return named("warp_perspective_matrices_tangent", [&] {
    return derive_samples(Wanted::tangent, change, images, matrices,
                          {Positions::perspective, options}, context);
  });
}

}  // namespace tilewise
