#include "ops/separable/separable.hpp"

#include <array>

#include "core/choice.hpp"
#include "core/cutting.hpp"
#include "core/picture/filter.hpp"
#include "ops/separable/factors.hpp"

namespace tilewise::ops {
namespace {

// Under these, factors cannot save the time that it takes to ask.
constexpr std::int64_t least_weights = 16;
constexpr double least_terms = 50'000;

// Masks with more weights may not fit in a kernel's parameters, where their factors would.
constexpr std::int64_t most_parameter_weights = 256;

SeparableProblem problem_of(const Filtering& filtering, const Arrays& arrays) {
  return {.batch = arrays.batch,
          .images = arrays.inputs[0],
          .factors = arrays.inputs[1],
          .result = arrays.results[0],
          .window = filtering.window,
          .padding = filtering.sliding.padding_from(arrays.first),
          .extension = filtering.extension,
          .refills = filtering.refills};
}

bool is_worth_asking(const Call& call, std::int64_t weights) {
  const auto outputs = static_cast<double>(call.result(0).shape().product());
  return weights > most_parameter_weights ||
         (weights >= least_weights && outputs * static_cast<double>(weights) >= least_terms);
}

}  // namespace

SeparableTimes Filtering::times(const Call& call) const {
  SeparableProblem problem = problem_of(*this, merged(call.arrays()));
  problem.factors.dtype = problem.result.dtype;
  problem.factors.cols = window.rows + window.cols;
  return call.queue() ? cuda::times_of(problem, *call.queue()) : cpu::times_of(problem);
}

std::optional<Array> Filtering::run_as_picture(const Call& call, Masks masks,
                                               std::int64_t divisor) const {
  if (!call.is_picture() || !call.has_work() || refills) return std::nullopt;
  const auto make_problem = [&](const Arrays& arrays) {
    const Operand& weights = arrays.inputs[1];
    return PictureFilterProblem{.batch = arrays.batch,
                                .images = arrays.inputs[0],
                                .masks = masks == Masks::flipped ? flipped(weights) : weights,
                                .result = arrays.results[0],
                                .real = call.arrays().results[0].dtype,
                                .window = window,
                                .padding = sliding.padding_from(arrays.first),
                                .extension = extension,
                                .is_factored = masks == Masks::factors,
                                .divisor = divisor};
  };
  const PictureFilterProblem whole = make_problem(merged(call.pictures(2)));
  if (!(call.queue() ? cuda::suits(whole, *call.queue()) : cpu::suits(whole))) return std::nullopt;
  return call.solve_pictures(
      2, [&](const Arrays& arrays, const Worker& worker) { worker.run(make_problem(arrays)); });
}

Array Filtering::run(Call& call, const Array& factors) const {
  const ConstView view = factors;
  call.substitute(1, masks_input(view));
  if (auto result = run_as_picture(call, Masks::factors)) return *result;
  return call.run([this](const Arrays& arrays) { return problem_of(*this, arrays); });
}

bool chooses_factors(const SeparableTimes& times) {
  // Any other way that is forced is one of those for whole masks.
  const std::array<Way, 2> ways{
      {{"whole", is_plan_forced() ? 0 : times.multiplied}, {"separable", times.factored}}};
  return choose("masks", ways) == 1;
}

std::optional<Array> run_if_separable(Call& call, const Input& masks, bool flip,
                                      const Sliding& sliding, const Extension& extension) {
  if (!masks.item.on_host || !call.has_work()) return std::nullopt;
  if (!is_worth_asking(call, masks.item.pixels()) && !is_plan_watched()) return std::nullopt;
  const Filtering filtering{{masks.item.rows, masks.item.cols}, sliding, extension};
  SeparableTimes times = filtering.times(call);
  times.factored += nanoseconds_to_factor(masks);
  if (times.factored == never || (times.factored >= times.multiplied && !is_plan_watched())) {
    return std::nullopt;
  }
  const std::optional<Array> factors = find_factors(masks, flip, call.arrays().results[0].dtype);
  if (!factors || !chooses_factors(times)) return std::nullopt;
  return filtering.run(call, *factors);
}

}  // namespace tilewise::ops
