#include "ops/adjoint/derivative.hpp"

#include <algorithm>
#include <span>

#include "core/cutting.hpp"
#include "ops/call/call.hpp"
#include "ops/call/overlap.hpp"

namespace tilewise::ops {
namespace {

// Scratch may be this share of the operands, which leaves some for the back ends. A CPU gains
// nothing by large pieces, and pays for their pages.
constexpr double budget_share = 1.125;
constexpr double least_budget = 1 << 20;
constexpr double most_cpu_budget = 16 << 20;

Dims with_axis(const Dims& dims, int place, std::int64_t value, int without = -1) {
  Dims changed;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (changed.size() == place) changed.push_back(value);
    if (axis != without) changed.push_back(dims[axis]);
  }
  if (changed.size() == place) changed.push_back(value);
  return changed;
}

int axes_of_item(const Part& part) { return part.role == Role::points ? 3 : 2; }

// With the colours after the operation's batch, and then the axes of an image or of points.
ConstView lined_up(const Part& part, std::optional<int> colours) {
  ConstView view = part.view;
  if (colours) {
    const int from = part.has_colours ? view.shape.size() + *colours : -1;
    const int place = view.shape.size() - item_axes(part.role) - (part.has_colours ? 1 : 0);
    view.strides = with_axis(view.strides, place, from < 0 ? 0 : view.strides[from], from);
    view.shape = with_axis(view.shape, place, from < 0 ? 1 : view.shape[from], from);
  }
  for (int i = 0; i < 2 && item_axes(part.role) < 2; ++i) {
    view.shape.push_back(1);
    view.strides.push_back(0);
  }
  return view;
}

Input input_of(const Part& part, const ConstView& view) {
  Input input =
      part.role == Role::points ? points_input(view, part.name) : image_input(part.name, view);
  input.may_stay_on_host = part.may_stay_on_host;
  return input;
}

double bytes_in(const ConstView& view) {
  double bytes = size_of(view.dtype);
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] != 0) bytes *= static_cast<double>(view.shape[axis]);
  }
  return bytes;
}

// `kept` has the result's axes. `summed` has the others, and of its inputs only the strides count.
class Summation {
 public:
  Summation(const Method& method, const Worker& worker, double budget)
      : method_(method), worker_(worker), budget_(budget) {}

  // With `adds`, the result holds earlier terms.
  void solve(const Arrays& kept, const Arrays& summed, bool adds) const {
    const bool cuts_result = kept.batch.count() > 1;
    const double excess = excess_of(kept, summed, adds);
    if (excess <= 1 || (!cuts_result && summed.batch.count() == 1)) {
      return solve_at_once(kept, summed, adds);
    }
    const Arrays& whole = cuts_result ? kept : summed;
    const std::int64_t extent = whole.batch.extents[0];
    const auto most = static_cast<std::int64_t>(static_cast<double>(extent) / excess);
    const std::int64_t step = part_length(extent, std::clamp<std::int64_t>(most, 1, extent - 1));
    for (std::int64_t start = 0; start < extent; start += step) {
      Arrays own_kept = kept;
      Arrays own_summed = summed;
      (cuts_result ? own_kept : own_summed).batch.extents[0] = std::min(step, extent - start);
      for (int i = 0; i < kept.input_count; ++i) {
        advance(own_kept.inputs[i], start * whole.inputs[i].batch_strides[0]);
      }
      if (cuts_result) {
        own_kept.results[0] = from_item(kept.results[0], start * (kept.batch.count() / extent));
      }
      solve(merged(own_kept), merged(own_summed), adds || (!cuts_result && start > 0));
    }
  }

 private:
  // The axis that the method sums itself, or -1.
  [[nodiscard]] int own_axis(const Batch& summed) const {
    if (!method_.sums || summed.rank == 0) return -1;
    const auto extents = std::span(summed.extents).first(summed.rank);
    return static_cast<int>(std::ranges::max_element(extents) - extents.begin());
  }

  [[nodiscard]] std::int64_t copies(const Batch& summed) const {
    const int own = own_axis(summed);
    return summed.count() / (own < 0 ? 1 : summed.extents[own]);
  }

  // How many times too large the work is for the budget, or for a back end.
  [[nodiscard]] double excess_of(const Arrays& kept, const Arrays& summed, bool adds) const {
    const Result& result = kept.results[0];
    const auto items = static_cast<double>(kept.batch.count());
    const double terms = items * static_cast<double>(summed.batch.count());
    const double results = items * static_cast<double>(copies(summed.batch));
    const double held = results > items || adds ? static_cast<double>(result.item_size()) : 0;
    const double scratch =
        terms * method_.scratch_per_term + results * (method_.scratch_per_result + held);
    const auto pixels = static_cast<double>(std::max(result.item_size(), kept.inputs[0].pixels()));
    const double bytes = scratch * size_of(result.dtype) * (method_.may_transform ? 3 : 1);
    return std::max(
        {bytes / budget_, terms / cuda::max_items, results * pixels / cuda::max_outputs});
  }

  // The copies of the result lie one after the other, so their axes come first.
  void solve_at_once(const Arrays& kept, const Arrays& summed, bool adds) const {
    Piece piece{.batch = {}, .inputs = {}, .to = {worker_, kept.batch, kept.results[0]}};
    std::copy_n(kept.inputs.begin(), piece.inputs.size(), piece.inputs.begin());
    const auto take = [&piece](const Arrays& from, int axis) {
      for (std::size_t i = 0; i < piece.inputs.size(); ++i) {
        piece.inputs[i].batch_strides[piece.batch.rank] = from.inputs[i].batch_strides[axis];
      }
      piece.batch.extents[piece.batch.rank++] = from.batch.extents[axis];
    };
    const int own = own_axis(summed.batch);
    for (int axis = 0; axis < summed.batch.rank; ++axis) {
      if (axis != own) take(summed, axis);
    }
    for (int axis = 0; axis < kept.batch.rank; ++axis) take(kept, axis);
    if (own >= 0) take(summed, own);
    piece.batch.sums_last_axis = own >= 0;

    const Target total = piece.to;
    const std::int64_t count = copies(summed.batch);
    if (count == 1 && !adds) return method_.solve(piece);
    const Temporary parts(Target{worker_, piece.batch.items(), total.result});
    piece.to = parts;
    method_.solve(piece);

    const std::int64_t size = total.result.item_size();
    const Target flat = total.flattened();
    const Operand stack = flat.like(parts.result.data);
    if (!adds) return flat.add_planes(stack, count, kept.batch.count() * size);
    const Temporary sum(flat);
    sum.add_planes(stack, count, kept.batch.count() * size);
    flat.combine({{flat.operand()}, {sum.operand()}});
  }

  const Method& method_;
  Worker worker_;
  double budget_;
};

}  // namespace

ConstView outline(const Dims& shape, DType dtype) {
  static constexpr double zero = 0;
  ConstView view{&zero, dtype, Device::cpu(), shape, {}};
  while (view.strides.size() < shape.size()) view.strides.push_back(0);
  return view;
}

void check_shape(std::string_view name, const ConstView& view, std::string_view other,
                 const ConstView& like) {
  check_view(name, view);
  if (view.shape == like.shape) return;
  fail_value("{} has shape {}; it must have the shape of {}, {}", name, describe(view.shape), other,
             describe(like.shape));
}

Size image_size(const ConstView& images, const Context& context) {
  const Operand item = image_input("images", images, context.channel_axis).item;
  return {item.rows, item.cols};
}

Context with_colours_from_end(Context context, const ConstView& images) {
  if (context.channel_axis >= 0) *context.channel_axis -= images.shape.size();
  return context;
}

Array derive(const Part& result, std::initializer_list<Part> inputs, const Context& context,
             const Method& method) {
  const Part& first = *inputs.begin();
  if (context.device.value_or(first.view.device) != first.view.device) {
    fail_value("device is {}, but derivatives run where their arrays are; move those, and omit it",
               name(*context.device));
  }
  std::array<ConstView, 3> views;
  std::array<Input, 3> read;
  DType natural = DType::float32;
  double budget =
      bytes_in({nullptr, DType::float32, {}, result.view.shape, dense_strides(result.view.shape)});
  for (std::size_t i = 0; i < read.size(); ++i) {
    const Part& part = inputs.begin()[std::min(i, inputs.size() - 1)];
    check_view(part.name, part.view);
    views[i] = lined_up(part, context.channel_axis);
    read[i] = input_of(part, views[i]);
    if (i >= inputs.size()) continue;
    if (i == 0 || (!part.may_stay_on_host && part.role != Role::points)) {
      natural = natural_dtype({natural, part.view.dtype});
    }
    budget += bytes_in(part.view);
    if (context.out && overlap(*context.out, part.view)) {
      fail_value("out overlaps {}; pass an out with memory of its own", part.name);
    }
  }

  // To a Call, the result is one item. It places the work, and allocates or checks `out`.
  Context whole = context;
  whole.channel_axis.reset();
  ConstView place = outline({1, 1});
  place.device = first.view.device;
  Output output = rounded(result.view.shape, natural, context);
  if (natural == DType::float64) output.computed_in = natural;
  const Call call({image_input(first.name, place)}, {output}, whole);
  if (!call.has_work()) return call.result(0);
  working_queue({read[0], read[1], read[2]}, context);
  if (std::ranges::any_of(views, [](const ConstView& view) { return view.shape.product() == 0; })) {
    return call.zeros();
  }

  Part filled = result;
  filled.view = call.result(0);
  ConstView to = lined_up(filled, context.channel_axis);
  const Dims batch = broadcast_batches({input_of(result, to), read[0], read[1], read[2]}, "");
  while (to.shape.size() < batch.size() + axes_of_item(result)) {
    to.shape = with_axis(to.shape, 0, 1);
    to.strides = with_axis(to.strides, 0, 0);
  }
  Arrays kept{.batch = {.rank = batch.size()}, .inputs = {}, .input_count = 3, .results = {}};
  for (std::size_t i = 0; i < read.size(); ++i) kept.inputs[i] = broadcast(read[i], batch.size());
  Arrays summed = kept;
  for (int axis = 0; axis < batch.size(); ++axis) {
    kept.batch.extents[axis] = to.shape[axis];
    summed.batch.extents[axis] = batch[axis] / to.shape[axis];
  }
  summed = merged(summed);
  kept.results[0] = {.dtype = output.real(),
                     .rows = to.shape[batch.size()],
                     .cols = to.shape[batch.size() + 1],
                     .channels = axes_of_item(result) - 1};

  if (!place.device.is_cuda()) budget = std::min(budget, most_cpu_budget);
  const Solver solver = [&](const Arrays& piece, const Worker& worker) {
    Summation(method, worker, std::max(budget_share * budget, least_budget))
        .solve(piece, summed, false);
  };
  const Array target(View{const_cast<void*>(to.data), to.dtype, to.device, to.shape, to.strides});
  call.home().run_together([&](const Worker& worker) {
    Pieces(solver, worker, /*allows_bands=*/false).solve(kept, {&target, 1});
  });
  return call.result(0);
}

}  // namespace tilewise::ops
