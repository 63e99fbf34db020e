#include <algorithm>
#include <memory>

#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "ops/motion/aligner.hpp"
#include "ops/motion/pairs.hpp"
#include "tilewise/motion.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {
namespace {

using ops::Axis;
using portable::Ruling;

constexpr std::int64_t least_side = 32;

// The rulings on a run of items, from first to last.
class Docket {
 public:
  Docket(std::int64_t count, const ops::Worker& worker)
      : cells_{count, 1, 1},
        worker_(worker),
        memory_(worker.scratch(count * std::int64_t{sizeof(Ruling)})) {
    worker.run(FieldProblem{portable::ClearRulings{cells_, data()}});
  }

  [[nodiscard]] Ruling* data() const { return static_cast<Ruling*>(memory_.get()); }

  void publish(const Result& matrices, void* scores, const Ruling* anchor = nullptr) const {
    worker_.run(FieldProblem{portable::Publish{cells_, data(), anchor, matrices.data, scores},
                             matrices.dtype});
  }

 private:
  portable::Cells cells_;
  ops::Worker worker_;
  std::shared_ptr<void> memory_;
};

// The frames first meet the middle one. Then the even ones meet the mean of the odd ones, and the
// other way round, so that no frame finds its own noise in its reference.
void align_movie(const ops::Aligner& aligner, const Operand& movie, Axis colours,
                 const Operand& mask, const Result& matrices, void* scores,
                 const ops::Worker& worker) {
  constexpr int rounds = 2;
  const std::int64_t count = movie.planes;
  const auto every = [&](std::int64_t step, std::int64_t first, const Operand& partners) {
    Pairs pairs{{}, movie, partners, mask};
    pairs.regions.planes = colours.extent;
    pairs.regions.plane_stride = colours.stride;
    advance(pairs.regions, first * movie.plane_stride);
    pairs.regions.batch_strides = pairs.templates.batch_strides = pairs.weights.batch_strides = {};
    ops::append_axis(pairs, divide_up(count - first, step), step * movie.plane_stride, 0);
    return pairs;
  };
  const Docket rulings(count, worker);
  aligner.align(every(1, 0, every(1, count / 2, {}).regions), {rulings.data()});

  const std::shared_ptr<void> memory =
      worker.scratch((movie.pixels() + 6 * divide_up(count, 2) + 1) * std::int64_t{sizeof(float)});
  auto* const mean = static_cast<float*>(memory.get());
  float* const drafts = mean + movie.pixels();
  auto* const is_needless = reinterpret_cast<bool*>(drafts + 6 * divide_up(count, 2));
  for (int turn = 0; turn < 2 * rounds && count > 2; ++turn) {
    const int own = turn % 2;
    worker.run(TeamProblem{portable::Draft{rulings.data(), count, own, drafts, is_needless}, 1});
    if (worker.queue == nullptr && *is_needless) continue;  // The host never waits for a GPU.
    Pairs others = every(2, 1 - own, ops::dense_images(drafts, DType::float32, {2, 3}, worker));
    others.templates.batch_strides[0] = 6;
    aligner.average(others, mean, {is_needless});
    aligner.align(
        every(2, own, ops::dense_images(mean, DType::float32, {movie.rows, movie.cols}, worker)),
        {rulings.data() + own, 2}, {is_needless});
  }
  rulings.publish(matrices, scores, rulings.data() + count / 2);
}

// A second result takes the scores. A movie's planes are its frames, so its colours come apart.
void solve(const AlignOptions& options, std::optional<Axis> movie_colours, const Arrays& arrays,
           const ops::Worker& worker) {
  Pairs pairs = ops::pairs_of(arrays);
  const Result& matrices = arrays.results[0];
  const ops::Aligner aligner({pairs.regions.rows, pairs.regions.cols}, options, matrices.dtype,
                             worker);
  const auto scores_from = [&](std::int64_t item) {
    return arrays.result_count > 1 ? from_item(arrays.results[1], item).data : nullptr;
  };
  if (movie_colours) {
    return for_each_piece(pairs, 1, 0, [&](const Pairs& one, std::int64_t item) {
      align_movie(aligner, one.regions, *movie_colours, one.templates, from_item(matrices, item),
                  scores_from(item), worker);
    });
  }
  const Docket rulings(pairs.batch.count(), worker);
  aligner.align(pairs, {rulings.data()});
  rulings.publish(matrices, scores_from(0));
}

// The sum of the colours of images on the host.
Array grey_of(const ops::Input& images) {
  static constexpr float one = 1;
  ConstView planes = *images.view;
  const int axes = planes.shape.size();
  const int place = images.channel_axis.value_or(0);
  for (int i = 0; i < axes; ++i) {
    const Axis axis = i == axes - 3 ? Axis{images.view->shape[place], images.view->strides[place]}
                                    : images.axis(i < axes - 3 ? i : i - 1);
    planes.shape[i] = axis.extent;
    planes.strides[i] = axis.stride;
  }
  return weighted_sum(planes, {&one, DType::float32, {}, {planes.shape[-3]}, {0}});
}

ops::Input coloured_input(std::string_view name, const ConstView& view, std::optional<int> axis) {
  const ops::Input input = ops::image_input(name, view, axis);
  if (input.colours && input.colours->extent == 0)
    fail_value("{} has shape {}, with no colour along channel_axis", name, describe(view.shape));
  return ops::with_colours_as_planes(input);
}

Alignment aligned(const ConstView& images, const std::optional<ConstView>& reference,
                  const AlignOptions& options, bool has_score, const Context& context) {
  ops::Input moved = coloured_input("images", images, context.channel_axis);
  // The reference has its colours as far from the end, or first if it has too few axes for that.
  std::optional<int> axis = moved.channel_axis;
  if (axis && reference) axis = std::max(*axis - images.shape.size() + reference->shape.size(), 0);
  const ops::Input fixed = reference ? coloured_input("reference", *reference, axis) : moved;
  std::optional<Axis> movie_colours;
  ops::check_same_size(moved, fixed);
  if (std::min(moved.item.rows, moved.item.cols) < least_side) {
    fail_value(
        "images has shape {}; each side must be at least {}, so for these use locate, with the "
        "middle of the reference as its template",
        describe(images.shape), least_side);
  }
  if (options.search) ops::check_size("search", *options.search, 0);
  ops::Output matrices = ops::compared({2, 3}, moved, fixed, context);
  ops::Output scores = ops::compared({}, moved, fixed, context);
  if (!reference) {
    if (moved.batch_axes == 0) {
      fail_value("images has shape {}, which is one image; pass a reference, or a movie of them",
                 describe(images.shape));
    }
    movie_colours = {moved.item.planes, moved.item.plane_stride};
    moved = ops::movie_of(moved);
    matrices.shape = {moved.item.planes, 2, 3};
    scores.shape = {moved.item.planes};
  }

  const auto call_with = [&](ops::Inputs inputs) {
    constexpr std::string_view purpose = "for every image on every reference";
    ops::Call call = has_score ? ops::Call(inputs, {matrices, scores}, context, purpose)
                               : ops::Call(inputs, {matrices}, context, purpose);
    Array grey;
    // Only what an input describes travels to a GPU.
    if (movie_colours && movie_colours->extent > 1 && call.has_work() && call.queue() &&
        !images.device.is_cuda()) {
      grey = grey_of(moved);
      call.substitute(0, ops::movie_of(ops::image_input("images", grey.view())));
      movie_colours = {1, moved.item.pixels()};
    }
    call.solve([&](const Arrays& arrays, const ops::Worker& worker) {
      solve(options, movie_colours, arrays, worker);
    });
    return Alignment{call.result(0), call.result(1)};
  };
  if (!options.mask) return reference ? call_with({moved, fixed}) : call_with({moved});
  const ops::Input mask = ops::mask_input(*options.mask, moved);
  return reference ? call_with({moved, fixed, mask}) : call_with({moved, mask});
}

}  // namespace

Alignment align(const ConstView& images, const std::optional<ConstView>& reference,
                const AlignOptions& options, const Context& context) {
  return named("align", [&] { return aligned(images, reference, options, true, context); });
}

Array align(const ConstView& images, const std::optional<ConstView>& reference, Model model,
            const Context& context) {
  return named("align", [&] {
    return aligned(images, reference, {.model = model}, false, context).matrices;
  });
}

}  // namespace tilewise
