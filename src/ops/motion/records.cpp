// The records of the operations that measure motion and undo it.
#include <tuple>

#include "ops/record.hpp"

namespace tilewise::ops {
namespace {

template <class Options>
auto locating() {
  return std::tuple(option("metric", &Options::metric, "How to score a window; not by product"),
                    option("refine", &Options::refine, "How to find the fraction of a pixel"));
}

// A record's inputs come first, and a mask is one.
Location locate_masked(const ConstView& regions, const ConstView& templates,
                       const std::optional<ConstView>& mask, LocateOptions options,
                       const Context& context) {
  options.mask = mask;
  return locate(regions, templates, options, context);
}

Alignment align_masked(const ConstView& images, const std::optional<ConstView>& reference,
                       const std::optional<ConstView>& mask, AlignOptions options,
                       const Context& context) {
  options.mask = mask;
  return align(images, reference, options, context);
}

Field track_given(const ConstView& images, const ConstView& reference,
                  const std::optional<ConstView>& mask, const std::optional<ConstView>& guess,
                  TrackOptions options, const Context& context) {
  options.mask = mask;
  options.guess = guess;
  return track(images, reference, options, context);
}

Array points_with_status(const ConstView& shift, const std::optional<ConstView>& status,
                         const Lattice& lattice, Size shape, const Context& context) {
  return points(shift, status, lattice, shape, context);
}

// The last word, "deform", is only for `track`.
Signature without_deform(Signature signature) {
  std::span<const std::string_view>& refinements = signature.options.back().words;
  refinements = refinements.first(refinements.size() - 1);
  return signature;
}

}  // namespace

std::vector<Signature> motion_records() {
  using enum Signature::Kind;
  const Signature::Input images{"images", Role::image};
  const Signature::Input regions{"regions", Role::image};
  const Signature::Input templates{"templates", Role::image};
  const Signature::Input reference{"reference", Role::image};
  const Signature::Input matrices{"matrices", Role::matrices};
  const Signature::Input mask{"mask", Role::image, /*is_optional=*/true};
  const Signature::Result image{"out", Role::image};
  const auto size = parameter<Size>("size", "The rows and columns of a window");
  const auto shape = parameter<Size>("shape", "The rows and columns of the result");
  return {
      record(windows, "windows", views, "View images as the windows that fit in them", {images},
             std::tuple(size, parameter<std::optional<Size>>(
                                  "step", "Between windows; by default their size",
                                  std::make_optional<std::optional<Size>>())),
             {image}),
      without_deform(
          record(locate_masked, "locate", measures, "Find where templates lie in regions",
                 {regions, templates, mask}, locating<LocateOptions>(),
                 {{"shift", Role::shift}, {"score", Role::number}, {"status", Role::number}})),
      record(
          track_given, "track", measures, "Measure how each window of a reference has moved",
          {images, reference, mask, {"guess", Role::field, /*is_optional=*/true}},
          std::tuple_cat(
              std::tuple(
                  option("window", &TrackOptions::window, "The size of a window"),
                  option("search", &TrackOptions::search,
                         "The largest shift to find; by default 32, or 8 in a single pass"),
                  option("step", &TrackOptions::step, "Between windows; by default half of one")),
              locating<TrackOptions>(),
              std::tuple(option("validate", &TrackOptions::validate,
                                "Mark vectors that disagree with their neighbours"),
                         option("guess_lattice", &TrackOptions::guess_lattice,
                                "Where the guess's vectors stand; by default as the result's"))),
          {{"centres", Role::points, /*has_batch=*/false},
           {"shift", Role::field},
           {"score", Role::image},
           {"status", Role::image},
           {"gradient", Role::tensors},
           {"sigma", Role::field}})
          .with_colours(),
      record(points_with_status, "points", measures, "Spread a field over every pixel, for remap",
             {{"shift", Role::field}, {"status", Role::image, /*is_optional=*/true}},
             std::tuple(parameter<Lattice>("lattice", "Where the field's vectors stand"), shape),
             {{"out", Role::points}}),
      record(align_masked, "align", measures, "Fit the matrices that lay images on a reference",
             {images, {"reference", Role::image, /*is_optional=*/true}, mask},
             std::tuple(option("model", &AlignOptions::model, "The motion to fit"),
                        option("search", &AlignOptions::search,
                               "The largest shift to find; by default any")),
             {{"matrices", Role::matrices}, {"score", Role::number}})
          .with_colours(),
      record(stack, "stack", computes, "Average images as their matrices move them",
             {{"images", Role::stack}, matrices, {"weights", Role::weights, /*is_optional=*/true}},
             std::tuple(parameter<Interpolation>("interpolation", "How to read between pixels",
                                                 Interpolation::cubic)),
             {image})
          .with_colours(),
  };
}

}  // namespace tilewise::ops
