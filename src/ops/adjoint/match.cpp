// The derivatives of match.
//
// But for `sad`, a score's derivative by a pixel of one side is `own` times that pixel plus `other`
// times the other side's, each less its side's mean where the metric removes that. The two factors
// depend on the window alone, so all sums over windows are correlations and boxes.
#include <algorithm>

#include "core/cutting.hpp"
#include "ops/adjoint/derivative.hpp"
#include "ops/adjoint/sliding.hpp"
#include "tilewise/adjoint.hpp"

namespace tilewise {
namespace {

using ops::everywhere;
using ops::Piece;
using ops::Target;
using ops::Temporary;
using Wanted = portable::cells::Signs::Wanted;

// Of the size of the regions.
constexpr double scratch_planes = 5;

// One piece of a derivative. `given` is the gradient or the change.
class Scores {
 public:
  Scores(const Target& to, const Operand& given, const Operand& regions, const Operand& templates,
         Metric metric)
      : to_(to),
        given_(given),
        regions_(regions),
        templates_(templates),
        window_(ops::size_of(templates)),
        size_(regions.rows - templates.rows + 1, regions.cols - templates.cols + 1),
        metric_(metric) {}

  void derive(Wanted wanted) const {
    if (metric_ == Metric::sad) return add_signs(wanted);
    const Temporary centred = centred_templates();
    const Operand pattern = centred.operand();
    const bool is_adjoint = wanted == Wanted::regions || wanted == Wanted::templates;
    const Temporary own(to_.sized(size_));
    const Temporary other(to_.sized(size_));
    find_factors(own, other, is_adjoint ? given_ : Operand{}, pattern,
                 wanted == Wanted::templates || wanted == Wanted::by_templates);
    if (wanted == Wanted::regions) return regions_adjoint(own, other.operand(), pattern);
    if (wanted == Wanted::templates) {
      return templates_adjoint(own.operand(), other.operand(), pattern);
    }
    const Temporary sums =
        wanted == Wanted::by_regions ? sums_by_regions(pattern) : sums_by_templates(pattern);
    const Operand of_own = sums.size() == size_ ? sums.operand() : everywhere(sums.operand());
    to_.combine({{own.operand(), of_own}, {other.operand(), to_.operand()}});
  }

 private:
  [[nodiscard]] bool removes_means() const { return metric_ != Metric::ssd; }

  // Images of that size with one value, which the returned memory holds.
  [[nodiscard]] Temporary constant(double value) const {
    Temporary one(to_.sized(1, {}));
    one.combine({{.factor = value}});
    return one;
  }

  static Operand spread_over(Size size, const Temporary& number) {
    Operand operand = number.operand();
    operand.rows = size.rows;
    operand.cols = size.cols;
    operand.row_stride = size.rows == 1 ? size.cols : 0;
    operand.col_stride = size.cols == 1 ? 1 : 0;
    return operand;
  }

  [[nodiscard]] Temporary totals_of(const Operand& images) const {
    Temporary totals(to_.sized(1, {images}));
    totals.dot(images, spread_over(ops::size_of(images), constant(1)));
    return totals;
  }

  [[nodiscard]] Temporary window_means() const {
    Temporary means(to_.sized(size_, {regions_}));
    means.box(regions_, window_, {}, /*mean=*/true);
    return means;
  }

  // The first pixel comes off before the mean does, so a flat template becomes exactly 0.
  [[nodiscard]] Temporary centred_templates() const {
    Temporary centred(to_.sized(window_, {templates_}));
    if (!removes_means()) {
      centred.combine({{templates_}});
      return centred;
    }
    centred.combine({{templates_}, {everywhere(templates_), {}, -1}});
    const Temporary totals = totals_of(centred.operand());
    const double share = 1 / static_cast<double>(templates_.pixels());
    centred.combine({{centred.operand()}, {everywhere(totals.operand()), {}, -share}});
    return centred;
  }

  // Both are multiplied by the weights.
  void find_factors(const Target& own, const Target& other, const Operand& weights,
                    const Operand& pattern, bool by_template) const {
    if (metric_ != Metric::zncc) {
      own.combine({{weights, {}, 2}});
      other.combine({{weights, {}, -2}});
      return;
    }
    const Temporary of_template(to_.sized(1, {pattern}));
    of_template.dot(pattern, pattern);
    const Temporary of_windows(to_.sized(size_, {regions_}));
    of_windows.match(regions_, spread_over(window_, constant(0)), Metric::zssd);
    own.match(regions_, templates_, Metric::zncc);
    for (const Target* factor : {&other, &own}) {
      factor->cells(
          portable::cells::CorrelationFactor{factor == &own, by_template},
          {weights, own.operand(), of_windows.operand(), everywhere(of_template.operand())});
    }
  }

  void regions_adjoint(const Target& own, const Operand& other, const Operand& pattern) const {
    ops::images_adjoint(to_, other, pattern);
    const Temporary spread(to_);
    ops::box_adjoint(spread, own.operand(), window_);
    to_.combine({{to_.operand()}, {regions_, spread.operand()}});
    if (!removes_means()) return;
    own.combine({{own.operand(), window_means().operand()}});
    ops::box_adjoint(spread, own.operand(), window_);
    to_.combine({{to_.operand()}, {spread.operand(), {}, -1}});
  }

  void templates_adjoint(const Operand& own, const Operand& other, const Operand& pattern) const {
    ops::masks_adjoint(to_, {to_.batch}, other, regions_);
    to_.combine({{to_.operand()}, {pattern, everywhere(totals_of(own).operand())}});
    if (!removes_means()) return;
    const Temporary of_means(to_.sized(1));
    of_means.dot(other, window_means().operand());
    to_.combine({{to_.operand()}, {everywhere(of_means.operand()), {}, -1}});
  }

  // These two give the change's products with its own side, and leave those with the other side in
  // the result.
  [[nodiscard]] Temporary sums_by_regions(const Operand& pattern) const {
    Temporary sums(to_.sized(size_, {regions_, given_}));
    {
      const Temporary products(sums.sized(ops::size_of(regions_)));
      products.combine({{regions_, given_}});
      sums.box(products.operand(), window_);
    }
    if (removes_means()) {
      const Temporary totals(sums.sized(size_));
      totals.box(given_, window_);
      sums.combine({{sums.operand()}, {totals.operand(), window_means().operand(), -1}});
    }
    to_.correlate(given_, pattern);
    return sums;
  }

  [[nodiscard]] Temporary sums_by_templates(const Operand& pattern) const {
    Temporary sums(to_.sized(1, {pattern, given_}));
    sums.dot(pattern, given_);
    to_.correlate(regions_, given_);
    if (removes_means()) {
      to_.combine({{to_.operand()},
                   {everywhere(totals_of(given_).operand()), window_means().operand(), -1}});
    }
    return sums;
  }

  void add_signs(Wanted wanted) const {
    // Each pixel of a template meets all scores, so their rows are shared among copies of it.
    const std::int64_t scores = size_.rows * size_.cols;
    const std::int64_t part_rows = divide_up(
        size_.rows, std::clamp<std::int64_t>(scores / templates_.pixels(), 1, size_.rows));
    const portable::cells::Signs step{wanted, xy_of(size_), xy_of(window_),
                                      static_cast<int>(part_rows)};
    if (wanted != Wanted::templates) {
      return to_.cells(step, {given_, regions_, templates_},
                       static_cast<double>(templates_.pixels()));
    }
    const std::int64_t parts = divide_up(size_.rows, part_rows);
    const Temporary copies(to_.sized({parts * window_.rows, window_.cols}));
    copies.cells(step, {given_, regions_, templates_}, static_cast<double>(part_rows * size_.cols));
    to_.add_planes(cropped(copies.operand(), {}, window_), parts, templates_.pixels());
  }

  const Target& to_;
  Operand given_;
  Operand regions_;
  Operand templates_;
  Size window_;
  Size size_;
  Metric metric_;
};

Array derive_scores(Wanted wanted, const ConstView& given, const ConstView& regions,
                    const ConstView& templates, Metric metric, const Context& context) {
  const auto operation = [metric](const Context& query, const auto&... inputs) {
    return match(inputs..., metric, query);
  };
  const ops::Part scores =
      ops::pictures("the result", ops::result_of(context, operation, regions, templates));
  const bool of_regions = wanted == Wanted::regions || wanted == Wanted::by_regions;
  const ops::Part searched = ops::pictures("regions", regions);
  const ops::Part sought{"templates", templates};
  const ops::Part& side = of_regions ? searched : sought;
  const bool is_adjoint = wanted == Wanted::regions || wanted == Wanted::templates;
  ops::Part first = is_adjoint ? scores : side;
  ops::check_shape(is_adjoint ? "gradient" : "change", given, first.name, first.view);
  first.name = is_adjoint ? "gradient" : "change";
  first.view = given;

  if (metric == Metric::product) {
    constexpr FilterOptions valid{Mode::valid};
    if (!is_adjoint) {
      return match(of_regions ? given : regions, of_regions ? templates : given, metric, context);
    }
    return of_regions ? adjoint::correlate_images(given, regions.shape, templates, valid, context)
                      : adjoint::correlate_masks(given, regions, templates.shape, valid, context);
  }
  const auto solve = [&](const Piece& piece) {
    Scores(piece.to, piece.inputs[0], piece.inputs[1], piece.inputs[2], metric).derive(wanted);
  };
  const Size size = ops::image_size(regions, context);
  return ops::derive(
      is_adjoint ? side : scores, {first, searched, sought},
      ops::with_colours_from_end(context, regions),
      {.solve = solve,
       .scratch_per_result = scratch_planes * static_cast<double>(size.rows * size.cols)});
}

}  // namespace

Array adjoint::match_regions(const ConstView& gradient, const ConstView& regions,
                             const ConstView& templates, Metric metric, const Context& context) {
  return named("match_regions_adjoint", [&] {
    return derive_scores(Wanted::regions, gradient, regions, templates, metric, context);
  });
}

Array adjoint::match_templates(const ConstView& gradient, const ConstView& regions,
                               const ConstView& templates, Metric metric, const Context& context) {
  return named("match_templates_adjoint", [&] {
    return derive_scores(Wanted::templates, gradient, regions, templates, metric, context);
  });
}

Array tangent::match_regions(const ConstView& regions, const ConstView& templates,
                             const ConstView& change, Metric metric, const Context& context) {
  return named("match_regions_tangent", [&] {
    return derive_scores(Wanted::by_regions, change, regions, templates, metric, context);
  });
}

Array tangent::match_templates(const ConstView& regions, const ConstView& templates,
                               const ConstView& change, Metric metric, const Context& context) {
  return named("match_templates_tangent", [&] {
    return derive_scores(Wanted::by_templates, change, regions, templates, metric, context);
  });
}

}  // namespace tilewise
