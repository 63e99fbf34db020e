#include "ops/call/call.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/cutting.hpp"
#include "core/parallel.hpp"
#include "ops/call/layout.hpp"
#include "ops/call/overlap.hpp"

namespace tilewise::ops {
namespace {

void check_out(const View& out, const Dims& shape, DType dtype, Inputs inputs) {
  check_view("out", out);
  const Input& first = *inputs.begin();
  if (out.shape != shape) {
    fail_value("out has shape {}; the result has shape {}", describe(out.shape), describe(shape));
  }
  if (out.dtype != dtype) {
    const bool is_real = out.dtype == DType::float32 || out.dtype == DType::float64;
    fail(Error::Kind::type, "out is {} and the result is {}; pass an out of {}{}", name(out.dtype),
         name(dtype), name(dtype),
         is_real ? fmt::format(", or set dtype to {}", name(out.dtype)) : "");
  }
  if (out.device != first.view->device) {
    fail_value("out is on {} and {} is on {}; they must be on one device", name(out.device),
               first.name, name(first.view->device));
  }
  if (overlaps_itself(out)) {
    fail_value("out overlaps itself, with shape {} and strides {}; pass an ordinary array",
               describe(out.shape), describe(out.strides));
  }
  for (const Input& input : inputs) {
    if (overlap(out, *input.view)) {
      fail_value("out overlaps {}; pass an out with memory of its own", input.name);
    }
  }
}

Result item_of(const Output& output) {
  Result item{.dtype = output.computed_in_float64 ? DType::float64 : output.dtype};
  for (int axis = 0; axis < output.shape.size(); ++axis) {
    (axis == 0 ? item.rows : axis == 1 ? item.cols : item.channels) *= output.shape[axis];
  }
  check_size("the result", {item.rows, item.cols}, 0);
  return item;
}

Array allocate_result(const Dims& shape, DType dtype, Device device, const Context& context) {
  if (context.shapes_only) return Array({nullptr, dtype, device, shape, dense_strides(shape)});
  if (!context.allocate_result) return {shape, dtype, device};
  dense_bytes(shape, dtype, device);  // Refuses sizes that the allocator might not.
  return context.allocate_result(shape, dtype, device);
}

}  // namespace

Output compared(const Dims& shape, const Input& first, const Input& second,
                const Context& context) {
  const DType natural = natural_dtype({first.item.dtype, second.item.dtype});
  return {shape, real_dtype(context, natural), natural == DType::float64};
}

Call::Call(Inputs inputs, std::initializer_list<Output> outputs, const Context& context,
           std::string_view purpose)
    : context_(context),
      interruptible_(context.poll),
      allows_bands_(outputs.begin()->allows_bands) {
  const Dims batch = broadcast_batches(inputs, purpose);
  arrays_.batch.rank = batch.size();
  std::ranges::copy(batch, arrays_.batch.extents.begin());
  for (const Input& input : inputs) substitute(arrays_.input_count++, input);
  arrays_.result_count = 0;
  for (const Output& output : outputs) arrays_.results.at(arrays_.result_count++) = item_of(output);
  if (context.out && outputs.size() > 1) {
    fail_value("out is set, but there are several results; use allocate_result");
  }
  if (!context.shapes_only) queue_ = working_queue(inputs, context);

  const Device device = inputs.begin()->view->device;
  Array* result = results_.data();
  for (const Output& output : outputs) {
    Dims shape = batch;
    for (const std::int64_t extent : output.shape) shape.push_back(extent);
    if (context.out) check_out(*context.out, shape, output.dtype, inputs);
    *result++ =
        context.out ? Array(*context.out) : allocate_result(shape, output.dtype, device, context);
  }
}

void Call::substitute(int index, const Input& input) {
  arrays_.inputs.at(index) = broadcast(input, arrays_.batch.rank);
}

Array Call::zeros() const {
  return solve([](const Arrays& arrays, const Worker& worker) {
    const Result& result = arrays.results[0];
    const auto bytes = static_cast<std::size_t>(result_bytes(arrays.batch, result));
    if (worker.queue != nullptr) {
      cuda::set_to_zero(result.data, bytes, *worker.queue);
    } else {
      parallel_for(static_cast<std::int64_t>(bytes), 0.2,
                   [&](std::int64_t begin, std::int64_t end) {
                     std::memset(static_cast<std::byte*>(result.data) + begin, 0, end - begin);
                   });
    }
  });
}

Array Call::scratch(const Dims& shape, DType dtype, Device device) const {
  if (!device.is_cuda()) return {shape, dtype};
  std::shared_ptr<void> memory = cuda::allocate_scratch(dense_bytes(shape, dtype, device), *queue_);
  const View view{memory.get(), dtype, device, shape, dense_strides(shape)};
  return Array(view, std::move(memory));
}

Worker Call::home() const { return {queue_ && result(0).device().is_cuda() ? &*queue_ : nullptr}; }

Array Call::solve(const Solver& solver) const {
  if (has_work()) home().run_together([&](const Worker& worker) { solve(solver, worker); });
  return result(0);
}

void Call::solve(const Solver& solver, const Worker& home) const {
  if (!has_work()) return;
  // With an empty input there is nothing to send, and the host writes the zeros.
  const bool has_terms = std::ranges::all_of(
      std::span(arrays_.inputs).first(arrays_.input_count),
      [](const Operand& input) { return input.planes > 0 && input.pixels() > 0; });
  if (!queue_ || home.queue != nullptr || !has_terms) {
    return Pieces(solver, home, allows_bands_).solve(arrays_, results_);
  }
  const Solver staged = [&](const Arrays& arrays, const Worker& /*host*/) {
    cuda::run_staged(arrays, *queue_, [&solver](const Arrays& chunk, const cuda::Queue& queue) {
      solver(chunk, {&queue});
    });
  };
  // Items stay whole, since each band would send its item again.
  Pieces(staged, home, /*allows_bands=*/false).solve(arrays_, results_);
}

}  // namespace tilewise::ops
